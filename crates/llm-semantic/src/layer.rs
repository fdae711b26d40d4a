use std::{fmt, sync::Arc, time::Duration};

use llm_cache::reuse::{Invalidator, Namespace};
use llm_core::Contract;
use llm_http::{Answer, Http, Request};

use crate::{
    Embedder, Stats, Verifier,
    audit::Sampler,
    guard::Guard,
    stats::{Event, Tally},
    store::Store,
};

/// Answers a question from the stored answer to one that means the same.
///
/// Everything but the last user turn must match exactly: the rest of the request, its credentials and its
/// scope. Clones share their answers.
#[derive(Clone)]
pub struct SemanticLayer {
    pub(crate) shared: Arc<Shared>,
    pub(crate) settings: Arc<Settings>,
}

llm_http::layer!(SemanticLayer => Semantic);

pub(crate) struct Shared {
    pub(crate) embedder: Box<dyn Embedder>,
    pub(crate) embedder_guard: Guard,
    pub(crate) verifier: Box<dyn Verifier>,
    pub(crate) verifier_guard: Guard,
    pub(crate) store: Arc<Store>,
    pub(crate) sampler: Sampler,
    tally: Tally,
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
    pub(crate) invalidator: Invalidator,
    pub(crate) contract: Option<Arc<dyn Contract<Http>>>,
    pub(crate) ttl_for: Rule<Request, Option<Duration>>,
    pub(crate) bypass_if: Rule<Request, bool>,
    pub(crate) store_if: Rule<Answer, bool>,
    pub(crate) on_hit: Option<Arc<Observer>>,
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
            store: Arc::default(),
            sampler: Sampler::new(),
            tally: Tally::default(),
        };
        let settings = Settings {
            ttl,
            max_bytes: 256 << 20,
            min_similarity: 0.5,
            timeout: Duration::from_secs(1),
            audit: 0.01,
            shadow: false,
            namespace: Namespace::default(),
            invalidator: Invalidator::new(),
            contract: None,
            ttl_for: None,
            bypass_if: None,
            store_if: None,
            on_hit: None,
        };
        Self {
            shared: Arc::new(shared),
            settings: Arc::new(settings),
        }
    }

    /// The most memory that answers and their index may take; 256 MiB by default.
    pub fn max_bytes(self, bytes: usize) -> Self {
        self.change(|settings| settings.max_bytes = bytes)
    }

    /// The cosine below which a stored question is not worth verifying; 0.5 by default. Raising it makes
    /// misses quicker and hits rarer.
    pub fn min_similarity(self, cosine: f32) -> Self {
        self.change(|settings| settings.min_similarity = cosine)
    }

    /// How long a lookup may take before it is a miss; 1 s by default. It never takes more than a quarter of
    /// the time to a request's deadline.
    pub fn timeout(self, limit: Duration) -> Self {
        self.change(|settings| settings.timeout = limit)
    }

    /// The share of hits, from 0 to 1, that also go to the provider in the background; 0.01 by default. An
    /// entry that disagrees with the fresh answer is evicted.
    pub fn audit(self, share: f64) -> Self {
        self.change(|settings| settings.audit = share)
    }

    /// Serves nothing: counts what would have hit, and audits each such hit against the provider's answer.
    pub fn shadow(self, shadow: bool) -> Self {
        self.change(|settings| settings.shadow = shadow)
    }

    /// Names the policy that this cache serves, for invalidation and metrics.
    pub fn namespace(self, namespace: Namespace) -> Self {
        self.change(|settings| settings.namespace = namespace)
    }

    /// Has `invalidator` reach this cache. Give it the exact cache's, and one call reaches both.
    pub fn sharing(self, invalidator: &Invalidator) -> Self {
        invalidator.add_follower(Arc::<Store>::downgrade(&self.shared.store));
        self.change(|settings| settings.invalidator = invalidator.clone())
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
        let (entries, bytes) = self.shared.store.size();
        Stats {
            entries,
            bytes,
            ..self.shared.tally.stats()
        }
    }

    pub(crate) fn count(&self, event: Event) {
        self.shared
            .tally
            .count(self.settings.namespace.policy(), event);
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
