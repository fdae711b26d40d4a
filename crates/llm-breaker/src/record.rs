use crate::settings::Settings;

pub(crate) const CAPACITY: u32 = u128::BITS;

/// Fewer results than this say nothing about a route's usual share of failures.
const ENOUGH: u32 = 20;

/// The set number of failures in a row opens the circuit on a route that usually fails this often, or less.
const USUAL_SHARE: f64 = 1.0 / 16.0;

/// Opening a last route by mistake loses requests, so there a streak must be this many times less likely.
const LAST_ROUTE_CAUTION: f64 = 1000.0;

/// A closed circuit's latest results, one bit each with the newest lowest; a 1 is a failure.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record {
    bits: u128,
    len: u32,
    streak: u32,
}

impl Record {
    pub(crate) fn push(&mut self, failed: bool) {
        self.bits = self.bits << 1 | u128::from(failed);
        self.len = (self.len + 1).min(CAPACITY);
        self.streak = if failed {
            self.streak.saturating_add(1)
        } else {
            0
        };
    }

    /// Whether one more success would tell nothing new.
    pub(crate) fn is_spotless(&self) -> bool {
        self.bits == 0 && self.len == CAPACITY
    }

    /// The share of failures among the latest `count` results, taking any that are missing as successes.
    pub(crate) fn recent_share(&self, count: u32) -> f64 {
        f64::from((self.bits << (CAPACITY - count)).count_ones()) / f64::from(count)
    }

    /// Whether the route is down, given the calls that are still `pending`.
    pub(crate) fn shows_outage(
        &self,
        settings: &Settings,
        pending: u32,
        others_remain: bool,
    ) -> bool {
        // A last route that answers at all is better than none.
        let nearly_all_fail =
            others_remain && self.recent_share(settings.window) >= settings.failure_rate;
        nearly_all_fail
            || (self.streak >= settings.failures
                && !self.streak_is_chance(settings, pending, others_remain))
    }

    fn streak_is_chance(&self, settings: &Settings, pending: u32, others_remain: bool) -> bool {
        let before = self.len.saturating_sub(self.streak);
        if before < ENOUGH {
            // Failures come back faster than answers, so a busy route's first results are mostly failures.
            return self.streak <= pending && self.streak < CAPACITY;
        }
        let usual = f64::from((self.bits >> self.streak).count_ones()) / f64::from(before);
        let caution = if others_remain {
            1.0
        } else {
            LAST_ROUTE_CAUTION
        };
        usual.powf(self.streak.into()) * caution > USUAL_SHARE.powf(settings.failures.into())
    }
}
