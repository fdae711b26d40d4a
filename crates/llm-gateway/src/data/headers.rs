//! What crosses the gateway besides the body. Everything that is not named here stays behind.

use http::{HeaderMap, HeaderName, HeaderValue, Response, Uri, Version, header, request::Parts};
use llm_http::Body;

/// Leaves a request only what a provider or the stack needs from a client, which no credential is.
pub(super) fn clean_request(parts: &mut Parts) {
    keep(&mut parts.headers, |name| {
        matches!(
            name,
            "anthropic-beta"
                | "anthropic-version"
                | "cache-control"
                | "openai-beta"
                | "traceparent"
                | "tracestate"
                | "x-llm-deadline-ms"
                | "x-llm-scope"
        )
    });
    parts.headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    parts.version = Version::HTTP_11;
    if parts.uri.query().is_some() || parts.uri.authority().is_some() {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let query = pairs
            .filter(|pair| matches!(*pair, "alt=sse" | "beta=true"))
            .collect::<Vec<_>>()
            .join("&");
        let target = [
            parts.uri.path(),
            if query.is_empty() { "" } else { "?" },
            &query,
        ]
        .concat();
        parts.uri = Uri::try_from(target).unwrap_or_default();
    }
}

/// Leaves out of a response what describes the operator's account, such as its organisation, limits and cookies.
pub(super) fn clean_response(response: &mut Response<Body>) {
    keep(response.headers_mut(), |name| {
        name.starts_with("x-llm-")
            || matches!(
                name,
                "age"
                    | "content-type"
                    | "request-id"
                    | "retry-after"
                    | "retry-after-ms"
                    | "x-request-id"
                    | "x-should-retry"
            )
    });
    *response.version_mut() = Version::HTTP_11;
    if response.body().is_stream() {
        // Or a proxy in front holds the events back.
        const BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
        response
            .headers_mut()
            .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        response
            .headers_mut()
            .insert(BUFFERING, HeaderValue::from_static("no"));
    }
}

fn keep(headers: &mut HeaderMap, allowed: impl Fn(&str) -> bool) {
    while let Some(name) = headers.keys().find(|name| !allowed(name.as_str())).cloned() {
        headers.remove(name);
    }
}
