//! Picks the hits to audit.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_AUDITS_AT_ONCE: usize = 64;

/// Picks hits at even intervals, and caps the audits under way.
pub(crate) struct Sampler {
    hits: AtomicU64,
    permits: Arc<Semaphore>,
}

impl Sampler {
    pub(crate) fn new() -> Self {
        Self {
            hits: AtomicU64::new(0),
            permits: Arc::new(Semaphore::new(MAX_AUDITS_AT_ONCE)),
        }
    }

    /// Counts a hit, and gives a permit if it is one of the `share` to audit and there is room.
    pub(crate) fn pick(&self, share: f64) -> Option<OwnedSemaphorePermit> {
        let earlier_hits = self.hits.fetch_add(1, Relaxed) as f64;
        let audits_due = |hits: f64| (hits * share).floor();
        if audits_due(earlier_hits + 1.0) <= audits_due(earlier_hits) {
            return None;
        }
        self.permits.clone().try_acquire_owned().ok()
    }
}
