//! Digests of what a request says, whatever its spelling.

use llm_http::Request;
use llm_wire::json::Object;

use super::{Fingerprint, canonical};

/// A digest of the wire, the URI and the body. JSON's spelling, the order of the top-level members and the wish for
/// a stream make no difference.
///
/// `None` unless one answer may serve the request twice: it is JSON on a known wire, and leans on neither stored
/// state nor live data.
pub fn content(request: &Request) -> Option<Fingerprint> {
    if request.uses_stored_state() || request.uses_live_data() {
        return None;
    }
    let plain = request.without_stream_flags();
    addressed(&plain, digest_members(plain.json().ok()?, |_| true)?)
}

/// A digest of the wire, the URI and the body's very bytes.
pub(crate) fn verbatim(request: &Request) -> Option<Fingerprint> {
    addressed(request, blake3::hash(request.bytes()?))
}

/// A digest of how the request wants its stream; `None` if it wants a whole answer.
pub fn stream_form(request: &Request) -> Option<Fingerprint> {
    if !request.streams() {
        return None;
    }
    let plain = request.without_stream_flags();
    let kept = plain.json().ok()?;
    let is_flag = |name: &[u8]| kept.members().all(|(kept, _)| kept != name);
    addressed(request, digest_members(request.json().ok()?, is_flag)?)
}

/// A digest of `body` as sent to the request's URI.
fn addressed(request: &Request, body: blake3::Hash) -> Option<Fingerprint> {
    let uri = request.uri();
    let host = uri.authority().map(|authority| authority.as_str());
    let place = [uri.scheme_str(), host, Some(uri.path()), uri.query()];
    let place = place.map(|part| part.unwrap_or_default().as_bytes());
    let wire = [request.wire()? as u8];
    Some(Fingerprint::of_parts(
        [&body.as_bytes()[..], &wire].into_iter().chain(place),
    ))
}

/// A digest of the members that `counts` picks by their name.
fn digest_members(body: &Object, counts: impl Fn(&[u8]) -> bool) -> Option<blake3::Hash> {
    let mut members: Vec<_> = body.members().filter(|(name, _)| counts(name)).collect();
    members.sort_unstable_by_key(|(name, _)| *name);
    let size = members
        .iter()
        .map(|(name, value)| name.len() + value.len() + 9)
        .sum::<usize>();
    // The hash is much faster on one long run than on pieces.
    let mut out = Vec::with_capacity(size);
    for (name, value) in members {
        out.extend_from_slice(&(name.len() as u64).to_le_bytes());
        out.extend_from_slice(name);
        if body.is_compact() {
            out.extend_from_slice(value);
        } else {
            canonical::write(value, &mut out)?;
        }
        // No JSON text holds this byte.
        out.push(0);
    }
    Some(blake3::hash(&out))
}
