//! What every backend does, whichever HTTP client it sends with.

mod fault;
mod headers;

use http::{Version, request::Parts, response};
use llm_core::{Failure, Kind};
use llm_http::Wire;

use self::headers::remove_hop_by_hop;

pub(crate) use self::fault::{of_body, of_call};
/// Readies a request for a connection of its own, if it has somewhere to go.
pub(crate) fn prepare(parts: &mut Parts, wire: Option<Wire>) -> Result<(), Failure> {
    check_destination(parts, wire).map_err(|cause| Failure::new(Kind::Unsupported, cause))?;
    parts.version = Version::default();
    remove_hop_by_hop(&mut parts.headers);
    Ok(())
}

/// Takes from a response what belongs to the connection that it came on.
pub(crate) fn receive(parts: &mut response::Parts) {
    parts.version = Version::default();
    remove_hop_by_hop(&mut parts.headers);
}

fn check_destination(parts: &Parts, wire: Option<Wire>) -> Result<(), &'static str> {
    let api = parts.extensions.get().and_then(llm_http::Route::spoken_api);
    if wire.zip(api).is_some_and(|(wire, api)| wire.api() != api) {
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
