//! One circuit's states and rules, with no locks and no clock of its own.

use std::time::Duration;

use llm_core::{Failure, Kind, Kinds, saturating_add};
use tokio::time::Instant;

use crate::{Event, Health, RouteStatus, State, record::Record, settings::Settings};

const COUNTED: Kinds = Kinds::TRANSIENT.with(&[Kind::QuotaExhausted, Kind::ModelUnavailable]);

#[derive(Debug, Default)]
pub(crate) struct Machine {
    /// Rises whenever the calls already admitted stop saying anything about the circuit.
    epoch: u64,
    record: Record,
    /// Calls admitted in this epoch that have not ended, apart from those admitted while spotless.
    pending: u32,
    open: Option<Open>,
    pause: Option<Pause>,
    time_open: Duration,
}

#[derive(Debug)]
struct Open {
    since: Instant,
    /// When it last failed; `None` once a probe is due at any time.
    failed_at: Option<Instant>,
    /// Whether that failure was a silence, in which case a probe that is still running is no good sign.
    hangs: bool,
    forced: bool,
    successes: u32,
    probed_at: Instant,
    /// How long the last probe took to fail.
    fails_in: Option<Duration>,
}

impl Open {
    fn trusted_at(&self) -> Option<Instant> {
        const LEAST: Duration = Duration::from_millis(50);
        let fails_in = self.fails_in.filter(|_| !self.hangs)?;
        Some(saturating_add(
            self.probed_at,
            fails_in.saturating_mul(3).max(LEAST),
        ))
    }
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    until: Instant,
    /// The provider asked for more than the longest pause, so nobody should queue for its end.
    cut_short: bool,
}

/// An admitted call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) epoch: u64,
    pub(crate) is_pending: bool,
    pub(crate) is_probe: bool,
}

#[derive(Debug)]
pub(crate) enum Admission {
    Go(Ticket),
    Paused {
        left: Duration,
        worth_waiting: bool,
    },
    /// The probes' places are taken.
    Probing {
        worth_waiting: bool,
        /// When the probe will have run long enough for others to follow it.
        trusted_at: Option<Instant>,
    },
    Open {
        next_probe: Option<Duration>,
    },
}

/// What a call's end says about its route.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    Success,
    Fault { hangs: bool },
    RateLimited(Option<Duration>),
    Nothing,
}

impl Signal {
    pub(crate) fn of(failure: &Failure) -> Self {
        match failure.kind() {
            _ if failure.is_answer() => Self::Success,
            Kind::RateLimited => Self::RateLimited(failure.wait()),
            kind if COUNTED.contains(kind) => Self::Fault {
                hangs: kind == Kind::Timeout,
            },
            _ => Self::Nothing,
        }
    }
}

impl Machine {
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Whether calls may go through, and succeed, without the machine hearing of them.
    pub(crate) fn is_spotless(&self) -> bool {
        self.open.is_none() && self.pause.is_none() && self.record.is_spotless()
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.forced)
    }

    /// Until when a request that has other routes will find this one open.
    pub(crate) fn open_until(&self, now: Instant, settings: &Settings) -> Option<Instant> {
        let open = self.open.as_ref()?;
        Some(saturating_add(
            if open.forced { now } else { open.failed_at? },
            settings.cooldown,
        ))
    }

    pub(crate) fn admit(
        &mut self,
        now: Instant,
        settings: &Settings,
        others_remain: bool,
    ) -> Admission {
        if self.is_forced() {
            return Admission::Open { next_probe: None };
        }
        self.pause.take_if(|pause| pause.until <= now);
        if let Some(pause) = self.pause {
            return Admission::Paused {
                left: pause.until - now,
                worth_waiting: !pause.cut_short,
            };
        }
        if let Some(open) = &mut self.open {
            let rest = settings.rest(others_remain);
            if let Some(due) = open
                .failed_at
                .map(|at| saturating_add(at, rest))
                .filter(|due| *due > now)
            {
                return Admission::Open {
                    next_probe: Some(due - now),
                };
            }
            let trusted_at = open
                .trusted_at()
                .filter(|_| settings.waits_for_recovery && !others_remain);
            if self.pending < settings.probes {
                open.probed_at = now;
            } else if now >= saturating_add(open.probed_at, settings.cooldown) {
                // Probes that have run for a whole cooldown give up their places, but still count if they end.
                (self.pending, open.probed_at) = (0, now);
            } else if trusted_at.is_none_or(|at| now < at) {
                return Admission::Probing {
                    worth_waiting: !open.hangs || open.successes > 0,
                    trusted_at,
                };
            }
        }
        self.pending = self.pending.saturating_add(1);
        Admission::Go(Ticket {
            epoch: self.epoch,
            is_pending: true,
            is_probe: self.open.is_some(),
        })
    }

    pub(crate) fn settle(
        &mut self,
        ticket: Ticket,
        signal: Signal,
        now: Instant,
        settings: &Settings,
        others_remain: bool,
    ) -> Option<Event> {
        let is_current = ticket.epoch == self.epoch;
        if is_current && ticket.is_pending {
            self.pending = self.pending.saturating_sub(1);
        }
        match (signal, &mut self.open) {
            (Signal::RateLimited(stated), _) => {
                let stated = stated.unwrap_or(settings.pause);
                let (length, cut_short) =
                    (stated.min(settings.max_pause), stated > settings.max_pause);
                if cut_short && self.open.is_none() {
                    self.trip(now, false).failed_at = None;
                }
                self.pause(saturating_add(now, length), cut_short)
                    .then_some(Event::Paused(length))
            }
            _ if !is_current => None,
            (Signal::Nothing, _) => None,
            (Signal::Success, Some(open)) => {
                (open.successes, open.failed_at) = (open.successes + 1, None);
                (open.successes >= settings.successes)
                    .then(|| self.close(now))
                    .map(|()| Event::Closed)
            }
            (Signal::Success, None) => {
                self.record.push(false);
                None
            }
            (Signal::Fault { hangs }, _) => {
                self.record.push(true);
                let is_down = ticket.is_probe
                    || self
                        .record
                        .shows_outage(settings, self.pending, others_remain);
                is_down
                    .then(|| self.trip(now, hangs))
                    .map(|_| Event::Opened)
            }
        }
    }

    /// Takes over what happened elsewhere, or what an operator asks for.
    pub(crate) fn apply(&mut self, event: Event, now: Instant) {
        match event {
            Event::Paused(length) => drop(self.pause(saturating_add(now, length), false)),
            Event::Opened | Event::Closed if self.is_forced() => {}
            Event::Opened => drop(self.trip(now, true)),
            Event::ForcedOpen => self.trip(now, true).forced = true,
            Event::Closed if self.open.is_none() => {}
            Event::Closed => self.close(now),
            Event::Reset => {
                self.close(now);
                self.pause = None;
            }
        }
    }

    fn pause(&mut self, until: Instant, cut_short: bool) -> bool {
        let is_longer = self.pause.is_none_or(|pause| pause.until < until);
        if is_longer {
            self.pause = Some(Pause { until, cut_short });
        }
        is_longer
    }

    fn trip(&mut self, now: Instant, hangs: bool) -> &mut Open {
        let since = self.open.as_ref().map_or(now, |open| open.since);
        let fails_in = self.open.as_ref().map(|open| now - open.probed_at);
        (self.epoch, self.pending) = (self.epoch + 1, 0);
        self.open.insert(Open {
            since,
            failed_at: Some(now),
            hangs,
            forced: false,
            successes: 0,
            probed_at: now,
            fails_in,
        })
    }

    fn close(&mut self, now: Instant) {
        self.time_open = self.time_open(now);
        (self.epoch, self.pending, self.record, self.open) =
            (self.epoch + 1, 0, Record::default(), None);
    }

    fn time_open(&self, now: Instant) -> Duration {
        self.time_open
            + self
                .open
                .as_ref()
                .map_or(Duration::ZERO, |open| now - open.since)
    }

    pub(crate) fn status(&self, now: Instant) -> RouteStatus {
        const RECENT: u32 = 20;
        let state = match &self.open {
            Some(open) if open.forced => State::ForcedOpen,
            Some(open) if open.failed_at.is_some() => State::Open,
            _ if self.pause.is_some_and(|pause| pause.until > now) => State::Paused,
            Some(_) => State::HalfOpen,
            None => State::Closed,
        };
        let failure_share = self.record.recent_share(RECENT);
        let health = match state {
            State::Open | State::ForcedOpen => Health::Unhealthy,
            State::Closed if failure_share < 0.1 => Health::Healthy,
            _ => Health::Degraded,
        };
        RouteStatus {
            route: String::new(),
            health,
            state,
            failure_share,
            time_open: self.time_open(now),
        }
    }
}
