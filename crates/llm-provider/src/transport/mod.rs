//! What every backend does, whichever HTTP client it sends with.

mod decode;
mod fault;
mod headers;

use http::{HeaderValue, Response, Version, header, request::Parts};
use llm_core::{Failure, Kind};
use llm_http::{Route, Wire};

use self::headers::remove_hop_by_hop;
pub(crate) use self::{
    decode::{decode, wants_identity},
    fault::{body_failure, call_failure, is_refusal},
};

/// Some providers' firewalls turn away a request that has none.
pub(crate) const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("llm-stack/", env!("CARGO_PKG_VERSION")));

/// Readies a request for a connection of its own, if it has somewhere to go.
pub(crate) fn prepare(parts: &mut Parts, wire: Option<Wire>) -> Result<(), Failure> {
    check_destination(parts, wire)
        .map_err(|cause| Failure::new(Kind::Unsupported, cause).unsent())?;
    parts.version = Version::default();
    remove_hop_by_hop(&mut parts.headers);
    // Without this header a server may use any coding, and layers read none.
    let codings = parts.headers.entry(header::ACCEPT_ENCODING);
    codings.or_insert(HeaderValue::from_static("identity"));
    Ok(())
}

/// Takes from a response what belongs to the connection that it came on.
pub(crate) fn receive<B>(mut response: Response<B>) -> Response<B> {
    *response.version_mut() = Version::default();
    remove_hop_by_hop(response.headers_mut());
    response
}

fn check_destination(parts: &Parts, wire: Option<Wire>) -> Result<(), &'static str> {
    if let Some(route) = parts.extensions.get::<Route>()
        && wire.is_some_and(|wire| !route.speaks(wire))
    {
        return Err(
            "the route speaks another API than the request: put a `TranslateLayer` around the backend",
        );
    }
    if parts.uri.host().is_none_or(str::is_empty) {
        return Err("the request's URI has no host: use a full URL, or a route with a `base_url`");
    }
    match parts.uri.scheme_str() {
        Some("http" | "https") => Ok(()),
        _ => Err("the request's URI must start with http:// or https://"),
    }
}
