//! Token counts when no route can give one.
//!
//! Only a route on the caller's own API can count. Coding agents count to decide when to compact, and some pay for a
//! real call when that fails, so during a fallback they are better served by an estimate that says it is one.

use http::{HeaderValue, Response};
use llm_stack::{Api, Body, Failure, Kind, Request};
use serde_json::json;

/// `response`, or an estimate in its place if the routes could not count `request` through no fault of the caller.
pub(super) fn or_estimate(request: &Request, mut response: Response<Body>) -> Response<Body> {
    let Some(wire) = request.wire().filter(|wire| wire.counts_tokens()) else {
        return response;
    };
    let failure = response.extensions().get::<Failure>();
    if !failure.is_some_and(|failure| is_routes_fault(failure.kind())) {
        return response;
    }

    let tokens = request.estimate().input;
    let count = match wire.api() {
        Api::Gemini => json!({ "totalTokens": tokens }),
        Api::Anthropic => json!({ "input_tokens": tokens }),
        _ => json!({ "object": "response.input_tokens", "input_tokens": tokens }),
    };
    let mut estimate = Body::from(count).into_json_response();
    let headers = estimate.headers_mut();
    headers.insert("x-llm-served", HeaderValue::from_static("estimate"));
    if let Some(trail) = response.headers_mut().remove("x-llm-trail") {
        headers.insert("x-llm-trail", trail);
    }
    estimate
}

fn is_routes_fault(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::CircuitOpen
            | Kind::Interrupted
            | Kind::ModelUnavailable
            | Kind::Network
            | Kind::Overloaded
            | Kind::QuotaExhausted
            | Kind::RateLimited
            | Kind::ServerError
            | Kind::Timeout
            | Kind::Unsupported
    )
}
