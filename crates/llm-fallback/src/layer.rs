use std::{fmt, sync::Arc};

use llm_core::{Call, ConfigError, Custom, Kind, Next, Outcome, Protocol, RouteInfo, Step};
#[cfg(feature = "http")]
use llm_http::Http;

use crate::{
    chain::{Chain, FallbackEvent},
    link::Link,
    overlap::{Hedge, HedgeBudget},
    plan::{Order, plan},
    race::Race,
};

const MAX_ROUTES: usize = 32;

/// Tries a chain of routes in turn. Each gets the caller's request with only its own model, key and overrides.
///
/// The layer learns how long each route's answers take. When a call is late, or its route has gone silent, the next
/// route starts beside it and the first good answer wins.
///
/// Clones, and all the services made from them, share what has been learnt and the budgets for second calls.
pub struct FallbackLayer<
    #[cfg(feature = "http")] P: Protocol = Http,
    #[cfg(not(feature = "http"))] P: Protocol,
> {
    chain: Arc<Chain<P>>,
    error: Option<ConfigError>,
}

llm_core::layer!(FallbackLayer<P>);
#[cfg(feature = "http")]
llm_http::layer!(FallbackLayer => FallbackService);

#[cfg(feature = "http")]
impl FallbackLayer {
    /// A chain of `links`: routes, names or [`Link`]s, the preferred one first.
    pub fn new(links: impl IntoIterator<Item = impl Into<Link>>) -> Result<Self, ConfigError> {
        Self::of_links(links.into_iter().map(Into::into).collect())
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    FallbackLayer<Custom<Req, Res, Err>>
{
    /// A chain of `links` for your own types, the preferred one first.
    pub fn custom(
        links: impl IntoIterator<Item = Link<Custom<Req, Res, Err>>>,
    ) -> Result<Self, ConfigError> {
        Self::of_links(links.into_iter().collect())
    }
}

impl<P: Protocol> FallbackLayer<P> {
    /// A chain of `links` for any protocol.
    #[doc(hidden)]
    pub fn of_links(links: Vec<Link<P>>) -> Result<Self, ConfigError> {
        check_links(&links)?;
        // In a group, one rejected key among several is an outage of that key even before it has worked.
        let groups = links.iter().filter(|link| link.members.len() > 1);
        for route in groups.flat_map(Link::routes) {
            route.as_ref().expect_to_work();
        }
        let chain = Chain {
            links: links.into(),
            kinds: None,
            order: Order::Listed,
            hedge: None,
            hedge_budget: Arc::new(HedgeBudget::new(0.1)),
            patience: Arc::default(),
            hook: None,
        };
        Ok(Self {
            chain: Arc::new(chain),
            error: None,
        })
    }

    /// The chain's routes, as they were given.
    #[doc(hidden)]
    pub fn routes(&self) -> impl Iterator<Item = &P::Route> {
        self.chain.links.iter().flat_map(Link::routes)
    }

    /// Which kinds of failure move on to the next route. By default all do but `auth` and `invalid_request`.
    /// Local outcomes such as an open circuit always do, and so does a key that has stopped working.
    pub fn on(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.edit().kinds = Some(kinds.into_iter().collect());
        self
    }

    /// The order in which the steps are tried.
    pub fn order(mut self, order: Order) -> Self {
        self.edit().order = order;
        self
    }

    /// Starts a second call sooner than a late one would get it: on the next route, or on the same one if it is the
    /// only one. The first good answer wins and the other call is cancelled, though its provider may bill it.
    pub fn hedge(mut self, hedge: Hedge) -> Self {
        if matches!(hedge, Hedge::Percentile(0 | 101..)) {
            return self.with_error("hedge", "takes a percentile from 1 to 100");
        }
        self.edit().hedge = Some(hedge);
        self
    }

    /// Hedges as a share of requests; 0.1 by default. With 0, two calls never run at once, not even when one is late.
    pub fn hedge_budget(mut self, share: f64) -> Self {
        if !(0.0..=1.0).contains(&share) {
            return self.with_error("hedge_budget", "must be from 0 to 1");
        }
        self.edit().hedge_budget = Arc::new(HedgeBudget::new(share));
        self
    }

    /// Calls `hook` whenever a request moves to another route or gets a second call. Each is also a `tracing` event.
    pub fn on_fallback(
        mut self,
        hook: impl Fn(&FallbackEvent<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.edit().hook = Some(Arc::new(hook));
        self
    }

    fn edit(&mut self) -> &mut Chain<P> {
        Arc::make_mut(&mut self.chain)
    }

    fn with_error(mut self, key: &str, cause: &str) -> Self {
        self.error.get_or_insert(ConfigError::new(key, cause));
        self
    }
}

fn check_links<P: Protocol>(links: &[Link<P>]) -> Result<(), ConfigError> {
    let routes = links.iter().flat_map(Link::routes);
    let routes: Vec<&RouteInfo> = routes.map(AsRef::as_ref).collect();
    let has_empty_group = links.iter().any(|link| link.members.is_empty());
    if has_empty_group || !(1..=MAX_ROUTES).contains(&routes.len()) {
        let cause = format!("needs 1 to {MAX_ROUTES} routes, and no empty group");
        return Err(ConfigError::new("chain", cause));
    }
    for (index, route) in routes.iter().enumerate() {
        let name = route.name();
        route
            .check()
            .map_err(|error| error.under(format_args!("routes.{name:?}")))?;
        if routes[..index].iter().any(|it| it.name() == name) {
            return Err(ConfigError::new("chain", format!("names {name:?} twice")));
        }
    }
    Ok(())
}

impl<P: Protocol> Clone for FallbackLayer<P> {
    fn clone(&self) -> Self {
        Self {
            chain: self.chain.clone(),
            error: self.error.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for FallbackLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FallbackLayer")
            .field("chain", &self.chain.links)
            .field("order", &self.chain.order)
            .field("hedge", &self.chain.hedge)
            .finish_non_exhaustive()
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for FallbackLayer<P> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let chain = &*self.chain;
        chain.hedge_budget.earn();
        let plan = plan(&chain.links, chain.order, &call)?;
        Race::new(chain, plan, call).run(next).await
    }

    fn check(&self) -> Result<(), ConfigError> {
        if self.chain.hedge.is_some() && !self.chain.hedge_budget.allows_overlap() {
            return Err(ConfigError::new("hedge", "needs a hedge_budget above 0"));
        }
        self.error.clone().map_or(Ok(()), Err)
    }

    fn has_providers(&self) -> bool {
        let mut members = self.chain.links.iter().flat_map(|link| &link.members);
        members.any(|member| member.backend.is_some() || P::has_address(&member.route))
    }
}
