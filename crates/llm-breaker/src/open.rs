//! Which calls an open circuit lets through.

use std::time::Duration;

use llm_core::{Position, saturating_add};
use tokio::time::Instant;

use crate::{
    activity::Activity,
    blame::{Blame, Source},
    settings::Settings,
};

/// A failure that takes longer than this keeps its probe from telling anything soon.
pub(crate) const QUICK_FAILURE: Duration = Duration::from_millis(500);
/// A route whose answers take longer than this cannot show soon that it is back.
const QUICK_ANSWER: Duration = Duration::from_secs(1);
/// A longer cooldown than this on a last route was set by someone who wants the route left alone.
const SHORT_COOLDOWN: Duration = Duration::from_secs(2);
/// How long after it opens a last route's circuit still lets retries through.
const RETRY_GRACE: Duration = Duration::from_secs(2);
/// Others follow a call once it has run this many times as long as the last failure took.
const FOLLOW_FACTOR: u32 = 3;
const FOLLOW_AT_LEAST: Duration = Duration::from_millis(50);

/// What a circuit knows of a call that asks to go through.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) source: Source,
    pub(crate) position: Position,
    /// Whether a chain chose the route.
    pub(crate) is_in_chain: bool,
    /// Whether this request has called the route before.
    pub(crate) is_retry: bool,
    /// Whether the caller's SDK has sent this request before.
    pub(crate) is_resent: bool,
    /// Whether the call carries the caller's credential rather than the route's.
    pub(crate) brings_credential: bool,
}

impl Caller {
    pub(crate) fn others_remain(&self) -> bool {
        self.position == Position::Ahead
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The circuit was closed.
    Regular,
    /// It tests the open circuit.
    Probe,
    /// It goes through the open circuit beside the probes.
    Exempt,
}

/// Why a call may not go through now.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Forced,
    Paused {
        until: Instant,
        /// The provider asked for more than the longest pause, so nobody should queue for its end.
        is_cut_short: bool,
    },
    /// The cooldown is not over.
    Resting {
        until: Instant,
    },
    /// The probes' places are taken.
    Probing {
        /// When a place is freed or the probe may be followed, unless it ends first.
        until: Instant,
        /// Whether the probe is likely to tell something before then.
        tells_soon: bool,
    },
}

#[derive(Debug)]
pub(crate) struct Open {
    pub(crate) since: Instant,
    /// The id of the last call that began before the outage.
    last_call_before: u64,
    pub(crate) blame: Blame,
    pub(crate) is_forced: bool,
    /// When the cooldown began; `None` once a probe is due at any time.
    pub(crate) failed_at: Option<Instant>,
    /// How long the last failure took, or `None` if the route did not reply at all.
    pub(crate) fails_in: Option<Duration>,
    pub(crate) successes: u32,
    /// When the newest probe began.
    pub(crate) probed_at: Instant,
    /// When each running probe began, oldest first.
    probes: Vec<Instant>,
}

impl Open {
    pub(crate) fn new(
        now: Instant,
        last_call_before: u64,
        blame: Blame,
        fails_in: Option<Duration>,
    ) -> Self {
        Self {
            since: now,
            last_call_before,
            blame,
            is_forced: false,
            failed_at: Some(now),
            fails_in,
            successes: 0,
            probed_at: now,
            probes: Vec::new(),
        }
    }

    pub(crate) fn admit(
        &mut self,
        caller: &Caller,
        activity: &Activity,
        settings: &Settings,
        now: Instant,
    ) -> Result<Role, Refusal> {
        let repeats_a_failure = caller.is_retry && self.blame.includes(caller.source);
        if !repeats_a_failure
            && !self
                .blame
                .covers(caller.source, settings.failures_to_refuse())
        {
            return Ok(Role::Exempt);
        }
        let cooldown = settings.cooldown(caller.position);
        let follow_at = self.follow_at(activity);
        let Err(refusal) = self.check_probe_is_due(cooldown, settings.probes, follow_at, now)
        else {
            self.probed_at = now;
            self.probes.push(now);
            return Ok(Role::Probe);
        };
        if caller.others_remain() {
            return Err(refusal);
        }

        // From here on a refusal loses the request, so any sign that the route is back is enough.
        let probe_succeeded = self.successes > 0 && self.failed_at.is_none();
        if probe_succeeded || follow_at.is_some_and(|at| at <= now) {
            return Ok(Role::Exempt);
        }
        if cooldown > SHORT_COOLDOWN {
            return Err(refusal);
        }
        // The retries that were under way when the circuit opened find out at once if the route is only flaky.
        // Where failures are slow, retries span more of an outage than waiting for probes would.
        let is_worth_retrying = now < self.since + RETRY_GRACE || !self.fails_quickly();
        if caller.is_retry && is_worth_retrying && !settings.waits_for_recovery {
            return Ok(Role::Exempt);
        }
        // Where both failures and answers are slow, waiting for a probe would prolong the outage by a whole answer.
        // Of a route that has never answered, a chain assumes so, and a breaker used alone does not.
        let answers_slowly = activity
            .usual_latency()
            .map_or(caller.is_in_chain, |it| it > QUICK_ANSWER);
        if answers_slowly && !self.fails_quickly() {
            return Ok(Role::Exempt);
        }
        Err(refusal)
    }

    fn check_probe_is_due(
        &self,
        cooldown: Duration,
        places: u32,
        follow_at: Option<Instant>,
        now: Instant,
    ) -> Result<(), Refusal> {
        if let Some(until) = self.next_probe(cooldown).filter(|until| *until > now) {
            return Err(Refusal::Resting { until });
        }
        // A probe holds its place for one cooldown, so that one which hangs cannot keep the circuit open.
        let Some(holder) = self.probes.iter().rev().nth(places as usize - 1) else {
            return Ok(());
        };
        let freed_at = saturating_add(*holder, cooldown);
        if freed_at <= now {
            return Ok(());
        }
        let follow_at = follow_at.filter(|at| *at > now);
        Err(Refusal::Probing {
            until: follow_at.map_or(freed_at, |at| at.min(freed_at)),
            tells_soon: self.fails_quickly(),
        })
    }

    pub(crate) fn next_probe(&self, cooldown: Duration) -> Option<Instant> {
        Some(saturating_add(self.failed_at?, cooldown))
    }

    /// When a call made during the outage will have outlived the failures, which is a sign that it is being answered.
    fn follow_at(&self, activity: &Activity) -> Option<Instant> {
        let wait = self.fails_in?.saturating_mul(FOLLOW_FACTOR);
        let started = activity.oldest_waiting_after(self.last_call_before)?;
        Some(saturating_add(started, wait.max(FOLLOW_AT_LEAST)))
    }

    fn fails_quickly(&self) -> bool {
        self.fails_in.is_some_and(|it| it <= QUICK_FAILURE)
    }

    pub(crate) fn end_probe(&mut self, started: Instant) {
        if let Some(index) = self.probes.iter().position(|it| *it == started) {
            self.probes.remove(index);
        }
    }
}
