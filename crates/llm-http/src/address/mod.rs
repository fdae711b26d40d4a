//! Sends a request to a route: its address, its credentials, its model and its overrides.

pub(crate) mod authorize;
pub(crate) mod model;

use std::sync::Arc;

use bytes::Bytes;
use http::{Uri, header, request::Parts};
use llm_core::{Context, Failure};
use llm_wire::{Wire, json};

use crate::{
    Body, Request, Route,
    credential::{self, query_pairs},
    route::Key,
    uri::relocate,
};

/// Marks a request that has been addressed to a route on a wire, so that layers further in leave it alone.
#[derive(Clone)]
struct Addressed(Route, Option<Wire>);

/// The request as `route` should get it, but for a token, which [`authorize`] adds.
///
/// A route that does not speak the request's wire gets its address and key but the caller's body, which a
/// translation layer further in then rewrites.
pub(crate) fn address(
    request: &Request,
    route: &Route,
    cx: &Context,
) -> Result<http::Request<Body>, Failure> {
    if let Some(Addressed(earlier, wire)) = request.extensions().get()
        && Arc::ptr_eq(&earlier.0, &route.0)
        && *wire == request.wire()
    {
        return Ok(request.clone().with_affordable_cap(cx).into_http());
    }
    let needs_translation = request.wire().is_some_and(|wire| !route.speaks(wire));
    let mut outgoing = match request.wire() {
        Some(_) if !needs_translation => with_members(request, route)?.with_affordable_cap(cx),
        _ => request.clone(),
    };
    let head = outgoing.parts_mut();
    head.uri = uri(request, route)?;
    replace_headers(head, request, route)?;
    if needs_translation {
        return Ok(outgoing.into_http());
    }

    if let Some(wire) = request.wire() {
        wire.complete_headers(&mut head.headers);
    }
    let mark = Addressed(route.clone(), request.wire());
    head.extensions.insert(mark);
    if let Some(rewrite) = &route.0.rewrite {
        let body = outgoing.json().ok().cloned();
        let head = outgoing.parts_mut();
        // The new path may no longer tell the wire.
        if let Some(wire) = request.wire() {
            head.extensions.insert(wire);
        }
        if let Some(body) = rewrite.rewrite(head, body)? {
            outgoing = outgoing.with_json(body);
        }
    }
    Ok(outgoing.into_http())
}

/// The request with the route's model and overrides in its body.
fn with_members(request: &Request, route: &Route) -> Result<Request, Failure> {
    if let Some(count) = model::replace_nested(request, route) {
        return Ok(count);
    }
    let is_in_body = |wire: Wire| wire.format().model_in_body();
    let model = model::replacement(request, route)
        .filter(|_| request.wire().is_some_and(is_in_body))
        .map(|model| Bytes::from(json::to_bytes(model)));
    let is_unchanged = model.as_ref().is_none_or(|model| names(request, model));
    let is_overridden = !route.0.overrides.is_empty() && takes_overrides(request, route);
    if is_unchanged && !is_overridden {
        return Ok(request.clone());
    }
    let mut json = request.json()?.clone();
    if let Some(model) = model {
        json.set_raw("model", model);
    }
    if is_overridden {
        json = route.overridden(json);
    }
    Ok(request.with_json(json))
}

/// A route's overrides are written for its own kind of request. Other endpoints reject members such as a cap.
fn takes_overrides(request: &Request, route: &Route) -> bool {
    match request.wire() {
        Some(Wire::OpenAiEmbeddings) => {
            route.model().is_none() || model::replacement(request, route).is_some()
        }
        Some(wire) => !wire.counts_tokens() && wire != Wire::OpenAiCompaction,
        None => false,
    }
}

/// Whether the body can go as it is: it names `model` and no other, and has no byte order mark.
fn names(request: &Request, model: &[u8]) -> bool {
    let Ok(json) = request.json() else {
        return false;
    };
    // Some servers ignore the case of a member's name.
    let spellings = json
        .values()
        .filter(|(name, _)| name.eq_ignore_ascii_case("model"));
    json.raw("model") == Some(model)
        && spellings.count() == 1
        && request.bytes().is_some_and(|body| body.starts_with(b"{"))
}

fn replace_headers(head: &mut Parts, request: &Request, route: &Route) -> Result<(), Failure> {
    if !keeps_credentials(request, route) {
        for name in &credential::HEADERS {
            head.headers.remove(name);
        }
    }
    if route.0.base_url.is_some() {
        head.headers.remove(header::HOST);
    }
    if let Some(Key::Fixed(key)) = &route.0.key {
        let header = authorize::key_header(route, request.wire());
        authorize::insert_key(&mut head.headers, header, key.secret())?;
    }
    for (name, value) in route.headers() {
        head.headers.insert(name, value.clone());
    }
    Ok(())
}

/// The caller's credentials go only where the caller aimed them, and only if the route has none.
fn keeps_credentials(request: &Request, route: &Route) -> bool {
    let aimed_at = request.uri();
    let is_same_origin =
        |base: &Uri| base.scheme() == aimed_at.scheme() && base.authority() == aimed_at.authority();
    route.0.key.is_none() && route.0.base_url.as_ref().is_none_or(is_same_origin)
}

fn uri(request: &Request, route: &Route) -> Result<Uri, Failure> {
    let original = request.uri();
    let base = route.0.base_url.as_ref();
    let mut target = match (request.view(), base) {
        (Some(view), _) => {
            let model = model::replacement(request, route);
            let format = view.wire.format();
            format.path_on_route(&view, base.map(Uri::path), model)
        }
        (None, Some(base)) => llm_wire::join_path(base.path(), original.path()),
        (None, None) => original.path().to_owned(),
    };

    let keeps_credentials = keeps_credentials(request, route);
    let routes_pairs = || base.into_iter().flat_map(query_pairs);
    let callers_pairs = query_pairs(original)
        .filter(|pair| keeps_credentials || !credential::is_parameter(pair.name))
        .filter(|pair| routes_pairs().all(|own| own.name != pair.name));
    for (position, pair) in routes_pairs().chain(callers_pairs).enumerate() {
        target.push(if position == 0 { '?' } else { '&' });
        target.push_str(pair.text);
    }
    relocate(base.unwrap_or(original), &target)
}

/// What the route leaves to the request: the host, the model and the caller's credentials.
pub(crate) fn partition(request: &Request) -> Option<Vec<u8>> {
    let route = request.route();
    let mut parts = Vec::new();
    let mut add = |part: &[u8]| {
        parts.extend_from_slice(&part.len().to_le_bytes());
        parts.extend_from_slice(part);
    };
    if route.is_none()
        && let Some(host) = request.uri().authority()
    {
        add(host.as_str().as_bytes());
    }
    let keeps_model = route.is_none_or(|route| model::replacement(request, route).is_none());
    if keeps_model && let Some(model) = request.model() {
        add(model.as_bytes());
    }
    for credential in callers_credentials(request) {
        add(credential);
    }
    (!parts.is_empty()).then_some(parts)
}

/// The caller's credentials that go out with the request.
pub(crate) fn callers_credentials(request: &Request) -> impl Iterator<Item = &[u8]> {
    let route = request.route();
    let are_kept = route.is_none_or(|route| keeps_credentials(request, route));
    // A cookie is left out: it changes from call to call, and no provider counts limits by it.
    let names = credential::HEADERS
        .iter()
        .filter(|it| **it != header::COOKIE);
    let headers = names.flat_map(|name| request.headers().get_all(name));
    let pairs = query_pairs(request.uri()).filter(|it| credential::is_parameter(it.name));
    let all = headers
        .map(|value| value.as_bytes())
        .chain(pairs.map(|pair| pair.text.as_bytes()));
    are_kept.then_some(all).into_iter().flatten()
}
