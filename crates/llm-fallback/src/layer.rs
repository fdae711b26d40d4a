use std::{fmt, sync::Arc, time::Duration};

use llm_core::{
    Call, ConfigError, Custom, Kind, Next, Outcome, Protocol, RetryBudget, RouteInfo, Step,
};
use llm_http::Http;

use crate::{Link, Order, plan::plan, race::Race};

/// Overlapping calls that the hedge budget saves up.
const HEDGE_BURST: u32 = 20;
const MAX_ROUTES: usize = 32;

/// When to start the next route beside one that has not answered yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hedge {
    /// After a fixed delay.
    After(Duration),
    /// Once the call is slower than this percentage of the route's recent ones, such as 95.
    Percentile(u8),
    /// At the lowest percentile that the hedge budget can pay for, with a fifth to spare: 92 by default.
    Auto,
}

/// Tries a chain of routes in turn. Each gets the caller's request with only its own model, key and overrides.
///
/// Under a deadline, a route with others behind it gets half of the time left. Then the next one starts while the
/// slow call keeps running, and the first good answer wins.
///
/// Clones share the hedge budget and the measured latencies.
pub struct FallbackLayer<P: Protocol = Http>(Arc<Chain<P>>);

pub(crate) struct Chain<P: Protocol> {
    links: Arc<[Link<P>]>,
    pub(crate) settings: Settings,
    pub(crate) overlaps: RetryBudget,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) kinds: Option<llm_core::Kinds>,
    pub(crate) order: Order,
    pub(crate) hedge: Option<Hedge>,
    hedge_budget: f64,
}

impl Settings {
    /// The percentile of a route's latency at which to hedge, if hedging goes by one.
    pub(crate) fn hedge_percentile(&self) -> Option<u8> {
        match self.hedge? {
            Hedge::After(_) => None,
            Hedge::Percentile(percent) => Some(percent.min(100)),
            Hedge::Auto => Some(100 - (self.hedge_budget * 80.0).clamp(0.0, 50.0).round() as u8),
        }
    }
}

llm_core::layer!(FallbackLayer<P>);
llm_http::layer!(FallbackLayer => Fallback);

impl FallbackLayer {
    /// A chain of `links`: routes, names or [`Link`]s, the preferred one first.
    pub fn new(links: impl IntoIterator<Item = impl Into<Link>>) -> Result<Self, ConfigError> {
        Self::of_links(links.into_iter().map(Into::into).collect())
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    FallbackLayer<Custom<Req, Res, Err>>
{
    /// [`new`](FallbackLayer::new), for your own types.
    pub fn custom(
        links: impl IntoIterator<Item = Link<Custom<Req, Res, Err>>>,
    ) -> Result<Self, ConfigError> {
        Self::of_links(links.into_iter().collect())
    }
}

impl<P: Protocol> FallbackLayer<P> {
    /// A chain of `links` for any protocol.
    pub fn of_links(links: Vec<Link<P>>) -> Result<Self, ConfigError> {
        let routes: Vec<&RouteInfo> = links
            .iter()
            .flat_map(Link::routes)
            .map(AsRef::as_ref)
            .collect();
        if links.iter().any(|link| link.members.is_empty())
            || !(1..=MAX_ROUTES).contains(&routes.len())
        {
            return Err(ConfigError::new(
                "chain",
                format!("needs 1 to {MAX_ROUTES} routes, and no empty group"),
            ));
        }
        for (position, route) in routes.iter().enumerate() {
            route
                .check()
                .map_err(|error| error.under(format_args!("routes.{:?}", route.name())))?;
            if routes[..position]
                .iter()
                .any(|earlier| earlier.name() == route.name())
            {
                return Err(ConfigError::new(
                    "chain",
                    format!("names {:?} twice", route.name()),
                ));
            }
        }
        let settings = Settings {
            kinds: None,
            order: Order::Listed,
            hedge: None,
            hedge_budget: 0.1,
        };
        Ok(Self::with(links.into(), settings))
    }

    /// The chain's routes, as they were given.
    pub fn routes(&self) -> impl Iterator<Item = &P::Route> {
        self.0.links.iter().flat_map(Link::routes)
    }

    /// Which kinds of failure move on to the next route. By default all but `auth` and `invalid_request`.
    /// Local outcomes, such as an open circuit, always do.
    pub fn on(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.change(|settings| settings.kinds = Some(kinds.into_iter().collect()))
    }

    /// The order in which the steps are tried.
    pub fn order(self, order: Order) -> Self {
        self.change(|settings| settings.order = order)
    }

    /// Starts a second call beside a slow one: on the next route, or on the same one if it is the only one. The
    /// first good answer wins and the other call is cancelled, though its provider may bill it.
    pub fn hedge(self, hedge: Hedge) -> Self {
        self.change(|settings| settings.hedge = Some(hedge))
    }

    /// Overlapping calls as a share of requests; 0.1 by default. Past it a hedge is skipped, and a call that has
    /// used its share of the deadline is cancelled rather than overlapped.
    pub fn hedge_budget(self, share: f64) -> Self {
        self.change(|settings| settings.hedge_budget = share)
    }

    fn change(self, edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.0.settings;
        edit(&mut settings);
        Self::with(self.0.links.clone(), settings)
    }

    fn with(links: Arc<[Link<P>]>, settings: Settings) -> Self {
        Self(Arc::new(Chain {
            links,
            settings,
            overlaps: RetryBudget::new(settings.hedge_budget, HEDGE_BURST),
        }))
    }
}

impl<P: Protocol> Clone for FallbackLayer<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for FallbackLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FallbackLayer")
            .field("chain", &self.0.links)
            .field("settings", &self.0.settings)
            .finish()
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for FallbackLayer<P> {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.0.overlaps.earn();
        let stops = plan(&self.0.links, self.0.settings.order, &call.request);
        Race::new(&self.0, stops, call).run(next)
    }

    fn has_providers(&self) -> bool {
        let mut members = self.0.links.iter().flat_map(|link| &link.members);
        members.any(|member| member.backend.is_some() || P::has_address(&member.route))
    }
}
