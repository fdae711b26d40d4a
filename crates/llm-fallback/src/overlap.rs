//! When a call that is still running gets a second one beside it, and what pays for that.

use std::time::Duration;

use llm_core::RetryBudget;

use crate::latency::{Latency, Lateness, TimeLimit};

/// Hedges that the hedge budget saves up.
const HEDGE_BURST: u32 = 20;

/// When to start the next route beside one that has not answered yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hedge {
    /// After a fixed delay.
    After(Duration),
    /// Once the call is slower than this percentage of the route's recent ones, such as 95.
    Percentile(u8),
    /// At the lowest percentile that the hedge budget can pay for, with a fifth to spare: 92 by default.
    Auto,
}

/// Why a second call starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The user's [`Hedge`] says so.
    Hedge,
    /// The route's record says so.
    Record(Lateness),
    /// A route that was left earlier would have answered by now.
    GoingBack,
}

/// A chain's budget for the hedges that the user asked for.
#[derive(Debug)]
pub(crate) struct HedgeBudget {
    share: f64,
    calls: RetryBudget,
}

impl HedgeBudget {
    pub(crate) fn new(share: f64) -> Self {
        Self {
            share,
            calls: RetryBudget::new(share, HEDGE_BURST),
        }
    }

    pub(crate) fn allows_overlap(&self) -> bool {
        self.share > 0.0
    }

    /// Counts a request.
    pub(crate) fn earn(&self) {
        self.calls.earn();
    }

    /// Takes one hedge, if there is one to take.
    pub(crate) fn spend(&self) -> bool {
        self.calls.spend()
    }

    /// The age at which a call on the route of `latency` is hedged.
    pub(crate) fn hedge_after(&self, hedge: Hedge, latency: &Latency) -> Option<Duration> {
        match hedge {
            Hedge::After(delay) => Some(delay),
            Hedge::Percentile(percent) => latency.percentile(percent),
            Hedge::Auto => {
                // Hedging before the median would make a second call the rule.
                let hedged_percent = (self.share * 80.0).round().min(50.0);
                latency.percentile(100 - hedged_percent as u8)
            }
        }
    }
}

/// The time limit of a call that has until `end`, with `next` as the route that would overlap it.
pub(crate) fn time_limit(end: Duration, next: &Latency) -> TimeLimit {
    let next_is_quick = next.answer_time(99).is_some_and(|slow| slow <= end / 8);
    let last_chance = if next_is_quick { end / 4 * 3 } else { end / 2 };
    TimeLimit { end, last_chance }
}

/// Whether a call on `next` that starts now has a fair chance to finish within `limit`.
pub(crate) fn is_in_time(age: Duration, limit: TimeLimit, next: &Latency) -> bool {
    let needed = next.answer_time(25).unwrap_or(limit.end / 8);
    age.saturating_add(needed) <= limit.end
}

/// How long until a running call is looked at again, since what other calls show can make it late at any time.
pub(crate) fn recheck_interval(limit: TimeLimit, latency: &Latency) -> Duration {
    let usual = latency.answer_time(50).unwrap_or_default();
    let interval = (usual / 8).max(Duration::from_secs(1));
    interval.min(limit.end / 32).max(Duration::from_millis(10))
}
