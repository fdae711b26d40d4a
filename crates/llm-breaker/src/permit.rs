//! A call's way through a circuit: waiting for a place, and reporting back however it ends.

use std::{borrow::Cow, pin::pin, sync::Arc};

use llm_core::{Context, Failure, Kind, saturating_add};
use tokio::time::{Instant, timeout_at};

use crate::{
    circuit::Circuit,
    machine::{Admission, Machine, Signal, Ticket},
    settings::Settings,
};

/// Gets a ticket, waiting where that is the request's best chance.
pub(crate) async fn admit(
    circuit: &Circuit,
    settings: &Settings,
    cx: &Context,
) -> Result<Ticket, Failure> {
    let others_remain = cx.others_remain();
    let patience = match (others_remain, cx.retries()) {
        // A sixteenth stays for the call. A probe that the deadline cut off at once would prove nothing.
        (false, _) => settings.max_pause.min(cx.remaining() - cx.remaining() / 16),
        // A retry has chosen to stay, so it sits out a brief pause.
        (true, 1..) => settings.pause.min(cx.remaining() / 2),
        (true, 0) => std::time::Duration::ZERO,
    };
    let give_up_at = saturating_add(Instant::now(), patience);
    let put_off_if =
        |last_would_go_on: bool| (others_remain && last_would_go_on).then(|| cx.retries());
    loop {
        let moved = pin!(circuit.moved.notified());
        let admission = circuit.update(|machine, now| {
            let admission = machine.admit(now, settings, others_remain);
            tell_route(circuit, cx, machine, now, settings);
            (admission, None)
        });
        let patience = give_up_at.saturating_duration_since(Instant::now());
        match admission {
            Admission::Go(ticket) => return Ok(ticket),
            Admission::Paused {
                left,
                worth_waiting,
            } if worth_waiting && left <= patience => {
                // Spread out, or everyone who waited would hit the provider in one burst.
                let spread = (left / 4)
                    .min((patience - left) / 4)
                    .mul_f64(fastrand::f64());
                timeout_at(saturating_add(Instant::now(), left + spread), moved)
                    .await
                    .ok();
            }
            Admission::Paused {
                left,
                worth_waiting,
            } => {
                let failure =
                    Failure::new(Kind::Throttled, "the provider asked for a pause").with_wait(left);
                return Err(failure.with_put_off(put_off_if(worth_waiting)));
            }
            Admission::Probing {
                worth_waiting,
                trusted_at,
            } if worth_waiting && !others_remain && !patience.is_zero() => {
                timeout_at(
                    trusted_at.map_or(give_up_at, |at| at.min(give_up_at)),
                    moved,
                )
                .await
                .ok();
            }
            Admission::Open {
                next_probe: Some(left),
            } if settings.waits_for_recovery && !others_remain && left < patience => {
                timeout_at(saturating_add(Instant::now(), left), moved)
                    .await
                    .ok();
            }
            Admission::Probing { worth_waiting, .. } => {
                let failure = Failure::from(Kind::CircuitOpen).with_wait(settings.rest(false));
                return Err(failure.with_put_off(put_off_if(worth_waiting)));
            }
            Admission::Open {
                next_probe: Some(left),
            } => {
                // A request that its other routes fail may probe as soon as on a last route.
                let left = left.saturating_sub(
                    settings
                        .rest(others_remain)
                        .saturating_sub(settings.rest(false)),
                );
                let failure = Failure::from(Kind::CircuitOpen).with_wait(left);
                return Err(
                    failure.with_put_off(put_off_if(left.is_zero() || settings.waits_for_recovery))
                );
            }
            Admission::Open { next_probe: None } => {
                return Err(Failure::from(Kind::CircuitOpen).with_should_retry(false));
            }
        }
    }
}

/// Lets the chain see which of its routes are usable. One credential's trouble is not the route's.
fn tell_route(
    circuit: &Circuit,
    cx: &Context,
    machine: &Machine,
    now: Instant,
    settings: &Settings,
) {
    if let (Some(route), None) = (cx.route(), circuit.id.partition) {
        route.set_unusable_until(machine.open_until(now, settings));
    }
}

/// An admitted call. Dropped unsettled, it counts only if the call was dropped for being too slow.
pub(crate) struct Permit<'a> {
    circuit: Cow<'a, Arc<Circuit>>,
    settings: Cow<'a, Settings>,
    cx: Context,
    ticket: Option<Ticket>,
}

impl<'a> Permit<'a> {
    pub(crate) fn new(
        circuit: Cow<'a, Arc<Circuit>>,
        settings: Cow<'a, Settings>,
        cx: Context,
        ticket: Ticket,
    ) -> Self {
        if let Some(route) = cx.route().filter(|_| !ticket.is_pending) {
            route.set_unusable_until(None);
        }
        Self {
            circuit,
            settings,
            cx,
            ticket: Some(ticket),
        }
    }

    pub(crate) fn holds_others_back(&self) -> bool {
        self.ticket.is_some_and(|ticket| ticket.is_probe) && !self.cx.others_remain()
    }

    pub(crate) fn into_owned(mut self) -> Permit<'static> {
        Permit {
            circuit: Cow::Owned(Arc::clone(&self.circuit)),
            settings: Cow::Owned(*self.settings),
            cx: std::mem::take(&mut self.cx),
            ticket: self.ticket.take(),
        }
    }

    pub(crate) fn settle(mut self, signal: Signal) {
        self.report(signal);
    }

    fn report(&mut self, signal: Signal) {
        let Some(ticket) = self.ticket.take() else {
            return;
        };
        let is_no_news = matches!(signal, Signal::Success | Signal::Nothing) && !ticket.is_pending;
        if is_no_news && self.circuit.free_ticket().is_some() {
            return;
        }
        self.circuit.update(|machine, now| {
            let event =
                machine.settle(ticket, signal, now, &self.settings, self.cx.others_remain());
            tell_route(&self.circuit, &self.cx, machine, now, &self.settings);
            ((), event)
        });
        if ticket.is_probe {
            self.circuit.moved.notify_waiters();
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.report(if self.cx.route_was_too_slow() {
                Signal::Fault { hangs: true }
            } else {
                Signal::Nothing
            });
        }
    }
}
