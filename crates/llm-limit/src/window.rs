use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::store::Rate;

/// A rate with a larger burst than usual. A bucket alone would pass that burst on top of a minute's calls, so a
/// [`Window`] holds the route to `calls` in any `span`.
#[derive(Clone, Copy)]
pub(crate) struct InitialBurst {
    pub(crate) rate: Rate,
    pub(crate) calls: usize,
    pub(crate) span: Duration,
}

/// A sliding window: when each of the latest calls stops counting, the soonest first.
#[derive(Default)]
pub(crate) struct Window(VecDeque<Instant>);

impl Window {
    /// How long until there is room for a call with `ahead` before it.
    pub(crate) fn wait(&self, burst: InitialBurst, ahead: u32, now: Instant) -> Duration {
        let must_leave = (self.0.len() + ahead as usize).checked_sub(burst.calls);
        let leaves_at = must_leave.and_then(|index| self.0.get(index).or(self.0.back()));
        leaves_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now))
    }

    pub(crate) fn take(&mut self, burst: InitialBurst, now: Instant) {
        self.0.push_back(now + burst.span);
        self.0.drain(..self.0.len().saturating_sub(burst.calls));
    }

    pub(crate) fn refund(&mut self) {
        self.0.pop_back();
    }

    pub(crate) fn is_empty(&self, now: Instant) -> bool {
        self.0.back().is_none_or(|at| *at <= now)
    }
}
