//! Stores the answer to a miss, and hands it to the requests that wait for it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    entry::{Entry, Freshness, Key, Stored},
    flight::{FlightOutcome, Leader},
    reuse::Stamp,
    shares::TenantId,
    store::{Memory, WriteBack},
};

/// Held by the request that calls the provider. Dropping it lets a waiting request take over.
pub(crate) struct Fill {
    pub(crate) memory: Arc<Memory>,
    pub(crate) key: Key,
    pub(crate) tenant: TenantId,
    /// Taken before the call, so that an invalidation during the call voids the answer.
    pub(crate) stamp: Stamp,
    /// `None` for a request that makes a call of its own, for which nobody waits.
    pub(crate) leader: Option<Leader>,
    pub(crate) write_back: Option<WriteBack>,
    pub(crate) ttl: Duration,
    pub(crate) stale_if_error: Duration,
    /// The route that wrote the answer.
    pub(crate) route: Option<String>,
}

impl Fill {
    pub(crate) fn begin_stream(&self) {
        if let Some(leader) = &self.leader {
            leader.begin_stream();
        }
    }

    /// Ends the flight without storing anything new.
    pub(crate) fn finish(self, outcome: FlightOutcome) {
        if let Some(leader) = self.leader {
            leader.finish(outcome);
        }
    }

    pub(crate) fn store(mut self, stored: Stored) {
        let entry = Arc::new(Entry {
            stored,
            stamp: self.stamp.clone(),
            route: self.route.take(),
            freshness: Freshness {
                arrived: Instant::now(),
                age_on_arrival: Duration::ZERO,
                fresh: self.ttl,
                stale: self.stale_if_error,
            },
            passed: OnceLock::new(),
        });
        self.memory.insert(self.key.request, &entry, self.tenant);
        if let Some(write_back) = self.write_back.take()
            && entry.weight() <= self.memory.max_entry_weight
        {
            write_back(&entry);
        }
        self.finish(FlightOutcome::Answered(entry));
    }
}
