use std::{sync::Arc, time::Duration};

use llm_core::{
    Call, Context, Failed, Failure, Kind, Kinds, Next, Outcome, Position, Protocol, RetryBudget,
    Step,
};

use crate::backoff::{Backoff, Growth, Jitter};

/// Retries that the budget saves up for a burst of failures.
const BUDGET_BURST: u32 = 100;

/// Retries the failures that may pass, with backoff or after the wait that the provider stated.
///
/// By default: 2 retries after `random(0, min(500ms * 2^n, 8s))`. No wait outlasts the deadline. A response
/// that it gives up on says `x-should-retry: false`, so that an SDK on top does not retry as well.
///
/// Clones share the retry budget; a setter starts a new one.
#[derive(Clone, Debug)]
pub struct RetryLayer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: Settings,
    budget: RetryBudget,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    max_retries: u32,
    last_route_retries: Option<u32>,
    backoff: Backoff,
    max_wait: Duration,
    kinds: Kinds,
    budget: f64,
}

llm_core::layer!(RetryLayer);
llm_http::layer!(RetryLayer => Retry);

impl RetryLayer {
    /// The defaults.
    pub fn new() -> Self {
        let (base, max_delay) = (Duration::from_millis(500), Duration::from_secs(8));
        Self::with(Settings {
            max_retries: 2,
            last_route_retries: None,
            backoff: Backoff {
                base,
                max_delay,
                growth: Growth::Exponential,
                jitter: Jitter::Full,
            },
            max_wait: Duration::from_secs(60),
            kinds: Kinds::TRANSIENT.with(&[Kind::RateLimited]),
            budget: 0.2,
        })
    }

    /// For work that nobody waits on: 5 retries, from 1 s to 60 s.
    pub fn batch() -> Self {
        Self::new()
            .max_retries(5)
            .base(Duration::from_secs(1))
            .max_delay(Duration::from_secs(60))
    }

    /// How many times a route is tried again.
    pub fn max_retries(self, retries: u32) -> Self {
        self.change(|settings| settings.max_retries = retries)
    }

    /// How many times the last usable route is tried again, if not `max_retries`. These retries go on
    /// even after a failure has opened the route's circuit.
    pub fn last_route_retries(self, retries: u32) -> Self {
        self.change(|settings| settings.last_route_retries = Some(retries))
    }

    /// The delay before the first retry, before jitter.
    pub fn base(self, base: Duration) -> Self {
        self.change(|settings| settings.backoff.base = base)
    }

    /// The longest backoff, and the longest stated wait that is sat out while another route remains.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        self.change(|settings| settings.backoff.max_delay = max_delay)
    }

    /// The longest stated wait that is sat out on the last route. 60 s by default.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        self.change(|settings| settings.max_wait = max_wait)
    }

    /// How the delay grows.
    pub fn growth(self, growth: Growth) -> Self {
        self.change(|settings| settings.backoff.growth = growth)
    }

    /// How much of the delay is left to chance.
    pub fn jitter(self, jitter: Jitter) -> Self {
        self.change(|settings| settings.backoff.jitter = jitter)
    }

    /// Which kinds are retried. By default the transient ones and `rate_limited`.
    pub fn on(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.change(|settings| settings.kinds = kinds.into_iter().collect())
    }

    /// Retries as a share of requests, where another route remains; 0.2 by default. The last route has no
    /// budget, since giving up there loses the request.
    pub fn budget(self, share: f64) -> Self {
        self.change(|settings| settings.budget = share)
    }

    fn change(self, edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.0.settings;
        edit(&mut settings);
        Self::with(settings)
    }

    fn with(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings,
            budget: RetryBudget::new(settings.budget, BUDGET_BURST),
        }))
    }

    fn plan(&self, failure: &Failure, cx: &Context) -> Plan {
        let Shared { settings, budget } = &*self.0;
        let worthwhile = match (failure.kind(), cx.position()) {
            // With no other route, failing at once would answer fewer requests than an SDK's retries do.
            (Kind::CircuitOpen, Position::Only) => true,
            (Kind::RateLimited, _) | (_, Position::Only) => settings.retries(failure),
            (_, Position::Last) if settings.last_route_retries.is_some() => {
                settings.retries(failure)
            }
            _ => settings.retries(failure) && cx.route().is_none_or(|route| route.is_usable()),
        };
        let remaining = cx.remaining();
        // Half of what is left stays for the call itself.
        let delay = failure
            .wait()
            .unwrap_or_else(|| settings.backoff.delay(cx.retries(), remaining / 2));
        let is_brief = delay <= settings.backoff.max_delay.min(remaining / 2);
        let is_bearable = failure.wait().is_none_or(|wait| wait <= settings.max_wait);
        match cx.others_remain() {
            _ if !worthwhile || delay >= remaining => Plan::GiveUp,
            true if is_brief && budget.spend() => Plan::RetryIn(delay),
            true if is_bearable => Plan::PutOff,
            false if is_bearable => Plan::RetryIn(delay),
            _ => Plan::GiveUp,
        }
    }
}

enum Plan {
    RetryIn(Duration),
    /// A last route would be retried, but the others go first.
    PutOff,
    GiveUp,
}

impl Settings {
    fn retries(&self, failure: &Failure) -> bool {
        failure
            .should_retry()
            .unwrap_or(self.kinds.contains(failure.kind()))
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for RetryLayer {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        if !P::is_replayable(&call.request) {
            return next.run(call).await;
        }
        let Shared { settings, budget } = &*self.0;
        budget.earn();
        let most = settings
            .last_route_retries
            .filter(|_| !call.cx.others_remain())
            .unwrap_or(settings.max_retries);
        let mut earlier: Option<Failed<P>> = None;
        let mut follows_call = false;
        loop {
            let failed = match next.run(call.clone()).await {
                Ok(response) => return Ok(response),
                Err(failed) => failed,
            };
            // A backoff that ends before the circuit's next probe is no try: the retry waits on for that probe.
            let is_early = follows_call && failed.kind() == Kind::CircuitOpen;
            follows_call = !Kinds::LOCAL.contains(failed.kind());
            let may_retry = is_early || call.cx.retries() < most;
            let plan = if may_retry {
                self.plan(&failed.failure, &call.cx)
            } else {
                Plan::GiveUp
            };
            let put_off = matches!(plan, Plan::PutOff)
                .then(|| call.cx.retries() + 1)
                .or(failed.failure.put_off());
            // The provider's last word tells the caller more than our own refusal to call it again.
            let failed = earlier
                .filter(|_| Kinds::LOCAL.contains(failed.kind()))
                .unwrap_or(failed);
            let Plan::RetryIn(delay) = plan else {
                call.cx.give_up();
                return Err(Failed {
                    failure: failed.failure.with_put_off(put_off),
                    ..failed
                });
            };
            earlier = Some(failed);
            Box::pin(tokio::time::sleep(delay)).await;
            if !is_early {
                call.cx.count_retry();
            }
        }
    }
}
