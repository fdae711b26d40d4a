//! What to do after a failed attempt.

use std::time::Duration;

use llm_core::{Context, Failure, Kind, Kinds, RetryBudget};

use crate::backoff::Backoff;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub(crate) max_retries: u32,
    pub(crate) last_route_retries: Option<u32>,
    pub(crate) backoff: Backoff,
    pub(crate) max_wait: Duration,
    pub(crate) kinds: Kinds,
}

/// What one request has been through on this route, apart from the retries that its context counts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    /// Whether the caller's SDK marked the request as its own retry.
    pub(crate) is_resent: bool,
    /// How often an open circuit has refused it.
    pub(crate) refusals: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Decision {
    /// Call the route again after this delay.
    Retry(Duration),
    /// Ask the open circuit again after this delay. No call was made, so this is not a retry.
    AwaitProbe(Duration),
    /// Let the other routes go first. If they fail, this one can be retried after this delay.
    Defer(Duration),
    GiveUp,
}

impl Rules {
    pub(crate) fn decide(
        &self,
        failure: &Failure,
        cx: &Context,
        progress: Progress,
        budget: &RetryBudget,
    ) -> Decision {
        if failure.kind() == Kind::CircuitOpen {
            return self.decide_on_open_circuit(failure, cx, progress);
        }
        let may_pass = self.kinds.contains(failure.kind());
        if !failure.should_retry().unwrap_or(may_pass) {
            return Decision::GiveUp;
        }
        // The caller's SDK is doing the retrying, and ours would multiply it.
        if progress.is_resent {
            return Decision::GiveUp;
        }
        let may_retry_as_last = cx.retries() < self.retries_on_last_route();
        let may_retry_now = cx.retries() < self.max_retries;

        // A backoff leaves at least half of the time for the call itself.
        let half_of_time_left = cx.remaining() / 2;
        let delay = match failure.wait() {
            Some(stated) if stated > self.max_wait => return Decision::GiveUp,
            Some(stated) => stated,
            None => self
                .backoff
                .delay(cx.retries(), half_of_time_left, cx.others_remain()),
        };
        if delay >= cx.remaining() {
            return Decision::GiveUp;
        }

        if cx.others_remain() {
            let is_brief = delay <= self.backoff.max_delay.min(half_of_time_left);
            if may_retry_now && is_brief && !cx.circuit_is_open() && budget.spend() {
                return Decision::Retry(delay);
            }
            if may_retry_as_last {
                return Decision::Defer(delay);
            }
        } else if may_retry_as_last {
            return Decision::Retry(delay);
        }
        Decision::GiveUp
    }

    /// An SDK's retries would outlast the end of an outage by a second or two. On the last route, a request
    /// gets the same chance by waiting for as many probes as it has attempts.
    fn decide_on_open_circuit(
        &self,
        failure: &Failure,
        cx: &Context,
        progress: Progress,
    ) -> Decision {
        // A circuit that was forced open has no next probe.
        let Some(next_probe) = failure.wait() else {
            return Decision::GiveUp;
        };
        let retries = self.retries_on_last_route();
        if cx.others_remain() || retries == 0 || progress.refusals > retries {
            return Decision::GiveUp;
        }
        if next_probe > self.backoff.max_delay || next_probe >= cx.remaining() {
            return Decision::GiveUp;
        }
        Decision::AwaitProbe(next_probe)
    }

    fn retries_on_last_route(&self) -> u32 {
        self.last_route_retries.unwrap_or(self.max_retries)
    }
}
