use std::{fmt, sync::Arc, time::Duration};

use llm_core::{
    Call, ConfigError, Context, Custom, Estimate, Failure, Forecast, Kind, Next, Outcome, Protocol,
    RouteInfo, Step, Usage,
};
use tokio::time::Instant;

use crate::{
    counters::Counters,
    limit::{Limit, Subject},
    limiter::PermitRequest,
    meter::{Meter, Reader},
    pace::Draw,
    store::Key,
};

/// Keeps each route within its [`Limit`], and charges each attempt to the budgets that admitted the request.
///
/// Put it inside retry and the breaker. Requests wait first come, first served. Where another route remains, one
/// waits for at most 2 s and a tenth of the time left; otherwise for as long as an answer can still come in time. A
/// request that finds no room is `throttled`. Without a chain of routes, all calls count as one route's.
///
/// Even with no limit, it slows down when the provider's headers say that little quota remains.
pub struct LimitLayer<
    #[cfg(feature = "http")] P: Protocol = llm_http::Http,
    #[cfg(not(feature = "http"))] P: Protocol,
> {
    limit: Arc<Limit>,
    counters: Counters,
    reader: Arc<Reader<P>>,
}

llm_core::layer!(LimitLayer<P>);
#[cfg(feature = "http")]
llm_http::layer!(LimitLayer => LimitService);

#[cfg(feature = "http")]
impl LimitLayer {
    /// No limit yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    LimitLayer<Custom<Req, Res, Err>>
{
    /// A layer with no limit yet, for your own types. `estimate` says what a request may use, and `usage` what a
    /// response did, which also goes on the report. For a stream's usage, see `Classified::stream`.
    pub fn custom(
        estimate: impl Fn(&Req) -> Estimate + Send + Sync + 'static,
        usage: impl Fn(&Res) -> Option<Usage> + Send + Sync + 'static,
    ) -> Self {
        Self {
            reader: Arc::new(Reader::custom(estimate, usage)),
            ..Self::default()
        }
    }
}

impl<P: Protocol> LimitLayer<P> {
    /// The limit of each route that passes through.
    pub fn limit(mut self, limit: Limit) -> Result<Self, ConfigError> {
        limit.check()?;
        self.limit = Arc::new(limit);
        Ok(self)
    }

    /// Counts in `counters`, together with every other layer that does, instead of on its own.
    pub fn sharing(mut self, counters: &Counters) -> Self {
        self.counters = counters.clone();
        self
    }

    /// Waits for the budgets, the provider's quota and the route's limit, in that order.
    async fn admit(
        &self,
        call: &mut Call<P>,
        partition: Option<&[u8]>,
    ) -> Result<(Box<Meter>, Option<Draw>), Failure> {
        let arrived = Instant::now();
        let key = Key::of(&["route", route_name(&call.cx)]);
        let is_budgeted = !call.cx.reservations().is_empty();
        let is_paced = self.counters.pacers().is_any_active();
        let counts_tokens = is_budgeted || is_paced || self.limit.tpm.is_some();
        let estimate = counts_tokens.then(|| (self.reader.estimate)(&call.request));
        let mut meter = Box::new(Meter::new::<P>(&self.counters, key, estimate, &call.cx));
        let forecast = meter.forecast();

        if is_budgeted {
            let route = call.cx.route();
            let price = route.and_then(|route| P::price(&call.request, route));
            let priced = Forecast { price, ..forecast };
            let patience = self.limit.patience(&call.cx, Duration::ZERO);
            for outer in call.cx.reservations() {
                let own = outer.take_over(priced, patience).await?;
                meter.reservations.push(own);
            }
            call.cx.set_reservations(meter.reservations.clone());
        }

        let cx = &call.cx;
        let mut draw = None;
        if is_paced {
            // OpenAI counts the larger of the prompt and the answer.
            let tokens = forecast.input.max(forecast.typical_output);
            let pacers = self.counters.pacers();
            let pacer = pacer_key(cx, partition);
            draw = pacers.wait(pacer, tokens, &self.limit, cx).await?;
        }

        if self.limit.is_set() {
            let was_open = cx.circuit_is_open();
            let request = PermitRequest {
                subject: Subject::Route,
                key,
                limit: &self.limit,
                forecast,
                arrived,
                cx,
            };
            meter.permit = Some(self.counters.acquire(request).await?);
            // The breaker let this call through before it queued, and the route may have failed since.
            if cx.others_remain() && !was_open && cx.circuit_is_open() {
                return Err(Kind::CircuitOpen.into());
            }
        }
        meter.start(call);
        Ok((meter, draw))
    }

    fn refuse(&self, failure: Failure, cx: &Context) -> Failure {
        let lacked_time =
            failure.kind() == Kind::Throttled && failure.should_retry() != Some(false);
        if lacked_time && self.limit.would_wait_on_last_route(failure.wait()) {
            cx.defer(failure.wait());
        }
        cx.refuse(failure)
    }
}

fn route_name(cx: &Context) -> &str {
    cx.route().map_or("", RouteInfo::name)
}

/// A provider counts by model and credential, so one caller's empty quota must not slow another.
fn pacer_key(cx: &Context, partition: Option<&[u8]>) -> Key {
    Key::of(&[route_name(cx).as_bytes(), partition.unwrap_or_default()])
}

impl<P: Protocol> Step<P> for LimitLayer<P> {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let cx = call.cx.clone();
        let partition = P::partition(&call.request);
        let partition = partition.as_deref();
        let pacers = self.counters.pacers();

        let mut meter = None;
        let mut draw = None;
        if self.limit.is_set() || !cx.reservations().is_empty() || pacers.is_any_active() {
            // The future is boxed, so that a stack with no limits does not carry its size.
            let admitted = Box::pin(self.admit(&mut call, partition)).await;
            let admitted = admitted.map_err(|failure| self.refuse(failure, &cx))?;
            meter = Some(admitted.0);
            draw = admitted.1;
        }
        // A price is there to tell the cost, which takes the usage of streams too.
        if cx.route().is_some_and(RouteInfo::is_priced) {
            P::ask_for_usage(&mut call.request);
        }

        let mut outcome = next.run(call).await;
        self.reader.report_usage(&outcome, &cx);
        if let Ok(response) = &outcome {
            pacers.record(P::headroom(response), draw, || pacer_key(&cx, partition));
        }
        if let Some(meter) = meter {
            meter.finish(&mut outcome);
        }
        outcome
    }
}

impl<P: Protocol> Default for LimitLayer<P> {
    fn default() -> Self {
        Self {
            limit: Arc::default(),
            counters: Counters::new(),
            reader: Arc::default(),
        }
    }
}

impl<P: Protocol> Clone for LimitLayer<P> {
    fn clone(&self) -> Self {
        Self {
            limit: self.limit.clone(),
            counters: self.counters.clone(),
            reader: self.reader.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for LimitLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LimitLayer").field(&self.limit).finish()
    }
}
