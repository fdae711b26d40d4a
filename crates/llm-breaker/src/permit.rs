//! A call's way through a circuit: waiting to be let through, and reporting back however it ends.

use std::{pin::pin, sync::Arc, time::Duration};

use llm_core::{Context, Failure, Kind, Kinds, Position, saturating_add};
use tokio::time::{Instant, timeout_at};

use crate::{
    circuit::Circuit,
    machine::{Machine, Signal, Ticket},
    open::{Caller, Refusal, Role},
    settings::Settings,
    status::Change,
};

/// The failures that are the route's own fault.
const FAULTS: Kinds = Kinds::TRANSIENT.with(&[Kind::QuotaExhausted, Kind::ModelUnavailable]);

/// How long a request on the last route waits for running probes, unless it waits for recovery.
const PROBE_WAIT: Duration = Duration::from_secs(2);

pub(crate) type Hook = dyn Fn(&Change) + Send + Sync;

/// What all the calls of one layer go by.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) settings: Settings,
    pub(crate) hook: Option<Arc<Hook>>,
}

/// An admitted call.
pub(crate) struct Permit {
    circuit: Arc<Circuit>,
    policy: Arc<Policy>,
    cx: Context,
    ticket: Ticket,
    /// What to report if the permit is dropped; `None` while the call waits for its answer.
    signal: Option<Signal>,
}

impl Permit {
    /// Gets a permit, and waits for one where that is the request's best chance.
    pub(crate) async fn acquire(
        circuit: Arc<Circuit>,
        policy: &Arc<Policy>,
        caller: Caller,
        cx: &Context,
    ) -> Result<Self, Failure> {
        let settings = &policy.settings;
        let arrived = Instant::now();
        let latest = saturating_add(arrived, patience(settings, &caller, cx));
        let ticket = loop {
            let moved = pin!(circuit.moved.notified());
            let admission = circuit.with(|machine, now| {
                let admission = machine.admit(caller, settings, now);
                tell_route(&circuit, machine, cx, now);
                admission
            });
            let refusal = match admission {
                Ok(ticket) => break ticket,
                Err(refusal) => refusal,
            };
            let Some(ask_again) = ask_again_at(refusal, settings, &caller, arrived, latest) else {
                return Err(refuse(refusal, settings, cx));
            };
            timeout_at(ask_again, moved).await.ok();
        };
        Ok(Self {
            circuit,
            policy: policy.clone(),
            cx: cx.clone(),
            ticket,
            signal: None,
        })
    }

    /// Notes that the answer, or a stream's first content, has come.
    pub(crate) fn record_answer(&mut self) {
        self.circuit
            .with(|machine, now| machine.record_answer(&self.ticket, now));
        self.signal = Some(Signal::Nothing);
    }

    /// Whether other requests are being lost for as long as this call has no result.
    pub(crate) fn holds_others_back(&self) -> bool {
        self.ticket.role != Role::Regular && !self.ticket.caller.others_remain()
    }

    pub(crate) fn succeed(mut self) {
        self.signal = Some(Signal::Success);
    }

    pub(crate) fn fail(mut self, failure: &Failure) {
        if failure.is_answer() {
            // A refusal or an empty answer still shows that the route is up.
            if self.signal.is_none() {
                self.record_answer();
            }
            return self.succeed();
        }
        let kind = failure.kind();
        let is_dead_key = kind == Kind::Auth
            && !self.ticket.caller.brings_credential
            && self
                .cx
                .route()
                .is_some_and(|route| route.is_expected_to_work());
        if is_dead_key {
            let route = &*self.circuit.id.route;
            tracing::error!(route, "the provider rejects this route's credential");
        }
        self.signal = Some(if kind == Kind::RateLimited {
            Signal::RateLimited(failure.wait())
        } else if is_dead_key || FAULTS.contains(kind) {
            let status = failure.status().as_u16();
            Signal::Fault { kind, status }
        } else {
            Signal::Nothing
        });
    }

    /// What it means that the call was dropped before its answer.
    fn dropped(&self) -> Signal {
        if self.cx.route_was_too_slow() {
            return Signal::TimedOut;
        }
        // Without a chain or a deadline in sight, this drop may be all that we see of a timeout outside, however short.
        let at_least = if self.cx.route().is_none() && self.cx.deadline().is_none() {
            Duration::ZERO
        } else if !self.circuit.with(|machine, _| machine.has_answered()) {
            Duration::from_secs(5)
        } else if self.ticket.role == Role::Probe {
            Duration::ZERO
        } else {
            Duration::from_secs(1)
        };
        Signal::Dropped { at_least }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let signal = self.signal.unwrap_or_else(|| self.dropped());
        let source = self.ticket.caller.source;
        let change = self.circuit.update(Some(source), |machine, now| {
            let event = machine.settle(&self.ticket, signal, &self.policy.settings, now);
            tell_route(&self.circuit, machine, &self.cx, now);
            event
        });
        if self.ticket.role != Role::Regular || change.is_some() {
            self.circuit.moved.notify_waiters();
        }
        if let (Some(change), Some(hook)) = (change, &self.policy.hook) {
            hook(&change);
        }
    }
}

/// The longest that a call may wait at the circuit.
fn patience(settings: &Settings, caller: &Caller, cx: &Context) -> Duration {
    let remaining = cx.remaining();
    if !caller.others_remain() {
        // A sixteenth stays for the call, since a probe that the deadline cut off at once would prove nothing.
        return settings.max_pause.min(remaining - remaining / 16);
    }
    if caller.is_retry {
        // A retry has chosen to stay, so it sits out a brief pause.
        return settings.pause.min(remaining / 2);
    }
    Duration::ZERO
}

/// When a refused call should ask again, or `None` if it should not wait.
fn ask_again_at(
    refusal: Refusal,
    settings: &Settings,
    caller: &Caller,
    arrived: Instant,
    latest: Instant,
) -> Option<Instant> {
    let is_last = !caller.others_remain();
    let until = match refusal {
        Refusal::Paused {
            until,
            is_cut_short: false,
        } if until <= latest => {
            // Spread out, or everyone who waited would hit the provider in one burst.
            let spread = (until - Instant::now()).min(latest - until) / 4;
            return Some(until + spread.mul_f64(fastrand::f64()));
        }
        Refusal::Resting { until } | Refusal::Probing { until, .. }
            if is_last && settings.waits_for_recovery =>
        {
            until
        }
        Refusal::Probing {
            until,
            tells_soon: true,
        } if is_last && until <= arrived + PROBE_WAIT => until,
        _ => return None,
    };
    (until < latest).then_some(until)
}

/// The failure for a refused call. Where a last route would have done better, the chain is told to come back.
fn refuse(refusal: Refusal, settings: &Settings, cx: &Context) -> Failure {
    let now = Instant::now();
    let wait = match refusal {
        Refusal::Forced => {
            let failure = Failure::new(Kind::CircuitOpen, "the route's circuit was forced open");
            return failure.with_should_retry(false);
        }
        Refusal::Paused {
            until,
            is_cut_short,
        } => {
            if !is_cut_short {
                cx.defer(until - now);
            }
            let failure = Failure::new(Kind::Throttled, "the provider asked for a pause");
            return failure.with_wait(until - now);
        }
        Refusal::Resting { until } | Refusal::Probing { until, .. } if cx.others_remain() => {
            // A request that its other routes fail may probe as soon as on a last route.
            let ahead = settings.cooldown(Position::Ahead);
            (until - now).saturating_sub(ahead.saturating_sub(settings.cooldown(Position::Last)))
        }
        Refusal::Resting { until } | Refusal::Probing { until, .. } => until - now,
    };
    cx.defer(wait);
    Failure::from(Kind::CircuitOpen).with_wait(wait)
}

/// Lets the chain see which of its routes are usable. One credential's or model's trouble is not the route's.
fn tell_route(circuit: &Circuit, machine: &Machine, cx: &Context, now: Instant) {
    let Some(route) = cx.route() else {
        return;
    };
    if machine.has_answered() {
        route.expect_to_work();
    }
    if circuit.id.partition.is_none() {
        route.set_unusable_until(machine.down_until(now));
    }
}
