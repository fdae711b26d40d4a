use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::store::Rate;

/// A pace with a larger burst. Its bucket alone would pass that burst on top of a minute's calls, so a
/// [`Window`] holds it to `calls` in any `span`.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) rate: Rate,
    pub(crate) calls: usize,
    pub(crate) span: Duration,
}

/// When each of the latest calls stops counting, the soonest first.
#[derive(Default)]
pub(crate) struct Window(VecDeque<Instant>);

impl Window {
    /// How long until there is room for a call with `ahead` before it.
    pub(crate) fn wait(&self, trial: Trial, ahead: u32, now: Instant) -> Duration {
        let must_leave = (self.0.len() + ahead as usize).checked_sub(trial.calls);
        let leaves_at = must_leave.and_then(|index| self.0.get(index).or(self.0.back()));
        leaves_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now))
    }

    pub(crate) fn take(&mut self, trial: Trial, now: Instant) {
        self.0.push_back(now + trial.span);
        self.0.drain(..self.0.len().saturating_sub(trial.calls));
    }

    pub(crate) fn refund(&mut self) {
        self.0.pop_back();
    }

    pub(crate) fn is_empty(&self, now: Instant) -> bool {
        self.0.back().is_none_or(|at| *at <= now)
    }
}
