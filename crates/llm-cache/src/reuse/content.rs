//! Digests of what a request says, whatever its spelling.

use std::io::{BufWriter, Write};

use llm_http::Request;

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
    addressed(&plain, digest_members(plain.json().ok()?.members())?)
}

/// A digest of how the request wants its stream; `None` if it wants a whole answer.
pub fn stream_form(request: &Request) -> Option<Fingerprint> {
    if !request.streams() {
        return None;
    }
    let plain = request.without_stream_flags();
    let kept = plain.json().ok()?;
    let members = request.json().ok()?.members();
    let flags = members.filter(|(name, _)| kept.members().all(|(kept, _)| kept != *name));
    addressed(request, digest_members(flags)?)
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

fn digest_members<'a>(members: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Option<blake3::Hash> {
    // The hash is fast only on long runs.
    const RUN_BYTES: usize = 32 << 10;
    let mut members: Vec<_> = members.collect();
    members.sort_unstable_by_key(|(name, _)| *name);
    let size = members
        .iter()
        .map(|(name, value)| name.len() + value.len() + 9)
        .sum::<usize>();
    let mut out = BufWriter::with_capacity(size.min(RUN_BYTES), blake3::Hasher::new());
    for (name, value) in members {
        out.write_all(&(name.len() as u64).to_le_bytes()).ok()?;
        out.write_all(name).ok()?;
        canonical::write(value, &mut out).ok()?;
        // No JSON text holds this byte.
        out.write_all(&[0]).ok()?;
    }
    Some(out.into_inner().ok()?.finalize())
}
