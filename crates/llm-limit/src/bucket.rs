use std::time::Duration;

use tokio::time::Instant;

use crate::store::Rate;

/// A token bucket, kept as what has been taken and not yet refilled, so that its numbers can change.
#[derive(Default)]
pub(crate) struct Bucket {
    taken: f64,
    /// When `taken` was last brought up to date, and the rate since then.
    since: Option<(Instant, Rate)>,
}

impl Bucket {
    /// Refills up to `now`, and at `rate` from then on.
    pub(crate) fn refill(&mut self, now: Instant, rate: Option<Rate>) {
        if let Some((at, earlier)) = &mut self.since {
            self.taken = (self.taken - (now - *at).as_secs_f64() * earlier.per_second).max(0.0);
            *at = now;
        }
        self.since = rate.map(|rate| (now, rate)).or(self.since);
    }

    /// How long until it holds `amount`.
    pub(crate) fn wait_for(&self, amount: f64) -> Duration {
        let Some((_, rate)) = self.since else {
            return Duration::ZERO;
        };
        let missing = (self.taken + amount - rate.burst).max(0.0);
        Duration::try_from_secs_f64(missing / rate.per_second).unwrap_or(Duration::MAX)
    }

    /// Takes `amount`, going into debt if need be. A negative amount is a refund.
    pub(crate) fn take(&mut self, amount: f64) {
        // One absurd usage figure must not close a route for good.
        const MOST_SECONDS_OF_DEBT: f64 = 600.0;
        if let Some((_, rate)) = self.since {
            self.taken = (self.taken + amount)
                .clamp(0.0, rate.burst + rate.per_second * MOST_SECONDS_OF_DEBT);
        }
    }

    pub(crate) fn is_full(&mut self, now: Instant) -> bool {
        self.refill(now, None);
        self.taken == 0.0
    }
}
