//! A request, as the cache sees it.

use std::time::Duration;

use llm_cache::{
    SharedList, TenantId,
    reuse::{CacheControl, Fingerprint, Stamp},
};
use llm_core::Call;
use llm_http::Http;

use crate::{layer::SemanticLayer, text::Question};

/// In longer text, one word that changes the answer is too easily overlooked.
const MAX_QUESTION_CHARS: usize = 256;

pub(crate) struct Query {
    /// Stands for the rest of the request, the embedder and the question's language.
    pub(crate) partition: Fingerprint,
    pub(crate) tenant: TenantId,
    pub(crate) question: Question,
    pub(crate) ttl: Duration,
    pub(crate) control: CacheControl,
    /// Taken on arrival, so that an invalidation at any later moment reaches the answer.
    pub(crate) stamp: Stamp,
    /// The partition's list in the shared store, once it has been opened.
    pub(crate) list: Option<SharedList>,
}

impl Query {
    /// `None` for a request that the cache must leave alone.
    pub(crate) fn new(layer: &SemanticLayer, call: &Call<Http>) -> Option<Self> {
        let Call { request, cx, .. } = call;
        let settings = &layer.settings;
        let own_ttl = settings.ttl_for.as_ref().and_then(|rule| rule(request));
        let ttl = own_ttl.unwrap_or(settings.ttl);
        let control = CacheControl::of(request.headers());
        if ttl.is_zero() || control.bypasses() {
            return None;
        }
        if settings
            .bypass_if
            .as_ref()
            .is_some_and(|rule| rule(request))
        {
            return None;
        }

        let (text, rest) = request.last_question()?;
        if text.trim_start().is_empty() || text.chars().nth(MAX_QUESTION_CHARS).is_some() {
            return None;
        }
        let question = Question::new(&text);
        if !layer.shared.verifier.covers(question.language()) {
            return None;
        }

        let partition = Fingerprint::of_parts([
            Fingerprint::of(&settings.namespace, &rest, cx)?.as_bytes(),
            layer.shared.embedder.name().as_bytes(),
            question.language().code().as_bytes(),
        ]);
        let invalidator = &settings.sharing.invalidator;
        Some(Self {
            partition,
            question,
            ttl,
            tenant: TenantId::of(cx),
            control,
            stamp: invalidator.stamp(&settings.namespace, cx.scope()),
            list: None,
        })
    }
}
