//! What crosses the gateway besides the body. Everything that is not named here stays behind.

use std::mem;

use http::{HeaderMap, HeaderName, HeaderValue, Response, Uri, Version, header, request::Parts};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// Leaves a request only what a provider or the stack needs from a client, which no credential is.
pub(super) fn clean_request(request: &mut Parts) {
    retain(&mut request.headers, may_reach_provider);
    let json = HeaderValue::from_static("application/json");
    request.headers.insert(header::CONTENT_TYPE, json);
    request.version = Version::HTTP_11;
    if request.uri.query().is_some() || request.uri.authority().is_some() {
        request.uri = clean_uri(&request.uri);
    }
}

fn may_reach_provider(name: &str) -> bool {
    matches!(
        name,
        // What the stack reads.
        "cache-control"
            | "x-llm-deadline-ms"
            | "x-llm-scope"
            | "x-stainless-retry-count"
            // What selects a provider's features.
            | "anthropic-beta"
            | "anthropic-version"
            | "openai-beta"
            | "x-codex-beta-features"
            | "x-openai-internal-codex-responses-lite"
            // Tracing.
            | "traceparent"
            | "tracestate"
            | "x-client-request-id"
            // Sessions, by which providers send a conversation back to the machine that has its prompt cached.
            | "session-id"
            | "session_id"
            | "thread-id"
            | "x-claude-code-agent-id"
            | "x-claude-code-parent-agent-id"
            | "x-claude-code-session-id"
            | "x-codex-parent-thread-id"
            | "x-codex-turn-state"
            | "x-codex-window-id"
            | "x-openai-subagent"
            | "x-session-affinity"
            | "x-session-id"
    )
}

fn clean_uri(uri: &Uri) -> Uri {
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept: Vec<_> = pairs
        .filter(|pair| matches!(*pair, "alt=sse" | "beta=true"))
        .collect();
    let mut target = uri.path().to_owned();
    if !kept.is_empty() {
        target.push('?');
        target.push_str(&kept.join("&"));
    }
    Uri::try_from(target).unwrap_or_default()
}

/// Leaves out of a response what describes the operator's account, such as its organisation, limits and cookies.
pub(super) fn clean_response<B>(response: &mut Response<B>) {
    retain(response.headers_mut(), may_reach_client);
    *response.version_mut() = Version::HTTP_11;
    if is_event_stream(response) {
        // Without these, a proxy in front holds the events back.
        const BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert(BUFFERING, HeaderValue::from_static("no"));
    }
}

fn may_reach_client(name: &str) -> bool {
    name.starts_with("x-llm-")
        || matches!(
            name,
            "age"
                | "content-type"
                | "request-id"
                | "retry-after"
                | "retry-after-ms"
                | "x-codex-turn-state"
                | "x-reasoning-included"
                | "x-request-id"
                | "x-should-retry"
        )
}

pub(super) fn is_event_stream<B>(response: &Response<B>) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE);
    let media_type = content_type.and_then(|value| value.as_bytes().get(..EVENT_STREAM.len()));
    response.status().is_success()
        && media_type.is_some_and(|name| name.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

fn retain(headers: &mut HeaderMap, is_allowed: impl Fn(&str) -> bool) {
    for (name, value) in &mem::take(headers) {
        if is_allowed(name.as_str()) {
            headers.append(name, value.clone());
        }
    }
}
