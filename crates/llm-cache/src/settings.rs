//! A layer's settings, and what it must know of a protocol.

use std::{any::Any, sync::Arc, time::Duration};

use llm_core::{Call, Contract, Protocol};
use llm_http::Request;

use crate::{
    CacheStore, Normalise,
    entry::{Entry, Key, Saved},
    reuse::{CacheControl, Namespace},
    step::Turn,
};

pub(crate) type Hook<T, R> = Option<Arc<dyn Fn(&T) -> R + Send + Sync>>;

pub(crate) struct Settings<P: Protocol> {
    pub(crate) medium: Arc<dyn Medium<P>>,
    pub(crate) store: CacheStore,
    pub(crate) namespace: Namespace,
    pub(crate) contract: Option<Arc<dyn Contract<P>>>,
    pub(crate) ttl: Duration,
    pub(crate) stale_if_error: Duration,
    pub(crate) stream_wait: Duration,
    pub(crate) normalise: Normalise,
    pub(crate) ttl_for: Hook<P::Request, Option<Duration>>,
    pub(crate) bypass_if: Hook<P::Request, bool>,
    pub(crate) store_if: Hook<Saved, bool>,
    pub(crate) weigh: Hook<P::Response, usize>,
}

impl<P: Protocol> Clone for Settings<P> {
    fn clone(&self) -> Self {
        Self {
            medium: self.medium.clone(),
            store: self.store.clone(),
            namespace: self.namespace.clone(),
            contract: self.contract.clone(),
            ttl_for: self.ttl_for.clone(),
            bypass_if: self.bypass_if.clone(),
            store_if: self.store_if.clone(),
            weigh: self.weigh.clone(),
            ..*self
        }
    }
}

/// Keys, saves and replays the requests and responses of one protocol.
pub(crate) trait Medium<P: Protocol>: Send + Sync {
    /// The key of `call` and its caller's wishes; `None` if the cache must stand aside.
    fn key(&self, settings: &Settings<P>, call: &Call<P>) -> Option<(Key, CacheControl)>;

    /// `entry` as a response to `request`, if that loses nothing.
    fn replay(&self, entry: &Entry, request: &P::Request, key: Key) -> Option<P::Response>;

    /// Ends `turn` with what there is to save of `response`, once that is known.
    fn save(&self, request: P::Request, response: &mut P::Response, turn: Turn<P>);
}

/// The request, if it is on a wire.
pub(crate) fn on_wire(request: &dyn Any) -> Option<Request> {
    request.downcast_ref().cloned()
}
