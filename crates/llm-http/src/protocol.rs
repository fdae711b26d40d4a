//! What the layers may ask of an HTTP request or response.

use std::time::Duration;

use http::Response;
use llm_core::{
    End, Estimate, Failure, Headroom, Price, Protocol, RequestSummary, RouteInfo, Summary,
};
use llm_wire::{Answer, Api, Wire, classify};

use crate::{Body, InnerError, Request, Route, address};

/// The [`Protocol`] of `http` requests and responses that carry a provider's own JSON.
#[derive(Debug)]
pub enum Http {}

impl Protocol for Http {
    type Request = Request;
    type Response = Response<Body>;
    type Error = InnerError;
    type Route = Route;
    type Outgoing = http::Request<Body>;
    type Incoming = Response<Body>;

    const CAN_LOWER_CAP: bool = true;

    fn on_end(response: &mut Response<Body>, hook: impl FnOnce(&End<'_>) + Send + 'static) {
        response.body_mut().on_end(|end| {
            hook(&End {
                ending: end.ending,
                summary: end.answer.map(summarise),
            });
        });
    }

    fn is_whole(response: &Response<Body>) -> bool {
        response.body().as_bytes().is_some()
    }

    fn summary(response: &Response<Body>) -> Option<Summary<'_>> {
        response.body().answer().map(summarise)
    }

    fn limit_idle(response: &mut Response<Body>, limit: Duration) {
        response.body_mut().limit_idle(limit);
    }

    fn is_replayable(request: &Request) -> bool {
        request.is_replayable()
    }

    fn has_effects(request: &Request) -> bool {
        request.wire().is_none() || request.uses_stored_state() || request.uses_live_data()
    }

    fn is_resent(request: &Request) -> bool {
        // OpenAI's and Anthropic's SDKs count their attempts in this header, from 0.
        let count = request.headers().get("x-stainless-retry-count");
        count.is_some_and(|count| count != "0")
    }

    fn uses_callers_credential(request: &Request) -> bool {
        address::callers_credentials(request).next().is_some()
    }

    fn endpoint(request: &Request) -> &str {
        request.uri().path()
    }

    fn streams(request: &Request) -> bool {
        request.streams()
    }

    fn estimate(request: &Request) -> Estimate {
        request.billed_estimate()
    }

    fn price(request: &Request, route: &RouteInfo) -> Option<Price> {
        request.price_on(route)
    }

    fn lower_cap(request: &mut Request, cap: Option<u64>) {
        request.set_affordable_output(cap);
    }

    fn set_route(request: &mut Request, route: &Route) {
        request.set_route(route.clone());
    }

    fn has_address(route: &Route) -> bool {
        route.authority().is_some()
    }

    fn route_identity(route: &Route) -> Vec<Vec<u8>> {
        route.identity()
    }

    fn stays_on_route(request: &Request) -> bool {
        request.uses_stored_state()
    }

    fn fit_plan<T>(
        request: &Request,
        plan: &mut Vec<T>,
        route_of: impl Fn(&T) -> &Route,
    ) -> Result<(), Failure> {
        address::model::fit_plan(request, plan, route_of)
    }

    fn partition(request: &Request) -> Option<Vec<u8>> {
        address::partition(request)
    }

    fn prompt_prefix(request: &Request) -> Option<impl AsRef<[u8]>> {
        request.prompt_prefix()
    }

    fn describe(request: &Request) -> RequestSummary {
        let operation = request.wire().map(|wire| match wire {
            Wire::OpenAiEmbeddings => "embeddings",
            Wire::Gemini => "generate_content",
            _ => "chat",
        });
        let provider = request.wire().map(|wire| match wire.api() {
            Api::Anthropic => "anthropic",
            Api::Gemini => "gcp.gemini",
            _ => "openai",
        });
        RequestSummary {
            operation,
            provider,
            model: request.model(),
            max_output: request.max_output_tokens(),
        }
    }

    fn ask_for_usage(request: &mut Request) {
        if let Some(asking) = request.asking_for_usage() {
            *request = asking;
        }
    }

    fn headroom(response: &Response<Body>) -> Headroom {
        classify::headroom(response.headers())
    }
}

fn summarise(answer: &Answer) -> Summary<'_> {
    let counted = answer.usage.map(|usage| usage.output);
    let counted = counted.filter(|tokens| *tokens > 0 && answer.is_finished());
    Summary {
        id: Some(answer.id.as_str()).filter(|id| !id.is_empty()),
        model: Some(answer.model.as_str()).filter(|model| !model.is_empty()),
        usage: answer.usage,
        estimated_output: counted.unwrap_or_else(|| answer.estimated_output()),
        is_finished: answer.is_finished(),
        is_truncated: answer.is_truncated(),
    }
}
