use std::{fmt, sync::Arc, time::Duration};

use llm_core::{
    Call, ConfigError, Context, Custom, Failed, Failure, Kind, Kinds, Next, Outcome, Protocol,
    RetryBudget, RouteInfo, Step,
};

use crate::{
    backoff::{Backoff, Growth, Jitter},
    decision::{Decision, Progress, Rules},
};

/// Retries that the budget saves up for a burst of failures.
const BUDGET_BURST: u32 = 100;

type Hook = dyn Fn(&RetryEvent<'_>) + Send + Sync;

/// Retries the failures that may pass, with backoff or after the wait that the provider stated.
///
/// By default there are 2 retries, after `min(500ms * 2^n, 8s)` less jitter. No wait outlasts the deadline. A request
/// that an SDK marks as its own retry gets one attempt, so that the two do not multiply.
///
/// Clones, and all the services made from them, share the retry budget.
#[derive(Clone)]
pub struct RetryLayer(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    rules: Rules,
    budget: Arc<RetryBudget>,
    stops_caller_retries: bool,
    hook: Option<Arc<Hook>>,
    error: Option<ConfigError>,
}

/// A retry that is about to be made. See [`RetryLayer::on_retry`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RetryEvent<'a> {
    /// The route's name, or `backend` where no chain chose one.
    pub route: &'a str,
    /// Which retry this is, from 1.
    pub retry: u32,
    /// Why the last attempt failed.
    pub failure: &'a Failure,
    /// How long the retry waits first.
    pub delay: Duration,
}

llm_core::layer!(RetryLayer);
#[cfg(feature = "http")]
llm_http::layer!(RetryLayer => RetryService);

impl RetryLayer {
    /// The defaults.
    pub fn new() -> Self {
        let rules = Rules {
            max_retries: 2,
            last_route_retries: None,
            backoff: Backoff {
                base: Duration::from_millis(500),
                max_delay: Duration::from_secs(8),
                growth: Growth::Exponential,
                jitter: None,
            },
            max_wait: Duration::from_secs(60),
            kinds: Kinds::TRANSIENT.with(&[Kind::RateLimited]),
        };
        Self(Arc::new(Settings {
            rules,
            budget: Arc::new(RetryBudget::new(0.2, BUDGET_BURST)),
            stops_caller_retries: false,
            hook: None,
            error: None,
        }))
    }

    /// For work that nobody waits on: 5 retries, from 1 s to 60 s.
    pub fn batch() -> Self {
        Self::new()
            .max_retries(5)
            .base(Duration::from_secs(1))
            .max_delay(Duration::from_secs(60))
            .jitter(Jitter::Full)
    }

    /// How many times a route is tried again.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.edit().rules.max_retries = retries;
        self
    }

    /// How many times the last usable route is tried again, if not `max_retries`.
    pub fn last_route_retries(mut self, retries: u32) -> Self {
        self.edit().rules.last_route_retries = Some(retries);
        self
    }

    /// The delay before the first retry, before jitter.
    pub fn base(mut self, base: Duration) -> Self {
        self.edit().rules.backoff.base = base;
        self
    }

    /// The longest backoff, and the longest stated wait that is sat out while another route remains.
    pub fn max_delay(mut self, max_delay: Duration) -> Self {
        self.edit().rules.backoff.max_delay = max_delay;
        self
    }

    /// The longest stated wait that is sat out on the last route; 60 s by default.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.edit().rules.max_wait = max_wait;
        self
    }

    /// How the delay grows.
    pub fn growth(mut self, growth: Growth) -> Self {
        self.edit().rules.backoff.growth = growth;
        self
    }

    /// How much of the delay is left to chance. By default it is `Full` while another route remains, and `Slight`
    /// on the last route.
    pub fn jitter(mut self, jitter: Jitter) -> Self {
        self.edit().rules.backoff.jitter = Some(jitter);
        self
    }

    /// Which kinds are retried. By default they are the transient ones and `rate_limited`.
    pub fn on(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.edit().rules.kinds = kinds.into_iter().collect();
        self
    }

    /// Retries as a share of requests, where another route remains; 0.2 by default. The last route has no
    /// budget, since giving up there loses the request.
    pub fn budget(mut self, share: f64) -> Self {
        let settings = self.edit();
        if share.is_finite() && share >= 0.0 {
            settings.budget = Arc::new(RetryBudget::new(share, BUDGET_BURST));
        } else {
            let error = ConfigError::new("budget", "must be finite and not negative");
            settings.error.get_or_insert(error);
        }
        self
    }

    /// Has every failure that this layer gives up on say `x-should-retry: false`, which the official SDKs obey.
    ///
    /// It is off by default, because a caller who keeps trying may outlast an outage.
    pub fn stop_caller_retries(mut self, stops: bool) -> Self {
        self.edit().stops_caller_retries = stops;
        self
    }

    /// Calls `hook` before each retry. Each is also a `tracing` event.
    pub fn on_retry(mut self, hook: impl Fn(&RetryEvent<'_>) + Send + Sync + 'static) -> Self {
        self.edit().hook = Some(Arc::new(hook));
        self
    }

    /// Retries requests of your own that are not `Clone`. Before each attempt, `copy` makes the request for the
    /// next one. A request for which it returns `None` is sent once.
    pub fn clone_with<Req, Res, Err>(
        self,
        copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
    ) -> RetryWithLayer<Custom<Req, Res, Err>>
    where
        Req: Send + 'static,
        Res: Send + 'static,
        Err: Send + 'static,
    {
        RetryWithLayer {
            retry: self,
            copy: Arc::new(copy),
        }
    }

    fn edit(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.0)
    }

    async fn run_with<P: Protocol>(
        &self,
        mut call: Call<P>,
        next: &impl Next<P>,
        copy: impl Fn(&P::Request) -> Option<P::Request>,
    ) -> Outcome<P> {
        let Settings { rules, budget, .. } = &*self.0;
        budget.earn();
        let mut progress = Progress {
            is_resent: P::is_resent(&call.request),
            refusals: 0,
        };
        let mut earlier: Option<Failed<P>> = None;
        loop {
            let Some(request) = copy(&call.request) else {
                return next.run(call).await;
            };
            let again = Call {
                request,
                cx: call.cx.clone(),
                backend: call.backend.clone(),
            };
            let failed = match next.run(call).await {
                Ok(response) => return Ok(response),
                Err(failed) => failed,
            };
            call = again;
            let decision = rules.decide(&failed.failure, &call.cx, progress, budget);
            // The provider's last word tells the caller more than our own refusal to call it again.
            let failed = match earlier {
                Some(earlier) if Kinds::LOCAL.contains(failed.kind()) => earlier,
                _ => failed,
            };
            let delay = match decision {
                Decision::Retry(delay) => {
                    call.cx.count_retry();
                    self.announce(&call.cx, &failed.failure, delay);
                    delay
                }
                Decision::AwaitProbe(delay) => {
                    progress.refusals += 1;
                    delay
                }
                Decision::Defer(delay) => {
                    call.cx.count_retry();
                    call.cx.defer(delay);
                    return Err(self.give_up(failed));
                }
                Decision::GiveUp => return Err(self.give_up(failed)),
            };
            earlier = Some(failed);
            tokio::time::sleep(delay).await;
        }
    }

    fn announce(&self, cx: &Context, failure: &Failure, delay: Duration) {
        let event = RetryEvent {
            route: cx.route().map_or(RouteInfo::UNNAMED, RouteInfo::name),
            retry: cx.retries(),
            failure,
            delay,
        };
        tracing::debug!(route = event.route, retry = event.retry, %failure, ?delay, "retrying");
        if let Some(hook) = &self.0.hook {
            hook(&event);
        }
    }

    fn give_up<P: Protocol>(&self, mut failed: Failed<P>) -> Failed<P> {
        if self.0.stops_caller_retries {
            failed.failure = failed.failure.with_should_retry(false);
        }
        failed
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.0.error.clone().map_or(Ok(()), Err)
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for RetryLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RetryLayer").field(&self.0.rules).finish()
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for RetryLayer {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.run_with(call, next, |request| {
            P::is_replayable(request).then(|| request.clone())
        })
    }

    fn check(&self) -> Result<(), ConfigError> {
        Self::check(self)
    }
}

type CopyFn<Req> = dyn Fn(&Req) -> Option<Req> + Send + Sync;

/// A [`RetryLayer`] for requests that are not `Clone`, made by [`clone_with`](RetryLayer::clone_with).
pub struct RetryWithLayer<P: Protocol> {
    retry: RetryLayer,
    copy: Arc<CopyFn<P::Request>>,
}

llm_core::layer!(RetryWithLayer<P>);

impl<P: Protocol> Clone for RetryWithLayer<P> {
    fn clone(&self) -> Self {
        Self {
            retry: self.retry.clone(),
            copy: self.copy.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for RetryWithLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.retry.fmt(f)
    }
}

impl<P: Protocol> Step<P> for RetryWithLayer<P> {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.retry.run_with(call, next, &*self.copy)
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.retry.check()
    }
}
