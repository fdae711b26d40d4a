//! Which model a request gets on a route, and which routes can give it the model that it asks for.

use llm_core::{Failure, Kind};
use llm_wire::Wire;

use crate::{Request, Route};

/// A request extension that makes the request's `model` a demand.
///
/// SDKs require a model in every request, so without this it is only a placeholder, which a route replaces.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct RequestedModel;

impl Route {
    /// The model that `request` is sent with on this route.
    #[doc(hidden)]
    pub fn model_for(&self, request: &Request) -> Option<String> {
        let own = replacement(request, self).map(str::to_owned);
        own.or_else(|| request.model())
    }
}

/// The model that `route` writes in place of the request's, if it does.
pub(super) fn replacement<'a>(request: &Request, route: &'a Route) -> Option<&'a str> {
    let model = route.model()?;
    if request.wire() != Some(Wire::OpenAiEmbeddings) {
        return Some(model);
    }
    // A chat model cannot embed, and one model's vectors are of no use beside another's.
    let is_meant = match request.model() {
        Some(named) => named.is_empty() || route.is_known_as(&named),
        None => true,
    };
    (is_meant || model.to_ascii_lowercase().contains("embed")).then_some(model)
}

/// A token count with the route's model in the request that it wraps, if it wraps one.
pub(super) fn replace_nested(request: &Request, route: &Route) -> Option<Request> {
    let wire = request.wire().filter(|wire| wire.counts_tokens())?;
    let json = wire.with_nested_model(request.json().ok()?, route.model()?)?;
    Some(request.with_json(json))
}

/// See [`Protocol::fit_plan`](llm_core::Protocol::fit_plan).
pub(crate) fn fit_plan<T>(
    request: &Request,
    plan: &mut Vec<T>,
    route_of: impl Fn(&T) -> &Route,
) -> Result<(), Failure> {
    let is_embedding = request.wire() == Some(Wire::OpenAiEmbeddings);
    let is_demand = request.extensions().get::<RequestedModel>().is_some();
    if !is_embedding && !is_demand {
        return Ok(());
    }
    if let Some(named) = request.model() {
        let serves = |step: &T| {
            let route = route_of(step);
            route.model().is_none() || route.is_known_as(&named)
        };
        if is_demand && !plan.iter().any(serves) {
            let cause =
                "no route serves the `model` that was set: add one, or a route `provider/*`";
            return Err(Failure::new(Kind::InvalidRequest, cause));
        }
        plan.sort_by_key(|step| !serves(step));
    }
    if is_embedding && let Some(first) = plan.first() {
        let model = route_of(first).model_for(request);
        plan.retain(|step| route_of(step).model_for(request) == model);
    }
    Ok(())
}
