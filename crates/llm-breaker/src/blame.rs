//! Whom an open circuit refuses.
//!
//! A route can fail for one tenant's prompts or on one endpoint, and work for everything else. So a circuit
//! refuses a call only if the failures that it has seen say something about that call.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Past this many, the oldest source is forgotten.
const MAX_SOURCES: usize = 128;

/// Where a call came from, as hashes of its tenant and its endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(pub [u64; 2]);

impl Source {
    pub(crate) fn new(tenant: Option<&str>, endpoint: &str) -> Self {
        Self([hash(tenant), hash(endpoint)])
    }

    fn has_endpoint_of(self, other: Self) -> bool {
        self.0[1] == other.0[1]
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The failed requests behind an open circuit, counted by source.
#[derive(Debug, Default)]
pub(crate) struct Blame {
    counts: Vec<(Source, u32)>,
    is_everyones: bool,
}

impl Blame {
    /// For a circuit that was opened by an operator or by the provider's own word.
    pub(crate) fn extend_to_everyone(&mut self) {
        self.is_everyones = true;
    }

    pub(crate) fn add(&mut self, source: Source, failures: u32) {
        if let Some((_, count)) = self.counts.iter_mut().find(|(it, _)| *it == source) {
            *count = count.saturating_add(failures);
            return;
        }
        if self.counts.len() == MAX_SOURCES {
            self.counts.remove(0);
        }
        self.counts.push((source, failures));
    }

    /// Whether a call from `source` has failed.
    pub(crate) fn includes(&self, source: Source) -> bool {
        self.is_everyones || self.counts.iter().any(|(it, _)| *it == source)
    }

    /// Whether `needed` failures speak against a new request from `source`. Its own all do, each other tenant's
    /// count as one, and those on other endpoints do not count.
    pub(crate) fn covers(&self, source: Source, needed: u32) -> bool {
        let relevant = self
            .counts
            .iter()
            .filter(|(it, _)| it.has_endpoint_of(source));
        let weights = relevant.map(|&(it, count)| if it == source { count } else { count.min(1) });
        self.is_everyones || weights.fold(0, u32::saturating_add) >= needed
    }

    pub(crate) fn covers_anyone(&self, needed: u32) -> bool {
        self.is_everyones || self.counts.iter().any(|&(it, _)| self.covers(it, needed))
    }
}
