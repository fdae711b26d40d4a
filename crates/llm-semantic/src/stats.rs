//! Counts of what the cache has done.

use parking_lot::Mutex;

/// What a [`SemanticLayer`](crate::SemanticLayer) has done since it was made, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests answered from the cache.
    pub hits: u64,
    /// Requests that would have been, but for shadow mode.
    pub shadow_hits: u64,
    /// Requests for which nothing stored would do.
    pub misses: u64,
    /// Requests that missed because a model was slow, busy or broken.
    pub unavailable: u64,
    /// Requests that were never looked up, such as those with an image or in an uncovered language.
    pub bypassed: u64,
    /// Audited hits that said what the provider said.
    pub agreed: u64,
    /// Audited hits that did not. Their entries were evicted.
    pub disagreed: u64,
    /// Audits in which the provider or the verifier failed.
    pub inconclusive: u64,
    /// The answers held.
    pub entries: usize,
    /// About how much memory they and their index take.
    pub bytes: usize,
}

impl Stats {
    /// The share of all requests that hit, shadow hits included; `None` before the first request.
    pub fn hit_ratio(&self) -> Option<f64> {
        share(
            self.hits + self.shadow_hits,
            self.misses + self.unavailable + self.bypassed,
        )
    }

    /// The share of audited hits that were right; `None` before the first verdict.
    pub fn safe_hit_ratio(&self) -> Option<f64> {
        share(self.agreed, self.disagreed)
    }
}

fn share(part: u64, rest: u64) -> Option<f64> {
    (part + rest > 0).then(|| part as f64 / (part + rest) as f64)
}

#[derive(Clone, Copy)]
pub(crate) enum Event {
    Hit,
    ShadowHit,
    Miss,
    Unavailable,
    Bypassed,
    Agreed,
    Disagreed,
    Inconclusive,
}

/// Counts each event in [`Stats`] and as a metric.
#[derive(Default)]
pub(crate) struct Counters(Mutex<Stats>);

impl Counters {
    pub(crate) fn count(&self, policy: &str, event: Event) {
        const LOOKUPS: &str = "llm_semantic_lookups_total";
        const AUDITS: &str = "llm_semantic_audits_total";
        let mut stats = self.0.lock();
        let (count, metric, result) = match event {
            Event::Hit => (&mut stats.hits, LOOKUPS, "hit"),
            Event::ShadowHit => (&mut stats.shadow_hits, LOOKUPS, "shadow_hit"),
            Event::Miss => (&mut stats.misses, LOOKUPS, "miss"),
            Event::Unavailable => (&mut stats.unavailable, LOOKUPS, "unavailable"),
            Event::Bypassed => (&mut stats.bypassed, LOOKUPS, "bypassed"),
            Event::Agreed => (&mut stats.agreed, AUDITS, "agreed"),
            Event::Disagreed => (&mut stats.disagreed, AUDITS, "disagreed"),
            Event::Inconclusive => (&mut stats.inconclusive, AUDITS, "inconclusive"),
        };
        *count += 1;
        drop(stats);
        metrics::counter!(metric, "policy" => policy.to_owned(), "result" => result).increment(1);
    }

    pub(crate) fn stats(&self) -> Stats {
        *self.0.lock()
    }
}
