use std::{fmt, sync::Arc, time::Duration};

use llm_core::{Call, ConfigError, Contract, Custom, Next, Outcome, Protocol, Step, Tracked};
use llm_http::{Answer, Http};
use serde::Serialize;

use crate::{
    custom::CustomCodec,
    http::HttpCodec,
    lookup,
    normalise::Normalise,
    reuse::{Invalidator, Namespace},
    settings::{Codec, Settings},
    store::CacheStore,
};

/// Answers a repeated request from memory, and lets identical requests in flight share one call.
///
/// Requests are the same only if their body, URI, credentials, other headers and [`Scope`](crate::Scope) are.
pub struct CacheLayer<P: Protocol = Http>(Arc<Settings<P>>);

llm_core::layer!(CacheLayer<P>, by_tenant);
llm_http::layer!(CacheLayer => CacheService);

impl CacheLayer {
    /// Keeps answers for `ttl`, in a store of its own of 64 MiB.
    pub fn new(ttl: Duration) -> Self {
        Self::with_codec(HttpCodec, ttl)
    }

    /// Treats requests as the same if their user's text differs only in these ways.
    pub fn normalise(self, normalise: Normalise) -> Self {
        self.change(|settings| settings.normalise = normalise)
    }

    /// Keeps only the answers that `keep` approves of, among those that are fit to keep at all.
    pub fn store_if(self, keep: impl Fn(&Answer) -> bool + Send + Sync + 'static) -> Self {
        self.change(|settings| settings.store_answer_if = Some(Arc::new(keep)))
    }

    /// How long a request waits for an identical stream that has begun before it makes its own call: 3 seconds.
    pub fn stream_wait(self, wait: Duration) -> Self {
        self.change(|settings| settings.stream_wait = wait)
    }
}

impl<Req, Res, Err> CacheLayer<Custom<Req, Res, Err>>
where
    Req: Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    /// Keeps your own responses for `ttl`, in memory only.
    ///
    /// Requests are the same if `key` gives the same value, so it must hold all that the answer
    /// depends on. A key that could not be the same twice, such as one with a `HashMap` in it, fails
    /// the request as `invalid_request`.
    pub fn custom<K: Serialize>(
        ttl: Duration,
        key: impl Fn(&Req) -> K + Send + Sync + 'static,
    ) -> Self
    where
        Res: Clone + Sync,
    {
        Self::custom_with(ttl, key, |response| Some(response.clone()), Res::clone)
    }

    /// As [`custom`](Self::custom), for a response that is not `Clone`, such as an enum with a stream
    /// variant.
    ///
    /// `save` takes from a response what to keep, or gives `None` for one that cannot be kept.
    /// `restore` makes a response of that again.
    pub fn custom_with<K: Serialize, Saved: Send + Sync + 'static>(
        ttl: Duration,
        key: impl Fn(&Req) -> K + Send + Sync + 'static,
        save: impl Fn(&Res) -> Option<Saved> + Send + Sync + 'static,
        restore: impl Fn(&Saved) -> Res + Send + Sync + 'static,
    ) -> Self {
        let codec = CustomCodec {
            key,
            save: Box::new(save),
            restore: Box::new(restore),
        };
        Self::with_codec(codec, ttl)
    }

    /// Keeps only the responses that `keep` approves of, among those that are no failure.
    pub fn store_if(self, keep: impl Fn(&Res) -> bool + Send + Sync + 'static) -> Self {
        let keep = move |response: &Tracked<Res>| keep(response);
        self.change(|settings| settings.store_response_if = Some(Arc::new(keep)))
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

    /// The namespace that it was given, or else the default one.
    #[doc(hidden)]
    pub fn current_namespace(&self) -> &Namespace {
        &self.0.namespace
    }

    /// Serves only the hits that meet `contract`, such as a `ValidateLayer`, and any
    /// that was given before it.
    pub fn contract(self, contract: Arc<dyn Contract<P>>) -> Self {
        self.change(|settings| settings.contracts.push(contract))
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

    fn with_codec(codec: impl Codec<P> + 'static, ttl: Duration) -> Self {
        Self(Arc::new(Settings {
            codec: Arc::new(codec),
            store: CacheStore::default(),
            namespace: Namespace::default(),
            contracts: Vec::new(),
            ttl,
            stale_if_error: Duration::ZERO,
            stream_wait: Duration::from_secs(3),
            normalise: Normalise::default(),
            ttl_for: None,
            bypass_if: None,
            store_answer_if: None,
            store_response_if: None,
            weigh: None,
        }))
    }

    fn change(mut self, edit: impl FnOnce(&mut Settings<P>)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for CacheLayer<P> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        lookup::run(&self.0, call, next).await
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.0.store.check_namespace(&self.0.namespace)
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
