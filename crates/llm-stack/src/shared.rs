use llm_breaker::Circuits;
use llm_cache::{CacheStore, Invalidator};
use llm_limit::Counters;

use crate::affinity::Holders;

/// What several stacks have in common: circuits, counts of limits and spend, cached answers, compiled
/// schemas, and which route holds each stored thing.
///
/// Clones are the same state. A stack built anew with other settings carries on from the old one's.
#[derive(Clone, Debug)]
pub struct Shared {
    circuits: Circuits,
    counters: Counters,
    cache: CacheStore,
    #[cfg(feature = "semantic")]
    pub(crate) semantic: llm_semantic::SemanticStore,
    pub(crate) holders: Holders,
    #[cfg(feature = "validate")]
    pub(crate) schemas: llm_validate::SchemaStore,
}

impl Default for Shared {
    fn default() -> Self {
        let cache = CacheStore::default();
        Self {
            circuits: Circuits::default(),
            counters: Counters::default(),
            #[cfg(feature = "semantic")]
            semantic: (&cache).into(),
            cache,
            holders: Holders::default(),
            #[cfg(feature = "validate")]
            schemas: llm_validate::SchemaStore::default(),
        }
    }
}

impl Shared {
    /// All in memory, with 64 MiB for the cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts limits and spend in `counters`, such as ones that keep spend in a file.
    pub fn with_counters(self, counters: Counters) -> Self {
        Self { counters, ..self }
    }

    /// Keeps cached answers in `cache`.
    pub fn with_cache(self, cache: CacheStore) -> Self {
        Self {
            #[cfg(feature = "semantic")]
            semantic: (&cache).into(),
            cache,
            ..self
        }
    }

    /// Shares all of it with the other instances on `redis`. Call it last: it builds on the counters and cache given
    /// so far. Answers are encrypted under `secret`, which has 32 characters or more and is the same everywhere.
    #[cfg(feature = "redis")]
    pub fn with_redis(
        self,
        redis: &llm_redis::Redis,
        secret: &str,
    ) -> Result<Self, llm_core::ConfigError> {
        let cache = self.cache.clone().shared(redis.clone(), secret)?;
        redis.share_circuits(&self.circuits);
        let counters = self
            .counters
            .clone()
            .share_limits(redis.clone())
            .share_budgets(redis.clone());
        Ok(self.with_cache(cache).with_counters(counters))
    }

    /// Every route's circuit, to read, watch or steer.
    pub fn circuits(&self) -> &Circuits {
        &self.circuits
    }

    /// The counts of limits and spend.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// The cached answers.
    pub fn cache(&self) -> &CacheStore {
        &self.cache
    }

    /// Invalidates cached answers by tenant, policy or label.
    pub fn invalidator(&self) -> Invalidator {
        self.cache.invalidator()
    }
}
