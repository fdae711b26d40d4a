//! A closed circuit's latest results, and whether they show an outage.

use std::collections::VecDeque;

use crate::{
    blame::{Blame, Source},
    settings::Settings,
};

pub(crate) const CAPACITY: u32 = u128::BITS;

/// Fewer results than this say nothing about a route's usual share of failures.
const ENOUGH: u32 = 20;

/// The set number of failures in a row opens the circuit on a route that usually fails this often, or less.
const USUAL_SHARE: f64 = 1.0 / 16.0;

/// Opening a last route by mistake loses requests, so there a streak must be this many times less likely.
const LAST_ROUTE_CAUTION: f64 = 1000.0;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// One bit for each result, with the newest lowest. A 1 is a failure.
    bits: u128,
    len: u32,
    streak: u32,
    /// For each of those failures, newest first: its source, and whether it was a new request's.
    failures: VecDeque<(Source, bool)>,
}

impl History {
    pub(crate) fn push_success(&mut self) {
        self.streak = 0;
        self.push(false);
    }

    pub(crate) fn push_failure(&mut self, source: Source, is_new_request: bool) {
        self.streak = self.streak.saturating_add(1);
        self.failures.push_front((source, is_new_request));
        self.push(true);
    }

    fn push(&mut self, failed: bool) {
        self.bits = self.bits << 1 | u128::from(failed);
        self.len = (self.len + 1).min(CAPACITY);
        self.failures.truncate(self.bits.count_ones() as usize);
    }

    /// The share of failures among the latest `count` results, taking any that are missing as successes.
    pub(crate) fn recent_share(&self, count: u32) -> f64 {
        f64::from(self.recent_failures(count)) / f64::from(count)
    }

    fn recent_failures(&self, count: u32) -> u32 {
        (self.bits << (CAPACITY - count)).count_ones()
    }

    /// If the route looks down, the failures that show it. `running` calls have no result yet.
    pub(crate) fn outage(
        &self,
        settings: &Settings,
        running: usize,
        others_remain: bool,
    ) -> Option<Blame> {
        if self.streak >= settings.failures
            && !self.streak_is_chance(settings, running, others_remain)
        {
            return Some(self.blame_latest(self.streak));
        }
        // The rate does not apply to a last route, since one that answers at all is better than none.
        if others_remain && self.recent_share(settings.window) >= settings.failure_rate {
            return Some(self.blame_latest(self.recent_failures(settings.window)));
        }
        None
    }

    fn streak_is_chance(&self, settings: &Settings, running: usize, others_remain: bool) -> bool {
        if self.streak >= CAPACITY {
            return false;
        }
        let before = self.len - self.streak;
        if before < ENOUGH {
            // Failures come back faster than answers, so a busy route's first results are mostly failures.
            return self.streak as usize <= running;
        }
        let usual = f64::from((self.bits >> self.streak).count_ones()) / f64::from(before);
        let caution = if others_remain {
            1.0
        } else {
            LAST_ROUTE_CAUTION
        };
        usual.powf(self.streak.into()) * caution > USUAL_SHARE.powf(settings.failures.into())
    }

    fn blame_latest(&self, count: u32) -> Blame {
        let mut blame = Blame::default();
        for &(source, is_new_request) in self.failures.iter().take(count as usize) {
            blame.add(source, is_new_request.into());
        }
        blame
    }
}
