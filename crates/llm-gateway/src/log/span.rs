//! The span around each request, which carries its trace id.

use std::sync::LazyLock;

use http::{HeaderMap, request::Parts};
use tracing::{Span, field::Empty};

pub(super) const TARGET: &str = "llm::gateway";

/// The span of a request that belongs to a trace, whether the caller's or one that this process exports.
pub(crate) fn request_span(request: &mut Parts) -> Span {
    let may_export = cfg!(feature = "otlp") && names_otlp_endpoint();
    if trace_id(&request.headers).is_none() && !may_export {
        return Span::none();
    }
    // At this level, the span exists whenever any line is logged.
    let span = tracing::error_span!(
        target: TARGET,
        "request",
        trace_id = Empty,
        otel.name = request.method.as_str(),
        otel.kind = "server",
        http.request.method = request.method.as_str(),
    );
    #[cfg(feature = "otlp")]
    super::otlp::join_trace(&span, &mut request.headers);
    span.record("trace_id", trace_id(&request.headers));
    span
}

/// The trace id in a W3C `traceparent` header. Anything but 32 hexadecimal digits is not logged.
fn trace_id(headers: &HeaderMap) -> Option<&str> {
    let id = headers
        .get("traceparent")?
        .to_str()
        .ok()?
        .split('-')
        .nth(1)?;
    let is_valid = id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_valid.then_some(id)
}

/// Whether OpenTelemetry's standard variables ask for traces over OTLP.
pub(super) fn names_otlp_endpoint() -> bool {
    static IS_NAMED: LazyLock<bool> = LazyLock::new(|| {
        let value = |name| std::env::var(name).unwrap_or_default().to_ascii_lowercase();
        let is_off =
            value("OTEL_SDK_DISABLED") == "true" || value("OTEL_TRACES_EXPORTER") == "none";
        let endpoints = [
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        ];
        let is_on = value("OTEL_TRACES_EXPORTER") == "otlp"
            || endpoints.into_iter().any(|name| !value(name).is_empty());
        is_on && !is_off
    });
    *IS_NAMED
}
