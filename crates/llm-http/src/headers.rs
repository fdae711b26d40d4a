//! The `x-llm-*` headers: what a caller asks of the layers, and what they report.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, header, request::Parts};
use llm_core::{Context, Deadline, Failure, Kind, Note, Report, Scope, Served};

const SCOPE: HeaderName = HeaderName::from_static("x-llm-scope");
const DEADLINE: HeaderName = HeaderName::from_static("x-llm-deadline-ms");
const SERVED: HeaderName = HeaderName::from_static("x-llm-served");
const ROUTE: HeaderName = HeaderName::from_static("x-llm-route");
const TRAIL: HeaderName = HeaderName::from_static("x-llm-trail");
const NOTES: HeaderName = HeaderName::from_static("x-llm-notes");
const DROPPED: HeaderName = HeaderName::from_static("x-llm-dropped");
const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// Moves the caller's scope, given as an extension, a header or both, into the context.
pub(crate) fn take_scope(parts: &mut Parts, cx: &mut Context) -> Result<(), Failure> {
    if let Some(scope) = parts.extensions.remove::<Scope>() {
        cx.set_scope(scope);
    }
    if parts.headers.contains_key(SCOPE) {
        let labels = parts
            .headers
            .get_all(SCOPE)
            .into_iter()
            .map(HeaderValue::as_bytes);
        cx.set_scope(cx.scope().cloned().unwrap_or_default().narrowed(labels)?);
        parts.headers.remove(SCOPE);
    }
    Ok(())
}

/// Moves the caller's deadline, given as an extension, a header or both, into the context.
pub(crate) fn take_deadline(parts: &mut Parts, cx: &mut Context) -> Result<(), Failure> {
    if let Some(deadline) = parts.extensions.remove::<Deadline>() {
        cx.shorten(deadline);
    }
    let Some(value) = parts.headers.remove(DEADLINE) else {
        return Ok(());
    };
    let Some(millis) = value
        .to_str()
        .ok()
        .and_then(|text| text.trim().parse().ok())
    else {
        let cause = "x-llm-deadline-ms takes a whole number of milliseconds";
        return Err(Failure::new(Kind::InvalidRequest, cause));
    };
    cx.shorten(Deadline::after(Duration::from_millis(millis)));
    Ok(())
}

/// Writes the report's headers, in place of any that a backend sent.
pub(crate) fn write_report(report: &Report, headers: &mut HeaderMap) {
    let notes: Vec<_> = report.notes().into_iter().map(Note::as_str).collect();
    set(headers, SERVED, report.served().map_or("", Served::as_str));
    set(headers, ROUTE, &report.route().unwrap_or_default());
    set(headers, TRAIL, &report.trail());
    set(headers, NOTES, &notes.join(", "));
    set(headers, DROPPED, &report.dropped().join(", "));
    let failure = report.failure().filter(|failure| !failure.is_answer());
    if failure.is_some_and(|failure| failure.is_futile_to_retry()) {
        set(headers, SHOULD_RETRY, "false");
    }
}

fn set(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    match HeaderValue::from_str(text) {
        Ok(value) if !value.is_empty() => headers.insert(name, value),
        _ => headers.remove(name),
    };
}

/// States the failure's wait as `retry-after`, unless the provider has.
pub(crate) fn write_wait(failure: &Failure, headers: &mut HeaderMap) {
    if let Some(wait) = failure.wait() {
        let seconds = wait
            .as_secs()
            .saturating_add(u64::from(wait.subsec_nanos() > 0));
        headers
            .entry(header::RETRY_AFTER)
            .or_insert(HeaderValue::from(seconds));
    }
}

/// The provider's id for the call that these headers answer.
pub(crate) fn request_id(headers: &HeaderMap) -> Option<String> {
    let names = [
        "x-request-id",
        "request-id",
        "x-amzn-requestid",
        "apim-request-id",
    ];
    let id = names.into_iter().find_map(|name| headers.get(name))?;
    id.to_str().ok().map(str::to_owned)
}
