//! One route's or one tenant's requests, tokens and calls in flight.

use std::{future::ready, sync::Arc, time::Duration};

use llm_core::{Context, Failure, Forecast, Kind, saturating_add};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    adaptive::AdaptiveCap,
    bucket::Bucket,
    limit::{Limit, Subject},
    queue::{NoRoom, WaitQueue},
    store::{Admission, Demand, Key, Lease, LimitStore, MAX_AMOUNT},
    window::Window,
};

/// How often the head of a queue asks a shared store whether another instance's call has ended.
const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Limiter {
    state: Mutex<State>,
    local_queue: WaitQueue,
    store_queue: WaitQueue,
}

#[derive(Default)]
struct State {
    requests: Bucket,
    window: Window,
    /// The provider has answered a burst with a rate limit, so it may well count second by second.
    is_strict: bool,
    tokens: Bucket,
    /// This is kept apart from the bucket, since refunding tokens that it has refilled would count them twice.
    reserved: u64,
    in_flight: u32,
    adaptive: AdaptiveCap,
    /// A moving average of the time to an answer.
    latency: Duration,
}

/// What a call asks of a limiter.
pub(crate) struct PermitRequest<'a> {
    pub(crate) subject: Subject,
    pub(crate) key: Key,
    pub(crate) limit: &'a Limit,
    pub(crate) forecast: Forecast,
    /// When the call began to wait.
    pub(crate) arrived: Instant,
    pub(crate) cx: &'a Context,
}

/// One call's place. Dropping it frees the place and charges the tokens.
pub(crate) struct Permit {
    limiter: Arc<Limiter>,
    lease: Option<Box<dyn Lease>>,
    subject: Subject,
    reserved: u64,
    used: u64,
    /// The adaptive cap's round when the call began.
    round: u32,
    /// When the call went out. One that never did gets its request back.
    sent: Option<Instant>,
}

impl PermitRequest<'_> {
    fn demand(&self) -> Result<Demand, Failure> {
        Ok(Demand {
            key: self.key,
            requests: self.limit.requests(self.subject),
            tokens: self.limit.tokens(self.subject),
            reserve: self.likely_tokens()?,
            max_in_flight: self.limit.max_in_flight,
        })
    }

    /// The prompt and a typical answer. The cap would be far too much: coding agents ask for 128,000 tokens.
    fn likely_tokens(&self) -> Result<u64, Failure> {
        let Some(tpm) = self.limit.tpm else {
            return Ok(0);
        };
        let prompt = self.forecast.input;
        if prompt > tpm {
            let subject = self.subject.name();
            let cause = format!(
                "the prompt has about {prompt} tokens, and the {subject}'s limit is {tpm} a minute"
            );
            return Err(Failure::new(Kind::Throttled, cause).with_should_retry(false));
        }
        let mut output = self.forecast.typical_output;
        if self.forecast.cap != Some(output) {
            // A guess must not block all other calls under a small limit.
            output = output.min(self.forecast.longest_output.max(tpm.div_ceil(4)));
        }
        Ok(prompt.saturating_add(output).min(tpm).min(MAX_AMOUNT))
    }

    fn throttled(&self, wait: Duration) -> Failure {
        let subject = self.subject.name();
        let cause = format!("the {subject}'s limit left no room for the request in time");
        let known_wait = Some(wait).filter(|wait| !wait.is_zero());
        Failure::new(Kind::Throttled, cause).with_wait(known_wait)
    }
}

impl Limiter {
    /// Waits for room in this instance's counts, and then in those of `store`.
    pub(crate) async fn acquire(
        self: Arc<Self>,
        request: PermitRequest<'_>,
        store: Option<&dyn LimitStore>,
    ) -> Result<Permit, Failure> {
        let demand = request.demand()?;
        let limit = request.limit;
        let latency = self.state.lock().latency;
        let give_up = saturating_add(request.arrived, limit.patience(request.cx, latency));

        let locally = |ahead| ready(self.try_acquire(&request, &demand, ahead));
        let acquired = self.local_queue.acquire(give_up, limit.queue(), locally);
        let mut permit = acquired.await.map_err(|wait| request.throttled(wait))?;

        if let Some(store) = store.filter(|_| limit.has_numbers()) {
            let in_store = |ahead| try_acquire_in(store, demand, ahead);
            let acquired = self.store_queue.acquire(give_up, limit.queue(), in_store);
            permit.lease = acquired.await.map_err(|wait| request.throttled(wait))?;
        }
        Ok(permit)
    }

    fn try_acquire(
        self: &Arc<Self>,
        request: &PermitRequest<'_>,
        demand: &Demand,
        ahead: u32,
    ) -> Result<Permit, NoRoom> {
        // The breaker holds back new calls while a provider asks for a pause, but those in this queue are past it.
        let paused_until = request.cx.paused_until();
        let paused_until = paused_until.filter(|_| request.subject == Subject::Route);

        let mut state = self.state.lock();
        let now = Instant::now();
        let burst = request.limit.initial_burst(request.subject);
        let request_rate = match burst {
            Some(burst) if !state.is_strict => Some(burst.rate),
            _ => demand.requests,
        };
        state.requests.refill(now, request_rate);
        state.tokens.refill(now, demand.tokens);

        let wait_for = |tokens: u64| {
            let waits = [
                request_rate.map(|_| state.requests.wait_for(f64::from(ahead) + 1.0)),
                demand.tokens.map(|_| state.tokens.wait_for(tokens as f64)),
                burst.map(|burst| state.window.wait(burst, ahead, now)),
                paused_until.map(|until| until - now),
            ];
            waits.into_iter().flatten().max().unwrap_or_default()
        };
        let wait = wait_for(demand.reserve.saturating_add(state.reserved));
        let adaptive_cap = request.limit.adaptive.then(|| state.adaptive.get());
        let mut caps = [demand.max_in_flight, adaptive_cap].into_iter().flatten();
        let is_full = caps.any(|cap| state.in_flight >= cap);
        if ahead > 0 || is_full || !wait.is_zero() {
            return Err(NoRoom {
                // Calls in flight may give back all that they have reserved.
                at_least: wait_for(demand.reserve),
                retry_in: if is_full { Duration::MAX } else { wait },
            });
        }

        state.requests.take(1.0);
        if let Some(burst) = burst {
            state.window.take(burst, now);
        }
        state.reserved = state.reserved.saturating_add(demand.reserve);
        state.in_flight += 1;
        Ok(Permit {
            limiter: self.clone(),
            lease: None,
            subject: request.subject,
            reserved: demand.reserve,
            used: 0,
            round: state.adaptive.round(),
            sent: None,
        })
    }

    /// Whether evicting this limiter would reset a limit that is still in use.
    pub(crate) fn is_in_use(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        let now = Instant::now();
        Arc::strong_count(self) > 1
            || !state.requests.is_full(now)
            || !state.tokens.is_full(now)
            || !state.window.is_empty(now)
    }
}

async fn try_acquire_in(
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
            retry_in: POLL,
        });
    }
    match store.try_acquire(demand).await {
        Ok(Admission::Granted(lease)) => Ok(Some(lease)),
        Ok(Admission::Wait(wait)) => Err(NoRoom {
            at_least: wait,
            retry_in: if wait.is_zero() { POLL } else { wait },
        }),
        // Without the store, this instance's own counts still hold.
        Err(_) => Ok(None),
    }
}

impl Permit {
    pub(crate) fn subject(&self) -> Subject {
        self.subject
    }

    pub(crate) fn mark_sent(&mut self) {
        self.sent = Some(Instant::now());
    }

    /// Adds to the tokens that are taken from the bucket when the permit is dropped.
    pub(crate) fn charge(&mut self, tokens: u64) {
        self.used = self.used.saturating_add(tokens).min(MAX_AMOUNT);
    }

    /// Tells the limiter how the call was answered.
    pub(crate) fn record_outcome(&self, failure: Option<&Failure>) {
        let kind = failure.map(Failure::kind);
        let mut state = self.limiter.state.lock();
        let in_flight = state.in_flight;
        state.adaptive.record(kind, self.round, in_flight);
        let was_bursting = !state.is_strict && !state.window.is_empty(Instant::now());
        if kind == Some(Kind::RateLimited) && was_bursting {
            // The burst is not carried over as a debt, since the provider has not taken it.
            state.is_strict = true;
            state.requests = Bucket::default();
        }
        if let Some(sent) = self.sent.filter(|_| failure.is_none()) {
            state.latency = match state.latency {
                Duration::ZERO => sent.elapsed(),
                earlier => (earlier * 7 + sent.elapsed()) / 8,
            };
        }
        drop(state);
        self.limiter.local_queue.wake();
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.settle(self.used);
            self.limiter.store_queue.wake();
        }
        let mut state = self.limiter.state.lock();
        state.in_flight -= 1;
        state.reserved = state.reserved.saturating_sub(self.reserved);
        state.tokens.refill(Instant::now(), None);
        state.tokens.take(self.used as f64);
        if self.sent.is_none() {
            state.requests.take(-1.0);
            state.window.refund();
        }
        drop(state);
        self.limiter.local_queue.wake();
    }
}
