//! One circuit's states and how calls' results move it between them. It has no lock and no clock of its own.

use std::time::Duration;

use llm_core::{Kind, Position, saturating_add};
use tokio::time::Instant;

use crate::{
    activity::Activity,
    blame::{Blame, Source},
    history::History,
    open::{Caller, Open, QUICK_FAILURE, Refusal, Role},
    settings::Settings,
    status::{Event, Health, RouteStatus, State},
};

/// How many results a route's health goes by.
const RECENT: u32 = 20;

#[derive(Debug, Default)]
pub(crate) struct Machine {
    /// Those of the layer that made the latest call, since layers that share a circuit may differ.
    settings: Settings,
    /// Where the route stood for the latest call, which decides the cooldown that its status shows.
    position: Position,
    /// Rises when the circuit opens or closes, since the calls admitted before say nothing about its new state.
    epoch: u64,
    history: History,
    activity: Activity,
    open: Option<Open>,
    pause: Option<Pause>,
    last_failure: Option<(Kind, Option<u16>)>,
    time_open: Duration,
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    until: Instant,
    is_cut_short: bool,
}

/// An admitted call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    id: u64,
    epoch: u64,
    started: Instant,
    pub(crate) caller: Caller,
    pub(crate) role: Role,
}

/// What a call's end says about its route.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    Success,
    Fault {
        kind: Kind,
        status: u16,
    },
    RateLimited(Option<Duration>),
    /// The layer that dropped the call said that it had taken too long.
    TimedOut,
    /// The call was dropped for a reason unknown. It is a silence if it had run for longer than the route's
    /// answers take, and than `at_least`.
    Dropped {
        at_least: Duration,
    },
    Nothing,
}

impl Machine {
    pub(crate) fn admit(
        &mut self,
        caller: Caller,
        settings: &Settings,
        now: Instant,
    ) -> Result<Ticket, Refusal> {
        self.settings = *settings;
        self.position = caller.position;
        if self.is_forced() {
            return Err(Refusal::Forced);
        }
        if let Some(pause) = self.pause.filter(|pause| pause.until > now) {
            return Err(Refusal::Paused {
                until: pause.until,
                is_cut_short: pause.is_cut_short,
            });
        }
        let role = match &mut self.open {
            Some(open) => open.admit(&caller, &self.activity, settings, now)?,
            None => Role::Regular,
        };
        Ok(Ticket {
            id: self.activity.begin(now),
            epoch: self.epoch,
            started: now,
            caller,
            role,
        })
    }

    /// Notes that a call has its answer, or its stream's first content.
    pub(crate) fn record_answer(&mut self, ticket: &Ticket, now: Instant) {
        self.activity.end(ticket.id);
        let latency = now - ticket.started;
        self.activity
            .record_answer(ticket.caller.source, latency, now);
    }

    pub(crate) fn settle(
        &mut self,
        ticket: &Ticket,
        signal: Signal,
        settings: &Settings,
        now: Instant,
    ) -> Option<Event> {
        self.settings = *settings;
        self.activity.end(ticket.id);
        let is_current = ticket.epoch == self.epoch;
        if let (Some(open), Role::Probe, true) = (&mut self.open, ticket.role, is_current) {
            open.end_probe(ticket.started);
        }
        let elapsed = now - ticket.started;
        let is_unanswered = !self.activity.has_answered_since(ticket.started);
        let usual = self.activity.usual_latency().unwrap_or_default();
        let (kind, status, fails_in) = match signal {
            Signal::Success => return self.succeed(ticket, is_current, now),
            Signal::RateLimited(stated) => return self.pause_for(stated, now),
            Signal::Fault { kind, status } => {
                let is_silence = kind == Kind::Timeout && elapsed > QUICK_FAILURE;
                (kind, Some(status), (!is_silence).then_some(elapsed))
            }
            // A slow call is no failure of a route that answers others meanwhile.
            Signal::TimedOut if is_unanswered => (Kind::Timeout, None, None),
            Signal::Dropped { at_least } if is_unanswered && elapsed > usual.max(at_least) => {
                (Kind::Timeout, None, None)
            }
            Signal::TimedOut | Signal::Dropped { .. } | Signal::Nothing => return None,
        };
        if !is_current {
            return None;
        }
        self.last_failure = Some((kind, status));
        self.fail(ticket, fails_in, now)
    }

    fn succeed(&mut self, ticket: &Ticket, is_current: bool, now: Instant) -> Option<Event> {
        let Some(open) = &mut self.open else {
            if is_current {
                self.history.push_success();
            }
            return None;
        };
        // A call from before the circuit opened only shows that what was taken for silence was slowness.
        if open.is_forced || (!is_current && open.fails_in.is_some()) {
            return None;
        }
        if ticket.role == Role::Probe && is_current {
            open.successes += 1;
            open.failed_at = None;
            if open.successes < self.settings.successes {
                return None;
            }
            self.history = History::default();
        } else {
            // The failures may have been chance or one source's, so they stay as part of what is usual here.
            self.history.push_success();
        }
        self.close(now);
        Some(Event::Closed)
    }

    fn fail(&mut self, ticket: &Ticket, fails_in: Option<Duration>, now: Instant) -> Option<Event> {
        let Ticket { caller, .. } = ticket;
        let needed = self.settings.failures_to_refuse();
        // One request can draw the same error any number of times from a route that works, so it counts once.
        let is_repeat = caller.is_retry || caller.is_resent;
        let is_new_request = !is_repeat || !self.activity.has_answered();

        let Some(open) = &mut self.open else {
            self.history.push_failure(caller.source, is_new_request);
            let running = self.activity.waiting();
            let blame = self
                .history
                .outage(&self.settings, running, caller.others_remain())?;
            let is_refused = blame.covers(caller.source, needed);
            self.epoch += 1;
            let last_call_before = ticket.id.saturating_sub(needed.into());
            self.open = Some(Open::new(now, last_call_before, blame, fails_in));
            return is_refused.then_some(Event::Opened);
        };
        let was_refused = open.blame.covers(caller.source, needed);
        open.blame.add(caller.source, is_new_request.into());
        // A call that began before the newest probe is old news, and those beside the probes must not put them off.
        let restarts_cooldown =
            ticket.role == Role::Probe || !was_refused || open.failed_at.is_none();
        if restarts_cooldown && ticket.started >= open.probed_at {
            open.failed_at = Some(now);
            open.fails_in = fails_in;
            if caller.others_remain() {
                open.successes = 0;
            }
        }
        let is_news = !was_refused || ticket.role == Role::Probe;
        (is_news && open.blame.covers(caller.source, needed)).then_some(Event::Opened)
    }

    fn pause_for(&mut self, stated: Option<Duration>, now: Instant) -> Option<Event> {
        let stated = stated.unwrap_or(self.settings.pause);
        let length = stated.min(self.settings.max_pause);
        let is_cut_short = length < stated;
        self.last_failure = Some((Kind::RateLimited, Some(429)));
        if is_cut_short && self.open.is_none() {
            // The provider asked for longer, so only a probe goes out when the pause ends.
            let open = self.reopen(now);
            open.blame.extend_to_everyone();
            open.failed_at = None;
            open.fails_in = Some(Duration::ZERO);
        }
        self.extend_pause(saturating_add(now, length), is_cut_short)
            .then_some(Event::Paused(length))
    }

    /// Returns whether the pause is now longer.
    fn extend_pause(&mut self, until: Instant, is_cut_short: bool) -> bool {
        let is_longer = self.pause.is_none_or(|pause| pause.until < until);
        if is_longer {
            self.pause = Some(Pause {
                until,
                is_cut_short,
            });
        }
        is_longer
    }

    /// Takes over what happened on another instance, or what an operator asks for. An opening without a
    /// `source` is for everyone.
    pub(crate) fn apply(&mut self, event: Event, source: Option<Source>, now: Instant) {
        match (event, source) {
            (Event::Paused(length), _) => {
                self.extend_pause(saturating_add(now, length), false);
            }
            (Event::Opened | Event::Closed, _) if self.is_forced() => {}
            (Event::Opened, Some(source)) => self.reopen(now).blame.add(source, u32::MAX),
            (Event::Opened, None) => self.reopen(now).blame.extend_to_everyone(),
            (Event::ForcedOpen, _) => self.reopen(now).is_forced = true,
            (Event::Closed, _) if self.open.is_none() => {}
            (Event::Closed, _) => {
                self.history = History::default();
                self.close(now);
            }
            (Event::Reset, _) => {
                self.history = History::default();
                self.pause = None;
                self.close(now);
            }
        }
    }

    /// Opens the circuit, or starts the cooldown of an open one again.
    fn reopen(&mut self, now: Instant) -> &mut Open {
        if self.open.is_none() {
            self.epoch += 1;
        }
        // News from elsewhere does not say how the route fails. A quick failure is the commonest way.
        let latest_call = self.activity.latest_id();
        let new = || Open::new(now, latest_call, Blame::default(), Some(QUICK_FAILURE));
        let open = self.open.get_or_insert_with(new);
        open.failed_at = Some(now);
        open.successes = 0;
        open
    }

    fn close(&mut self, now: Instant) {
        self.time_open = self.time_open(now);
        self.epoch += 1;
        self.open = None;
    }

    fn time_open(&self, now: Instant) -> Duration {
        let current = self.open.as_ref().map(|open| now - open.since);
        self.time_open + current.unwrap_or_default()
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_forced)
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.activity.has_answered()
    }

    pub(crate) fn paused_until(&self, now: Instant) -> Option<Instant> {
        Some(self.pause?.until).filter(|until| *until > now)
    }

    /// Whether calls are being refused, and the route is not known to work for anyone else.
    pub(crate) fn is_down(&self, now: Instant) -> bool {
        let Some(open) = &self.open else {
            return false;
        };
        let mut answered = self.activity.recently_answered(now);
        open.is_forced
            || (open.failed_at.is_some()
                && open.blame.covers_anyone(self.settings.failures_to_refuse())
                && answered.all(|source| open.blame.includes(source)))
    }

    /// Until when a request that has other routes will be refused. A running probe counts as one that fails.
    pub(crate) fn down_until(&self, now: Instant) -> Option<Instant> {
        let open = self.open.as_ref().filter(|_| self.is_down(now))?;
        let from = if open.is_forced {
            now
        } else {
            open.failed_at?.max(open.probed_at)
        };
        let cooldown = self.settings.cooldown(Position::Ahead);
        Some(saturating_add(from, cooldown))
    }

    fn state(&self, now: Instant) -> State {
        if self.is_forced() {
            State::ForcedOpen
        } else if self.is_down(now) {
            State::Open
        } else if self.paused_until(now).is_some() {
            State::Paused
        } else if self.open.is_some() {
            State::HalfOpen
        } else {
            State::Closed
        }
    }

    pub(crate) fn health(&self, now: Instant) -> Health {
        match self.state(now) {
            State::Open | State::ForcedOpen => Health::Unhealthy,
            State::Closed if self.history.recent_share(RECENT) < 0.1 => Health::Healthy,
            _ => Health::Degraded,
        }
    }

    pub(crate) fn works_for_someone(&self, now: Instant) -> bool {
        self.open.is_none() && self.activity.recently_answered(now).next().is_some()
    }

    pub(crate) fn status(&self, now: Instant) -> RouteStatus {
        let health = self.health(now);
        let last_failure = self.last_failure.filter(|_| health != Health::Healthy);
        let open = self.open.as_ref().filter(|open| !open.is_forced);
        let rest_ends = open.map(|open| {
            let next_probe = open.next_probe(self.settings.cooldown(self.position));
            next_probe.unwrap_or(now)
        });
        let next_probe = rest_ends.max(self.paused_until(now));
        let opened_on_silence = open.is_some_and(|open| open.fails_in.is_none());
        RouteStatus {
            route: String::new(),
            health,
            state: self.state(now),
            failure_share: self.history.recent_share(RECENT),
            time_open: self.time_open(now),
            cause: last_failure.map(|(kind, _)| kind),
            cause_status: last_failure.and_then(|(_, status)| status),
            next_probe: next_probe.map(|at| at.saturating_duration_since(now)),
            waiting: self.activity.waiting().try_into().unwrap_or(u32::MAX),
            longest_wait: self.activity.longest_wait(now),
            is_silent: (opened_on_silence && self.is_down(now)) || self.activity.looks_silent(now),
        }
    }
}
