//! Which requests are the layers' business. Around a whole router they also see those that have nothing to do with
//! a model, and must pass them on untouched.

use http::{Version, request::Parts};
use llm_core::{Context, Failure};
use llm_wire::Wire;

use crate::{Body, MemoryPermit};

/// Whether the request is known to be on its way to a provider, whatever its path.
pub(crate) fn is_for_provider(parts: &Parts) -> bool {
    // A server sees an absolute URI on HTTP/2 and later too, but a client does not name the version.
    let is_outbound = parts.uri.authority().is_some() && parts.version < Version::HTTP_2;
    let is_claimed =
        parts.extensions.get::<Context>().is_some() || parts.extensions.get::<Wire>().is_some();
    is_outbound || is_claimed
}

/// Whether any other request is a model call. `body` is buffered if the path leaves that in doubt.
pub(crate) async fn is_model_call(
    parts: &Parts,
    body: &mut Body,
    limit: usize,
) -> Result<bool, Failure> {
    let Some(wire) = Wire::of(parts) else {
        return Ok(false);
    };
    // The other wires' paths end in a word that any application might use, such as `/responses`.
    if matches!(wire, Wire::OpenAiChat | Wire::Gemini) {
        return Ok(true);
    }
    let read = std::mem::take(body)
        .into_whole(limit, MemoryPermit::default())
        .await;
    let whole = read.map_err(|error| error.in_request())?;
    *body = Body::of_whole(whole.clone());
    let has_own_path = parts.uri.path() == wire.path("", false);
    let Ok(json) = whole.object() else {
        // A provider may read what we cannot, so such a body must not slip past limits and budgets.
        return Ok(has_own_path);
    };
    // A request may leave its model to the route, and then has the API's own path and the prompt.
    let has_prompt = ["input", "messages"]
        .iter()
        .any(|member| json.raw(member).is_some());
    Ok(json.raw("model").is_some() || (has_own_path && has_prompt))
}
