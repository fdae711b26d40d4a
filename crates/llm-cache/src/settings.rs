//! A layer's settings, and what it must know of a protocol.

use std::{sync::Arc, time::Duration};

use llm_core::{Call, Contract, Failure, Protocol};
use llm_http::{Answer, Request};

use crate::{
    entry::{Entry, Key},
    fill::Fill,
    normalise::Normalise,
    reuse::{CacheControl, Namespace},
    store::CacheStore,
};

pub(crate) type Hook<T, R> = Option<Arc<dyn Fn(&T) -> R + Send + Sync>>;

pub(crate) struct Settings<P: Protocol> {
    pub(crate) codec: Arc<dyn Codec<P>>,
    pub(crate) store: CacheStore,
    pub(crate) namespace: Namespace,
    pub(crate) contracts: Vec<Arc<dyn Contract<P>>>,
    pub(crate) ttl: Duration,
    pub(crate) stale_if_error: Duration,
    pub(crate) stream_wait: Duration,
    pub(crate) normalise: Normalise,
    pub(crate) ttl_for: Hook<P::Request, Option<Duration>>,
    pub(crate) bypass_if: Hook<P::Request, bool>,
    /// `store_if` on HTTP.
    pub(crate) store_answer_if: Hook<Answer, bool>,
    /// `store_if` on a user's own types.
    pub(crate) store_response_if: Hook<P::Response, bool>,
    pub(crate) weigh: Hook<P::Response, usize>,
}

impl<P: Protocol> Clone for Settings<P> {
    fn clone(&self) -> Self {
        Self {
            codec: self.codec.clone(),
            store: self.store.clone(),
            namespace: self.namespace.clone(),
            contracts: self.contracts.clone(),
            ttl_for: self.ttl_for.clone(),
            bypass_if: self.bypass_if.clone(),
            store_answer_if: self.store_answer_if.clone(),
            store_response_if: self.store_response_if.clone(),
            weigh: self.weigh.clone(),
            ..*self
        }
    }
}

/// Turns one protocol's requests into keys, and its responses into entries and back.
pub(crate) trait Codec<P: Protocol>: Send + Sync {
    /// The key of `call` and its caller's directives; `None` if the call must bypass the cache.
    fn key(
        &self,
        settings: &Settings<P>,
        call: &Call<P>,
    ) -> Result<Option<(Key, CacheControl)>, Failure>;

    /// `entry` as a response to `request`, if that loses nothing.
    fn replay(&self, entry: &Entry, request: &P::Request, key: Key) -> Option<P::Response>;

    /// Finishes `fill` with what there is to store of `response`, once that is known.
    fn save(
        &self,
        settings: &Settings<P>,
        request: P::Request,
        response: &mut P::Response,
        fill: Fill,
    );

    /// The request, if it is on HTTP. Only such answers go to a shared store.
    fn as_http<'r>(&self, _request: &'r P::Request) -> Option<&'r Request> {
        None
    }
}
