//! When a call that is still running gets a second one beside it, and what pays for that.

use std::time::Duration;

use llm_core::{RetryBudget, saturating_add};
use tokio::time::Instant;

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

/// When something should be done about the newest call, which has not ended.
pub(crate) enum Due {
    Now(Action),
    /// Not yet. Look again at this moment.
    Later(Instant),
    Never,
}

pub(crate) enum Action {
    /// Start a second call beside it.
    Overlap(Reason),
    /// Stop waiting, and give the caller the best failure in hand.
    HandOver,
}

impl Due {
    /// The sooner of the two. `other` is not asked if this one is due now, since asking may spend a budget.
    pub(crate) fn or_sooner(self, other: impl FnOnce() -> Self) -> Self {
        if let Self::Now(_) = self {
            return self;
        }
        match (self, other()) {
            (Self::Later(this), Self::Later(other)) => Self::Later(this.min(other)),
            (this, Self::Never) => this,
            (_, other) => other,
        }
    }
}

/// A running call, and the route that would get a second one beside it.
pub(crate) struct Pair<'a> {
    pub(crate) slow: &'a Latency,
    pub(crate) second: &'a Latency,
    pub(crate) limit: TimeLimit,
    started: Instant,
}

impl<'a> Pair<'a> {
    pub(crate) fn new(
        slow: &'a Latency,
        second: &'a Latency,
        started: Instant,
        ends_at: Option<Instant>,
    ) -> Self {
        let end = ends_at.map_or(Duration::MAX, |end| end - started);
        let second_is_quick = second.answer_time(99).is_some_and(|it| it <= end / 8);
        let last_chance = if second_is_quick {
            end / 4 * 3
        } else {
            end / 2
        };
        Self {
            slow,
            second,
            limit: TimeLimit { end, last_chance },
            started,
        }
    }

    /// Whether the running call is `after` old, and a second one still has a fair chance to finish in time.
    pub(crate) fn is_due(&self, after: Duration) -> bool {
        let age = self.started.elapsed();
        let needed = self.second.answer_time(25).unwrap_or(self.limit.end / 8);
        after <= age && age.saturating_add(needed) <= self.limit.end
    }

    /// When to look at the running call again: once it is `after` old, and now and then besides, since what other
    /// calls show can make it late at any time.
    pub(crate) fn next_look(&self, after: Duration) -> Instant {
        let now = Instant::now();
        let usual = self.slow.answer_time(50).unwrap_or_default();
        let interval = (usual / 8).max(Duration::from_secs(1));
        let interval = interval
            .min(self.limit.end / 32)
            .max(Duration::from_millis(10));
        let due = saturating_add(self.started, after);
        if due > now {
            return due.min(now + interval);
        }
        now + interval
    }
}
