//! The span, named after OpenTelemetry's GenAI conventions, and the log line.

use llm_core::{Protocol, RouteInfo, Served, Summary, Verdict};
use tracing::{Level, Span, field::Empty};

use crate::Finished;

/// A provider chooses a model's name, so its length is not ours to trust.
const MAX_NAME_BYTES: usize = 128;

pub(crate) fn open<P: Protocol>(policy: &str, request: &P::Request) -> Span {
    let span = tracing::info_span!(
        target: "llm::request",
        "gen_ai",
        otel.name = Empty,
        otel.kind = "client",
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = Empty,
        gen_ai.provider.name = Empty,
        gen_ai.request.model = Empty,
        gen_ai.request.max_tokens = Empty,
        gen_ai.request.stream = P::streams(request),
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        llm.policy = policy,
        llm.served = Empty,
        llm.route = Empty,
        llm.trail = Empty,
    );
    if !span.is_disabled() {
        let request = P::describe(request);
        let operation = request.operation.unwrap_or("chat");
        let model = request.model.as_deref().map(shortened);
        span.record(
            "otel.name",
            format!("{operation} {}", model.unwrap_or(policy)),
        );
        span.record("gen_ai.operation.name", operation);
        span.record("gen_ai.provider.name", request.provider);
        span.record("gen_ai.request.model", model);
        span.record("gen_ai.request.max_tokens", request.max_output.map(count));
    }
    span
}

pub(crate) fn record_answer(span: &Span, summary: Option<Summary<'_>>) {
    span.record(
        "gen_ai.response.id",
        summary.and_then(|summary| summary.id).map(shortened),
    );
}

pub(crate) fn close(span: &Span, request: &Finished<'_>) {
    if span.is_disabled() && !tracing::event_enabled!(target: "llm::request", Level::INFO) {
        return;
    }
    let report = request.report;
    let (route, model) = request
        .served
        .map(|_| (report.route(), report.model()))
        .unwrap_or_default();
    let (route, model) = (route.as_deref(), model.as_deref().map(shortened));
    let (served, usage, trail) = (
        request.served.map(Served::as_str),
        report.usage(),
        report.trail(),
    );
    if !span.is_disabled() {
        if let Verdict::Failed(kind) = request.outcome {
            span.record("otel.status_code", "ERROR")
                .record("error.type", kind.as_str());
        }
        let last_route =
            report.with_attempts(|all| all.iter().rfind(|it| it.called)?.route.clone());
        let provider = route.map(RouteInfo::new).or(last_route);
        span.record("gen_ai.provider.name", provider.as_ref().map(provider_name));
        span.record("gen_ai.response.model", model);
        span.record("gen_ai.usage.input_tokens", count(usage.input));
        span.record("gen_ai.usage.output_tokens", count(usage.output));
        span.record(
            "gen_ai.usage.cache_read.input_tokens",
            count(usage.cached_input),
        );
        span.record("llm.served", served)
            .record("llm.route", route)
            .record("llm.trail", trail.as_str());
    }
    let dropped = report.dropped().join(", ");
    tracing::info!(
        target: "llm::request",
        parent: span,
        policy = request.policy,
        tenant = request.tenant,
        outcome = request.outcome.as_str(),
        served,
        route,
        model,
        trail = trail.as_str(),
        dropped = Some(dropped.as_str()).filter(|dropped| !dropped.is_empty()),
        duration_ms = request.duration.as_micros() as f64 / 1e3,
        input_tokens = usage.input,
        output_tokens = usage.output,
        cost_usd = report.cost().map(|usd| (usd * 1e9).round() / 1e9),
    );
}

fn provider_name(route: &RouteInfo) -> &str {
    if route.provider() == "gemini" {
        "gcp.gemini"
    } else {
        route.provider()
    }
}

/// OpenTelemetry has no unsigned integers: a bridge would write a `u64` as a string.
fn count(tokens: u64) -> i64 {
    tokens.try_into().unwrap_or(i64::MAX)
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}
