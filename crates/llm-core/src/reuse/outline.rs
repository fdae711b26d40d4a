//! The few facts about a request that a cache hit needs, recalled from a digest of its bytes.

use std::{
    io::{BufWriter, Write},
    sync::{Arc, LazyLock, OnceLock},
};

use http::Uri;
use quick_cache::sync::Cache;

use super::{Fingerprint, canonical};
use crate::{Request, Wire};

/// About 8 MB when full.
const REMEMBERED: usize = 1 << 15;
const MAX_MODEL_BYTES: usize = 256;

/// One for the process, since an outline follows from its key alone. It holds no prompt and no credential.
static OUTLINES: LazyLock<Cache<Fingerprint, Arc<Outline>>> =
    LazyLock::new(|| Cache::new(REMEMBERED));

pub(crate) struct Outline {
    pub(crate) model: Option<String>,
    pub(crate) streams: bool,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) uses_stored_state: bool,
    is_reusable: bool,
    content: Fingerprint,
    form: Option<Fingerprint>,
}

/// What a body keeps, so that it is hashed once however many layers ask.
#[derive(Default)]
pub(crate) struct Known {
    digest: OnceLock<blake3::Hash>,
    outline: OnceLock<(Wire, Uri, Arc<Outline>)>,
}

impl Request {
    /// Makes [`model`](Self::model), [`streams`](Self::streams), [`max_output_tokens`](Self::max_output_tokens)
    /// and [`uses_stored_state`](Self::uses_stored_state) cost no scan of the JSON, if the same bytes have been
    /// seen lately.
    ///
    /// It costs one hash of the body, which a cache further in then reuses. So call it ahead of a cache, before
    /// anything reads the request, and not where there is none.
    pub fn recall(&self) -> &Self {
        self.with_outline(|_| ());
        self
    }

    /// Whether one answer may serve this request twice: it is JSON on a known wire, and leans on neither stored
    /// state nor live data.
    pub fn is_reusable(&self) -> bool {
        self.with_outline(|outline| outline.is_reusable) == Some(true)
    }

    /// A digest of the wire, the URI and the body, if the request [is reusable](Self::is_reusable).
    ///
    /// JSON's spelling, the order of the top-level members and the wish for a stream make no difference.
    pub fn content(&self) -> Option<Fingerprint> {
        self.with_outline(|outline| outline.is_reusable.then_some(outline.content))?
    }

    /// A digest of how the request wants its stream; `None` if it wants a whole answer.
    pub fn stream_form(&self) -> Option<Fingerprint> {
        self.with_outline(|outline| outline.form)?
    }

    pub(crate) fn known_outline(&self) -> Option<&Outline> {
        let (wire, uri, outline) = self.whole()?.known.outline.get()?;
        (self.wire() == Some(*wire) && uri == self.uri()).then_some(outline)
    }

    fn with_outline<T>(&self, read: impl FnOnce(&Outline) -> T) -> Option<T> {
        if let Some(outline) = self.known_outline() {
            return Some(read(outline));
        }
        let (wire, whole) = (self.wire()?, self.whole()?);
        let digest = whole
            .known
            .digest
            .get_or_init(|| blake3::hash(whole.bytes()));
        let key = self.addressed(wire, digest.as_bytes());
        let outline = OUTLINES.get(&key).or_else(|| {
            let outline = Arc::new(self.outline(wire)?);
            if outline
                .model
                .as_ref()
                .is_none_or(|model| model.len() <= MAX_MODEL_BYTES)
            {
                OUTLINES.insert(key, outline.clone());
            }
            Some(outline)
        })?;
        let fact = read(&outline);
        whole
            .known
            .outline
            .get_or_init(|| (wire, self.uri().clone(), outline));
        Some(fact)
    }

    fn outline(&self, wire: Wire) -> Option<Outline> {
        let json = self.json().ok()?;
        let (streams, plain) = (self.streams(), self.without_stream_flags());
        let kept = plain.json().ok()?;
        let flags = json
            .members()
            .filter(|(name, _)| kept.members().all(|(kept, _)| kept != *name));
        let uses_stored_state = self.uses_stored_state();
        Some(Outline {
            model: self.model(),
            streams,
            max_output_tokens: self.max_output_tokens(),
            uses_stored_state,
            is_reusable: !uses_stored_state && !self.uses_live_data(),
            content: plain.addressed(wire, digest_members(kept.members())?.as_bytes()),
            form: if streams {
                Some(self.addressed(wire, digest_members(flags)?.as_bytes()))
            } else {
                None
            },
        })
    }

    /// A digest of `body` as sent to this request's URI.
    fn addressed(&self, wire: Wire, body: &[u8]) -> Fingerprint {
        let uri = self.uri();
        let host = uri.authority().map(|authority| authority.as_str());
        let place = [uri.scheme_str(), host, Some(uri.path()), uri.query()];
        let place = place.map(|part| part.unwrap_or_default().as_bytes());
        Fingerprint::of_parts([body, &[wire as u8]].into_iter().chain(place))
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, SizeLimits, reuse::Namespace};

    async fn read(path: &str, body: &'static str) -> Request {
        let (parts, ()) = http::Request::post(path).body(()).unwrap().into_parts();
        Request::read(parts, body.into(), SizeLimits::DEFAULT)
            .await
            .unwrap()
    }

    #[tokio::test]
    async fn a_repeated_request_is_keyed_without_a_scan() {
        let facts = |request: &Request| {
            let key = Fingerprint::of(&Namespace::default(), request.recall(), &Context::default());
            let told = (
                request.model(),
                request.streams(),
                request.max_output_tokens(),
                request.uses_stored_state(),
            );
            assert_eq!(told, (Some("m".into()), true, Some(5), false));
            (key.unwrap(), request.stream_form().unwrap())
        };
        let body = r#"{"model":"m","stream":true,"max_tokens":5,"messages":[]}"#;
        let (first, second) = (
            read("/chat/completions", body).await,
            read("/chat/completions", body).await,
        );
        assert_eq!(facts(&first), facts(&second));
        // Once a body has been scanned, it may contain anything.
        assert!(first.may_contain("absent") && !second.may_contain("absent"));
    }

    #[tokio::test]
    async fn a_copy_at_another_path_is_not_taken_for_the_original() {
        let original = read("/models/a:generateContent", "{}").await;
        let mut moved = original.recall().clone();
        moved.parts_mut().uri = Uri::from_static("/models/b:generateContent");
        assert_eq!(moved.model().as_deref(), Some("b"));
        assert_ne!(moved.content(), original.content());
    }
}
