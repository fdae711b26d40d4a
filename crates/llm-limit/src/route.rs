use std::{fmt, sync::Arc, time::Duration};

use llm_core::{
    Call, ConfigError, Custom, Estimate, Failure, Kind, Next, Outcome, Protocol, RouteInfo, Step,
    Usage,
};
use llm_http::Http;
use tokio::time::Instant;

use crate::{
    Counters, Limit,
    gate::Entry,
    limit::Holder,
    meter::{Meter, Reader},
    pace::Turn,
    store::Key,
    tab::Tab,
};

/// Keeps each route within its [`Limit`], and charges each attempt to the budgets that admitted the request.
///
/// Put it inside retry and the breaker. Requests wait first come, first served: where another route remains for
/// at most 2 s and a tenth of the time left, else for as long as an answer can still come in time. One that
/// finds no room is `throttled`. Without a chain of routes, all calls count as one route's.
///
/// Even with no limit, it slows down when the provider's headers say that little quota remains.
pub struct LimitLayer<P: Protocol = Http>(Arc<Settings<P>>);

struct Settings<P: Protocol> {
    limit: Limit,
    counters: Counters,
    reader: Arc<Reader<P>>,
}

llm_core::layer!(LimitLayer<P>);
llm_http::layer!(LimitLayer => WithLimit);

impl LimitLayer {
    /// No limit yet.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    LimitLayer<Custom<Req, Res, Err>>
{
    /// [`new`](LimitLayer::new), for your own types. A response with no `usage` is charged its `estimate`.
    pub fn custom(
        estimate: impl Fn(&Req) -> Estimate + Send + Sync + 'static,
        usage: impl Fn(&Res) -> Option<Usage> + Send + Sync + 'static,
    ) -> Self {
        let reader = Reader::<Custom<Req, Res, Err>> {
            estimate: Box::new(estimate),
            usage: Box::new(move |response| usage(response)),
        };
        Self::default().change(|settings| settings.reader = Arc::new(reader))
    }
}

impl<P: Protocol> LimitLayer<P> {
    /// The limit of each route that passes through.
    pub fn limit(self, limit: Limit) -> Result<Self, ConfigError> {
        limit.check()?;
        Ok(self.change(|settings| settings.limit = limit))
    }

    /// Counts in `counters`, together with every other layer that does, instead of on its own.
    pub fn sharing(self, counters: &Counters) -> Self {
        self.change(|settings| settings.counters = counters.clone())
    }

    fn change(self, edit: impl FnOnce(&mut Settings<P>)) -> Self {
        let Settings {
            limit,
            counters,
            reader,
        } = &*self.0;
        let mut settings = Settings {
            limit: *limit,
            counters: counters.clone(),
            reader: reader.clone(),
        };
        edit(&mut settings);
        Self(Arc::new(settings))
    }

    async fn admit(
        &self,
        call: &mut Call<P>,
        partition: Option<[u8; 16]>,
    ) -> Result<(Box<Meter>, Option<Turn>), Failure> {
        let Settings {
            limit,
            counters,
            reader,
        } = &*self.0;
        let (cx, arrived) = (&call.cx, Instant::now());
        let outer = cx.ledger::<Tab>();
        let counts_tokens = outer.is_some() || limit.tpm.is_some();
        let mut meter = Box::new(Meter::new(
            counts_tokens.then(|| (reader.estimate)(&call.request)),
        ));
        let estimate = meter.estimate.unwrap_or_default();
        if outer.is_some() {
            let (price, patience) = (
                cx.route().and_then(RouteInfo::price),
                limit.patience(cx, Duration::ZERO),
            );
            meter.tab = Some(Arc::new(
                Tab::open(outer, Vec::new(), price.copied(), estimate, patience).await?,
            ));
        }
        let mut turn = None;
        if counters.paces().any() {
            let Estimate { input, max_output } = meter
                .estimate
                .unwrap_or_else(|| (reader.estimate)(&call.request));
            // OpenAI counts the larger of the two.
            let tokens = input.max(max_output.unwrap_or(0));
            turn = counters
                .paces()
                .wait(paced(cx.route(), partition), tokens, limit, cx)
                .await?;
        }
        if limit.is_set() {
            let was_usable = cx.route().is_some_and(RouteInfo::is_usable);
            let key = Key::of(&["route", cx.route().map_or("", RouteInfo::name)]);
            let entry = Entry {
                holder: Holder::Route,
                key,
                limit,
                estimate,
                arrived,
                partition,
            };
            meter.pass = Some(entry.enter(counters, cx).await?);
            // The breaker let this call through before it queued.
            if cx.others_remain()
                && was_usable
                && cx.route().is_some_and(|route| !route.is_usable())
            {
                return Err(Kind::CircuitOpen.into());
            }
        }
        meter.send(call);
        Ok((meter, turn))
    }
}

/// A provider counts by model and credential, so one caller's empty quota must not slow another.
fn paced(route: Option<&RouteInfo>, partition: Option<[u8; 16]>) -> Key {
    Key::of(&[
        route.map_or("", RouteInfo::name).as_bytes(),
        &partition.unwrap_or_default(),
    ])
}

impl<P: Protocol> Step<P> for LimitLayer<P> {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let Settings {
            limit,
            counters,
            reader,
        } = &*self.0;
        let cx = call.cx.clone();
        let partition = P::partition(&call.request)
            .and_then(|parts| blake3::hash(&parts).as_bytes().first_chunk().copied());

        let (mut meter, mut turn) = (None, None);
        if limit.is_set() || call.cx.ledger::<Tab>().is_some() || counters.paces().any() {
            // Boxed, so that a stack with no limits does not carry this future's size.
            let admitted = Box::pin(self.admit(&mut call, partition)).await;
            let admitted = admitted.map_err(|failure| {
                let lacked_time =
                    failure.kind() == Kind::Throttled && failure.should_retry() != Some(false);
                if lacked_time && limit.would_wait_as_last(failure.wait()) {
                    call.cx.defer(failure.wait());
                }
                call.cx.refuse(failure)
            })?;
            (meter, turn) = (Some(admitted.0), admitted.1);
        }
        // A price is there to tell the cost, which a stream that reports no usage would leave out.
        if cx.route().is_some_and(|route| route.price().is_some()) {
            P::ask_for_usage(&mut call.request);
        }
        let mut outcome = next.run(call).await;
        if let Ok(response) = &outcome {
            counters
                .paces()
                .learn(P::headroom(response), turn, || paced(cx.route(), partition));
        }
        if let Some(meter) = meter {
            meter.finish(&mut outcome, reader);
        }
        outcome
    }
}

impl<P: Protocol> Default for LimitLayer<P> {
    fn default() -> Self {
        Self(Arc::new(Settings {
            limit: Limit::new(),
            counters: Counters::new(),
            reader: Arc::default(),
        }))
    }
}

impl<P: Protocol> Clone for LimitLayer<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for LimitLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LimitLayer").field(&self.0.limit).finish()
    }
}
