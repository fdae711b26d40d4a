//! One route's or one tenant's requests, tokens and calls in flight.

use std::{future::ready, sync::Arc, time::Duration};

use llm_core::{Context, Estimate, Failure, Kind, saturating_add};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Counters, Limit,
    adaptive::AdaptiveCap,
    bucket::Bucket,
    limit::Holder,
    line::{Line, NoRoom},
    meter::assumed,
    store::{Demand, Key, Lease, LimitStore, MAX_AMOUNT, Room},
    window::Window,
};

/// How often the head of a line asks a shared store whether another instance's call has ended.
const POLL: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Gate {
    state: Mutex<State>,
    line: Line,
    shared_line: Line,
}

#[derive(Default)]
struct State {
    requests: Bucket,
    window: Window,
    /// The provider has answered with a rate limit, so it may well count second by second.
    is_strict: bool,
    tokens: Bucket,
    /// Kept apart from the bucket: refunding tokens that it has since refilled would count them twice.
    reserved: u64,
    in_flight: u32,
    adaptive: AdaptiveCap,
    /// A moving average of the time to an answer.
    latency: Duration,
    /// The breaker holds back new calls when a provider asks for a pause, but those in this line are past it.
    pause: Option<(Partition, Instant)>,
}

type Partition = Option<[u8; 16]>;

/// One call's place behind a gate. Dropping it frees the place and charges the tokens.
pub(crate) struct Pass {
    gate: Arc<Gate>,
    lease: Option<Box<dyn Lease>>,
    reserved: u64,
    round: u32,
    holder: Holder,
    partition: Partition,
    /// When the call went out; one that never did is refunded.
    sent: Option<Instant>,
    /// The tokens to charge, where that is not the reservation.
    pub(crate) used: Option<u64>,
}

/// What a call asks of a gate.
pub(crate) struct Entry<'a> {
    pub(crate) holder: Holder,
    pub(crate) key: Key,
    pub(crate) limit: &'a Limit,
    pub(crate) estimate: Estimate,
    /// When it began to wait.
    pub(crate) arrived: Instant,
    /// The model and credential, where the route leaves those to the request.
    pub(crate) partition: Partition,
}

impl Entry<'_> {
    /// Waits for room in this instance's counts, then in the shared ones.
    pub(crate) async fn enter(self, counters: &Counters, cx: &Context) -> Result<Pass, Failure> {
        let Self {
            holder, key, limit, ..
        } = self;
        let demand = Demand {
            key,
            requests: limit.requests(holder),
            tokens: limit.tokens(holder),
            reserve: self.tokens()?,
            max_in_flight: limit.max_in_flight,
        };
        let throttled = |wait: Duration| {
            let cause = format!(
                "the {}'s limit left no room for the request in time",
                holder.name()
            );
            Failure::new(Kind::Throttled, cause)
                .with_wait(Some(wait).filter(|wait| !wait.is_zero()))
        };
        let gate = counters.gate(holder, key)?;
        let latency = gate.state.lock().latency;
        let give_up = saturating_add(self.arrived, limit.patience(cx, latency));
        let look = |ahead| ready(gate.look(&self, &demand, ahead));
        let mut pass = gate
            .line
            .pass(give_up, limit.queue(), look)
            .await
            .map_err(throttled)?;
        if let Some(store) = counters.limit_store().filter(|_| limit.has_numbers()) {
            let look = |ahead| look_in_store(store, demand, ahead);
            pass.lease = gate
                .shared_line
                .pass(give_up, limit.queue(), look)
                .await
                .map_err(throttled)?;
        }
        Ok(pass)
    }

    fn tokens(&self) -> Result<u64, Failure> {
        let Some(tpm) = self.limit.tpm else {
            return Ok(0);
        };
        let (least, most) = assumed(self.estimate, tpm, |usage| usage.total());
        if least > tpm {
            let holder = self.holder.name();
            let cause = format!(
                "the request may use {least} tokens, and the {holder}'s limit is {tpm} a minute"
            );
            return Err(Failure::new(Kind::Throttled, cause).with_should_retry(false));
        }
        Ok(most.min(tpm).min(MAX_AMOUNT))
    }
}

async fn look_in_store(
    store: &dyn LimitStore,
    demand: Demand,
    ahead: u32,
) -> Result<Option<Box<dyn Lease>>, NoRoom> {
    if ahead > 0 {
        let seconds = demand.requests.map_or(0.0, |rate| {
            (f64::from(ahead) - rate.burst) / rate.per_second
        });
        return Err(NoRoom {
            at_least: Duration::from_secs_f64(seconds.max(0.0)),
            look_in: POLL,
        });
    }
    match store.enter(demand).await {
        Ok(Room::Granted(lease)) => Ok(Some(lease)),
        Ok(Room::Wait(wait)) => Err(NoRoom {
            at_least: wait,
            look_in: if wait.is_zero() { POLL } else { wait },
        }),
        Err(_) => Ok(None),
    }
}

impl Gate {
    fn look(
        self: &Arc<Self>,
        entry: &Entry<'_>,
        demand: &Demand,
        ahead: u32,
    ) -> Result<Pass, NoRoom> {
        let mut state = self.state.lock();
        let now = Instant::now();
        let trial = entry.limit.trial(entry.holder);
        let on_trial = trial.filter(|_| !state.is_strict).map(|trial| trial.rate);
        state.requests.refill(now, on_trial.or(demand.requests));
        state.tokens.refill(now, demand.tokens);
        let pause = state
            .pause
            .filter(|(paused, _)| *paused == entry.partition)
            .map(|(_, until)| until - now);
        let wait_for = |tokens: u64| {
            let requests = demand
                .requests
                .map(|_| state.requests.wait_for(f64::from(ahead) + 1.0));
            requests
                .max(demand.tokens.map(|_| state.tokens.wait_for(tokens as f64)))
                .max(trial.map(|trial| state.window.wait(trial, ahead, now)))
                .max(pause)
                .unwrap_or_default()
        };
        let wait = wait_for(demand.reserve.saturating_add(state.reserved));
        let caps = [
            demand.max_in_flight,
            entry.limit.adaptive.then(|| state.adaptive.get()),
        ];
        let is_full = caps.into_iter().flatten().any(|cap| state.in_flight >= cap);
        if ahead > 0 || is_full || !wait.is_zero() {
            let look_in = if is_full { Duration::MAX } else { wait };
            return Err(NoRoom {
                at_least: wait_for(demand.reserve),
                look_in,
            });
        }
        state.requests.take(1.0);
        trial
            .into_iter()
            .for_each(|trial| state.window.take(trial, now));
        state.reserved = state.reserved.saturating_add(demand.reserve);
        state.in_flight += 1;
        let round = state.adaptive.round;
        Ok(Pass {
            gate: self.clone(),
            lease: None,
            reserved: demand.reserve,
            round,
            holder: entry.holder,
            partition: entry.partition,
            sent: None,
            used: None,
        })
    }

    /// Whether forgetting this gate would hand out room that it has not.
    pub(crate) fn counts(self: &Arc<Self>) -> bool {
        let (mut state, now) = (self.state.lock(), Instant::now());
        Arc::strong_count(self) > 1
            || !state.requests.is_full(now)
            || !state.tokens.is_full(now)
            || !state.window.is_empty(now)
    }
}

impl Pass {
    pub(crate) fn send(&mut self) {
        self.sent = Some(Instant::now());
    }

    /// Tells the gate how the call was answered.
    pub(crate) fn answered(&self, failure: Option<&Failure>) {
        let mut state = self.gate.state.lock();
        let in_flight = state.in_flight;
        state
            .adaptive
            .learn(failure.map(Failure::kind), self.round, in_flight);
        let rate_limit = failure.filter(|failure| failure.kind() == Kind::RateLimited);
        if rate_limit.is_some() && !state.window.is_empty(Instant::now()) && !state.is_strict {
            // The burst is not carried over as a debt: the provider has not taken it.
            (state.is_strict, state.requests) = (true, Bucket::default());
        }
        let pause = rate_limit.and_then(Failure::wait);
        if let Some(pause) = pause.filter(|pause| *pause <= MAX_PAUSE)
            && self.holder == Holder::Route
            && !self.gate.line.is_empty()
        {
            state.pause = Some((self.partition, Instant::now() + pause));
        }
        if let (None, Some(sent)) = (failure, self.sent) {
            let took = sent.elapsed();
            state.latency = if state.latency.is_zero() {
                took
            } else {
                (state.latency * 7 + took) / 8
            };
        }
        drop(state);
        self.gate.line.wake();
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let used = if self.sent.is_some() {
            self.used
        } else {
            Some(0)
        };
        if let Some(lease) = self.lease.take() {
            lease.settle(used.map(|used| used.min(MAX_AMOUNT)));
            self.gate.shared_line.wake();
        }
        let mut state = self.gate.state.lock();
        state.in_flight -= 1;
        state.reserved = state.reserved.saturating_sub(self.reserved);
        state.tokens.refill(Instant::now(), None);
        state.tokens.take(used.unwrap_or(self.reserved) as f64);
        if self.sent.is_none() {
            state.requests.take(-1.0);
            state.window.refund();
        }
        drop(state);
        self.gate.line.wake();
    }
}
