use std::{fmt, sync::Arc, time::Duration};

use llm_core::{Contract, Custom, Protocol};
use llm_http::{Answer, Http};
use serde::Serialize;

use crate::{
    CacheStore, Normalise,
    entry::Saved,
    own::Own,
    reuse::{Invalidator, Namespace},
    settings::{Medium, Settings},
    wire::OnWire,
};

/// Answers a repeated request from memory, and lets identical requests in flight share one call.
///
/// Requests are the same only if their body, URI, credentials, other headers and [`Scope`](crate::Scope) are.
pub struct CacheLayer<P: Protocol = Http>(pub(crate) Arc<Settings<P>>);

llm_core::layer!(CacheLayer<P>, by_tenant);
llm_http::layer!(CacheLayer => Cache);

impl CacheLayer {
    /// Keeps answers for `ttl`, in a store of its own of 64 MiB.
    pub fn new(ttl: Duration) -> Self {
        Self::over(OnWire, ttl)
    }

    /// Treats requests as the same if their user's text differs only in these ways.
    pub fn normalise(self, normalise: Normalise) -> Self {
        self.change(|settings| settings.normalise = normalise)
    }

    /// Keeps only the answers that `keep` approves of, among those that are fit to keep at all.
    pub fn store_if(self, keep: impl Fn(&Answer) -> bool + Send + Sync + 'static) -> Self {
        let keep =
            move |saved: &Saved| matches!(saved, Saved::Wire(recording) if keep(&recording.answer));
        self.change(|settings| settings.store_if = Some(Arc::new(keep)))
    }

    /// How long a request waits for an identical stream that has begun before it makes its own call: 3 seconds.
    pub fn stream_wait(self, wait: Duration) -> Self {
        self.change(|settings| settings.stream_wait = wait)
    }
}

impl<Req, Res, Err> CacheLayer<Custom<Req, Res, Err>>
where
    Req: Send + 'static,
    Res: Clone + Send + Sync + 'static,
    Err: Send + 'static,
{
    /// Keeps your own responses for `ttl`, in memory only. Requests are the same if `key` gives the same JSON,
    /// so it must hold all that the answer depends on.
    pub fn custom<K: Serialize>(
        ttl: Duration,
        key: impl Fn(&Req) -> K + Send + Sync + 'static,
    ) -> Self {
        Self::over(Own(key), ttl)
    }

    /// Keeps only the responses that `keep` approves of, among those that are no failure.
    pub fn store_if(self, keep: impl Fn(&Res) -> bool + Send + Sync + 'static) -> Self {
        let keep = move |saved: &Saved| matches!(saved, Saved::Own { response, .. } if response.downcast_ref().is_some_and(&keep));
        self.change(|settings| settings.store_if = Some(Arc::new(keep)))
    }

    /// Says how many bytes a response takes. Without this, each counts as 4 KiB.
    pub fn weigh(self, weigh: impl Fn(&Res) -> usize + Send + Sync + 'static) -> Self {
        self.change(|settings| settings.weigh = Some(Arc::new(move |response| weigh(response))))
    }
}

impl<P: Protocol> CacheLayer<P> {
    /// Serves an answer up to this long after it expired, if no route answers and the caller is not at fault.
    pub fn stale_if_error(self, limit: Duration) -> Self {
        self.change(|settings| settings.stale_if_error = limit)
    }

    /// Keeps the answers in `store`. Layers over different backends need different
    /// [namespaces](Self::namespace) to share one.
    pub fn sharing(self, store: &CacheStore) -> Self {
        self.change(|settings| settings.store = store.clone())
    }

    /// Names the policy that this layer serves, which is part of each key and which invalidation goes by.
    pub fn namespace(self, namespace: Namespace) -> Self {
        self.change(|settings| settings.namespace = namespace)
    }

    /// Serves only the hits that meet `contract`, such as a `ValidateLayer`.
    pub fn contract(self, contract: Arc<dyn Contract<P>>) -> Self {
        self.change(|settings| settings.contract = Some(contract))
    }

    /// Gives a request a TTL of its own. `None` leaves the layer's, and zero bypasses the cache.
    pub fn ttl_for(
        self,
        ttl: impl Fn(&P::Request) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.change(|settings| settings.ttl_for = Some(Arc::new(ttl)))
    }

    /// Neither serves nor keeps an answer for the requests that `bypass` picks.
    pub fn bypass_if(self, bypass: impl Fn(&P::Request) -> bool + Send + Sync + 'static) -> Self {
        self.change(|settings| settings.bypass_if = Some(Arc::new(bypass)))
    }

    /// The handle that invalidates the answers in this layer's store.
    pub fn invalidator(&self) -> Invalidator {
        self.0.store.invalidator()
    }

    fn over(medium: impl Medium<P> + 'static, ttl: Duration) -> Self {
        Self(Arc::new(Settings {
            medium: Arc::new(medium),
            store: CacheStore::default(),
            namespace: Namespace::default(),
            contract: None,
            ttl,
            stale_if_error: Duration::ZERO,
            stream_wait: Duration::from_secs(3),
            normalise: Normalise::default(),
            ttl_for: None,
            bypass_if: None,
            store_if: None,
            weigh: None,
        }))
    }

    fn change(mut self, edit: impl FnOnce(&mut Settings<P>)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }
}

impl<P: Protocol> Clone for CacheLayer<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for CacheLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings {
            ttl,
            stale_if_error,
            store,
            ..
        } = &*self.0;
        f.debug_struct("CacheLayer")
            .field("ttl", ttl)
            .field("stale_if_error", stale_if_error)
            .field("store", store)
            .finish_non_exhaustive()
    }
}
