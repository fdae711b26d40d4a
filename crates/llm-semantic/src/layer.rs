//! The layer and its settings.

use std::{fmt, sync::Arc, time::Duration};

use llm_cache::Namespace;
use llm_core::{ConfigError, Contract};
use llm_http::{Answer, Http, Request};
use tokio::sync::Semaphore;

use crate::{
    guard::Guard,
    model::{Embedder, Verifier},
    sampler::Sampler,
    sharing::SemanticStore,
    stats::{Counters, Event, Stats},
    store::Store,
};

const MAX_ANSWERS_BEING_EMBEDDED: usize = 64;

/// Answers a question from the stored answer to one that means the same.
///
/// Everything but the last user turn must match exactly: the rest of the request, its credentials and its
/// scope. Clones share their answers.
#[derive(Clone)]
pub struct SemanticLayer {
    pub(crate) shared: Arc<Shared>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) store: Arc<Store>,
}

llm_http::layer!(SemanticLayer => SemanticService);

/// What all clones of a layer have in common, whatever their settings.
pub(crate) struct Shared {
    pub(crate) embedder: Box<dyn Embedder>,
    pub(crate) embedder_guard: Guard,
    pub(crate) verifier: Box<dyn Verifier>,
    pub(crate) verifier_guard: Guard,
    pub(crate) sampler: Sampler,
    pub(crate) answer_permits: Semaphore,
    counters: Counters,
}

type Rule<In, Out> = Option<Arc<dyn Fn(&In) -> Out + Send + Sync>>;
type Observer = dyn Fn(&Hit<'_>) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) ttl: Duration,
    pub(crate) max_bytes: usize,
    pub(crate) min_similarity: f32,
    pub(crate) timeout: Duration,
    pub(crate) audit: f64,
    pub(crate) shadow: bool,
    pub(crate) namespace: Namespace,
    pub(crate) sharing: SemanticStore,
    pub(crate) contract: Option<Arc<dyn Contract<Http>>>,
    pub(crate) ttl_for: Rule<Request, Option<Duration>>,
    pub(crate) bypass_if: Rule<Request, bool>,
    pub(crate) store_if: Rule<Answer, bool>,
    pub(crate) on_hit: Option<Arc<Observer>>,
    /// The first setting that cannot work.
    pub(crate) error: Option<ConfigError>,
}

/// Two questions that the cache took for the same. See [`SemanticLayer::on_hit`].
#[non_exhaustive]
pub struct Hit<'a> {
    /// The question that was just asked.
    pub asked: &'a str,
    /// The question that the stored answer was written for.
    pub stored: &'a str,
    /// The cosine of their embeddings.
    pub similarity: f32,
}

impl SemanticLayer {
    /// Keeps answers for `ttl`, finds candidates with `embedder` and lets `verifier` decide.
    pub fn new(ttl: Duration, embedder: impl Embedder, verifier: impl Verifier) -> Self {
        let shared = Shared {
            embedder: Box::new(embedder),
            embedder_guard: Guard::new("embedder"),
            verifier: Box::new(verifier),
            verifier_guard: Guard::new("verifier"),
            sampler: Sampler::new(),
            answer_permits: Semaphore::new(MAX_ANSWERS_BEING_EMBEDDED),
            counters: Counters::default(),
        };
        let settings = Settings {
            ttl,
            max_bytes: 256 << 20,
            min_similarity: 0.5,
            timeout: Duration::from_secs(1),
            audit: 0.01,
            shadow: false,
            namespace: Namespace::default(),
            sharing: SemanticStore::default(),
            contract: None,
            ttl_for: None,
            bypass_if: None,
            store_if: None,
            on_hit: None,
            error: None,
        };
        Self {
            shared: Arc::new(shared),
            settings: Arc::new(settings),
            store: Arc::default(),
        }
    }

    /// The most memory that answers and their index may take; 256 MiB by default.
    pub fn max_bytes(self, bytes: usize) -> Self {
        self.require(bytes > 0, "max_bytes", "must be more than zero")
            .change(|settings| settings.max_bytes = bytes)
    }

    /// The cosine below which a stored question's answer is never served; 0.5 by default. Raising it makes hits
    /// rarer.
    pub fn min_similarity(self, cosine: f32) -> Self {
        self.require_share(cosine.into(), "min_similarity")
            .change(|settings| settings.min_similarity = cosine)
    }

    /// How long a lookup may take before it is a miss; 1 s by default. It never takes more than a quarter of
    /// the time to a request's deadline.
    pub fn timeout(self, limit: Duration) -> Self {
        self.require(!limit.is_zero(), "timeout", "must be more than zero")
            .change(|settings| settings.timeout = limit)
    }

    /// The share of hits, from 0 to 1, that also go to the provider in the background; 0.01 by default. An
    /// entry that disagrees with the fresh answer is evicted.
    pub fn audit(self, share: f64) -> Self {
        self.require_share(share, "audit")
            .change(|settings| settings.audit = share)
    }

    /// Serves nothing: counts what would have hit, and audits each such hit against the provider's answer.
    pub fn shadow(self, shadow: bool) -> Self {
        self.change(|settings| settings.shadow = shadow)
    }

    /// Names the policy that this cache serves, for invalidation and metrics.
    pub fn namespace(self, namespace: Namespace) -> Self {
        self.change(|settings| settings.namespace = namespace)
    }

    /// Keeps the policy's entries in a [`SemanticStore`], where the layer of a later configuration finds them.
    /// Call it after [`namespace`](Self::namespace), which names the policy.
    ///
    /// It also takes an exact cache's [`CacheStore`](llm_cache::CacheStore), to share its invalidations and its
    /// Redis, or just its [`Invalidator`](llm_cache::Invalidator).
    pub fn sharing(mut self, store: impl Into<SemanticStore>) -> Self {
        let store = store.into();
        self.store = store.join(self.settings.namespace.policy(), &self.store);
        self.change(|settings| settings.sharing = store)
    }

    /// Serves a stored answer only if it meets `contract` as an answer to the new request.
    pub fn contract(self, contract: Arc<dyn Contract<Http>>) -> Self {
        self.change(|settings| settings.contract = Some(contract))
    }

    /// Gives a request a TTL of its own. `None` leaves the layer's, and zero bypasses the cache.
    pub fn ttl_for(
        self,
        ttl: impl Fn(&Request) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.change(|settings| settings.ttl_for = Some(Arc::new(ttl)))
    }

    /// Neither serves nor keeps an answer for the requests that `bypass` picks.
    pub fn bypass_if(self, bypass: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.change(|settings| settings.bypass_if = Some(Arc::new(bypass)))
    }

    /// Keeps only the answers that `keep` approves of, among those that are fit to keep at all.
    pub fn store_if(self, keep: impl Fn(&Answer) -> bool + Send + Sync + 'static) -> Self {
        self.change(|settings| settings.store_if = Some(Arc::new(keep)))
    }

    /// Calls `observer` with each hit and shadow hit. It is the only way that questions leave the cache.
    pub fn on_hit(self, observer: impl Fn(&Hit<'_>) + Send + Sync + 'static) -> Self {
        self.change(|settings| settings.on_hit = Some(Arc::new(observer)))
    }

    /// The counts so far, with the safe hit ratio.
    pub fn stats(&self) -> Stats {
        let (entries, bytes) = self.store.size();
        Stats {
            entries,
            bytes,
            ..self.shared.counters.stats()
        }
    }

    pub(crate) fn count(&self, event: Event) {
        self.shared
            .counters
            .count(self.settings.namespace.policy(), event);
    }

    fn require_share(self, share: f64, key: &str) -> Self {
        self.require((0.0..=1.0).contains(&share), key, "must be from 0 to 1")
    }

    fn require(self, is_valid: bool, key: &str, rule: &str) -> Self {
        if is_valid {
            return self;
        }
        self.change(|settings| {
            settings.error.get_or_insert(ConfigError::new(key, rule));
        })
    }

    fn change(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(Arc::make_mut(&mut self.settings));
        self
    }
}

impl fmt::Debug for SemanticLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { ttl, shadow, .. } = &*self.settings;
        f.debug_struct("SemanticLayer")
            .field("ttl", ttl)
            .field("shadow", shadow)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Hit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hit")
            .field("similarity", &self.similarity)
            .finish_non_exhaustive()
    }
}
