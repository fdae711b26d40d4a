//! Sends a request to a route: its address, its credentials, its model and its overrides.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Uri, header, uri::PathAndQuery};
use llm_core::{Failure, Kind};
use llm_wire::{Api, json};

use crate::{Body, Request, Route};

/// Every header that identifies a caller to some provider.
pub static CREDENTIAL_HEADERS: [HeaderName; 9] = [
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
    HeaderName::from_static("api-key"),
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
    HeaderName::from_static("x-goog-user-project"),
    HeaderName::from_static("openai-organization"),
    HeaderName::from_static("openai-project"),
];

/// Marks a request that has been addressed to a route, so that layers further in leave it alone.
#[derive(Clone)]
struct Addressed(Route);

/// The request as `route` should get it.
///
/// A route on another API gets its address and key but the caller's body, which a translation layer further
/// in then rewrites.
pub(crate) fn address(request: &Request, route: &Route) -> Result<http::Request<Body>, Failure> {
    let done = request.extensions().get().map(|Addressed(earlier)| earlier);
    if done.is_some_and(|done| Arc::ptr_eq(&done.0, &route.0)) {
        return Ok(request.to_http());
    }
    let settings = &route.0;
    let wire = request
        .wire()
        .filter(|wire| settings.api.is_none_or(|api| api == wire.api()));
    let mut outgoing = match wire {
        Some(_) => with_members(request, route)?.into_http(),
        None => request.to_http(),
    };

    let keeps_credentials = keeps_credentials(request, route);
    if !keeps_credentials {
        remove_credentials(outgoing.headers_mut());
    }
    if settings.base_url.is_some() {
        outgoing.headers_mut().remove(header::HOST);
    }
    *outgoing.uri_mut() = uri(request, route, keeps_credentials)?;
    let api = settings
        .api
        .or(request.wire().map(|wire| wire.api()))
        .unwrap_or(Api::OpenAi);
    if let Some(key) = route.key() {
        let (name, prefix) = settings
            .key_header
            .clone()
            .map_or_else(|| api.key_header(), |name| (name, ""));
        let mut value =
            HeaderValue::try_from([prefix, key].concat()).map_err(|_| Failure::from(Kind::Auth))?;
        value.set_sensitive(true);
        outgoing.headers_mut().insert(name, value);
    }
    for (name, value) in &settings.headers {
        outgoing.headers_mut().insert(name, value.clone());
    }
    if let Some(wire) = wire {
        wire.complete_headers(outgoing.headers_mut());
        outgoing.extensions_mut().insert(Addressed(route.clone()));
    }
    Ok(outgoing)
}

fn with_members(request: &Request, route: &Route) -> Result<Request, Failure> {
    let model = route.model().filter(|_| {
        request
            .wire()
            .is_some_and(|wire| wire.format().model_in_body())
    });
    let model = model.map(|model| Bytes::from(json::to_bytes(model)));
    // Writing it anew also drops a byte order mark.
    let is_named = |model: &Bytes| {
        request.bytes().is_some_and(|body| body.starts_with(b"{"))
            && request
                .json()
                .is_ok_and(|json| json.raw("model") == Some(model))
    };
    if model.as_ref().is_none_or(is_named) && route.0.overrides.is_empty() {
        return Ok(request.clone());
    }
    let mut json = request.json()?.clone();
    if let Some(model) = model {
        json.set_raw("model", model.clone());
    }
    for (name, value) in &route.0.overrides {
        match value {
            Some(value) => json.set_raw(name, value.clone()),
            None => json.remove(name),
        }
    }
    Ok(request.with_json(json))
}

/// The caller's credentials go only where the caller aimed them, and only if the route has none.
fn keeps_credentials(request: &Request, route: &Route) -> bool {
    let same_origin = |base: &Uri| {
        (base.scheme(), base.authority()) == (request.uri().scheme(), request.uri().authority())
    };
    route.key().is_none() && route.0.base_url.as_ref().is_none_or(same_origin)
}

/// Whether a query parameter carries a credential, however its name is escaped.
fn is_credential(name: &str) -> bool {
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    matches!(
        &*name,
        "key" | "$key" | "access_token" | "api-key" | "api_key"
    )
}

fn remove_credentials(headers: &mut HeaderMap) {
    while let Some(name) = headers
        .keys()
        .find(|name| CREDENTIAL_HEADERS.contains(name))
        .cloned()
    {
        headers.remove(name);
    }
}

fn uri(request: &Request, route: &Route, keeps_credentials: bool) -> Result<Uri, Failure> {
    let (original, base) = (request.uri(), route.0.base_url.as_ref());
    let path = match (request.view(), base) {
        (Some(view), _) => {
            view.wire
                .format()
                .path_on_route(&view, base.map(Uri::path), route.model())
        }
        (None, Some(base)) => llm_wire::join_path(base.path(), original.path()),
        (None, None) => original.path().to_owned(),
    };
    fn pairs(uri: Option<&Uri>) -> impl Iterator<Item = (&str, &str)> {
        let pairs = uri
            .and_then(Uri::query)
            .into_iter()
            .flat_map(|query| query.split('&'));
        pairs.map(|pair| (pair.split_once('=').map_or(pair, |(name, _)| name), pair))
    }
    let callers = pairs(Some(original)).filter(|(name, _)| {
        (keeps_credentials || !is_credential(name)) && pairs(base).all(|(own, _)| own != *name)
    });
    let mut target = path;
    for (position, (_, pair)) in pairs(base).chain(callers).enumerate() {
        target.extend([if position == 0 { "?" } else { "&" }, pair]);
    }
    relocate(base.unwrap_or(original), &target)
}

/// `uri` with another path and query.
pub(crate) fn relocate(uri: &Uri, path_and_query: &str) -> Result<Uri, Failure> {
    let invalid = || {
        Failure::new(
            Kind::InvalidRequest,
            "the model and the route do not make a valid URL",
        )
    };
    let mut parts = http::uri::Parts::default();
    (parts.scheme, parts.authority) = (uri.scheme().cloned(), uri.authority().cloned());
    parts.path_and_query = Some(PathAndQuery::try_from(path_and_query).map_err(|_| invalid())?);
    Uri::from_parts(parts).map_err(|_| invalid())
}

/// What the route leaves to the request: the host and model, and the caller's credentials.
pub(crate) fn partition(request: &Request) -> Option<Vec<u8>> {
    let route = request.route();
    let mut parts = Vec::new();
    let mut add = |part: &[u8]| {
        parts.extend_from_slice(&part.len().to_le_bytes());
        parts.extend_from_slice(part);
    };
    if route.is_none() {
        request
            .uri()
            .authority()
            .inspect(|host| add(host.as_str().as_bytes()));
        request.model().inspect(|model| add(model.as_bytes()));
    }
    if route.is_none_or(|route| keeps_credentials(request, route)) {
        // A cookie is left out: it changes from call to call, and no provider counts limits by it.
        let names = CREDENTIAL_HEADERS
            .iter()
            .filter(|name| **name != header::COOKIE);
        names
            .flat_map(|name| request.headers().get_all(name))
            .for_each(|value| add(value.as_bytes()));
        let pairs = request
            .uri()
            .query()
            .into_iter()
            .flat_map(|query| query.split('&'));
        pairs
            .filter(|pair| {
                pair.split_once('=')
                    .is_some_and(|(name, _)| is_credential(name))
            })
            .for_each(|pair| add(pair.as_bytes()));
    }
    Some(parts).filter(|parts| !parts.is_empty())
}
