//! The canonical order.

use std::sync::Arc;

use llm_breaker::BreakerLayer;
use llm_cache::reuse::Fingerprint;
use llm_cache::{CacheLayer, Invalidator, Namespace};
use llm_core::{Call, ConfigError, Contract, Next, Outcome, Protocol, RouteInfo, Step};
use llm_fallback::{DegradeLayer, FallbackLayer};
use llm_limit::LimitLayer;
use llm_observe::ObserveLayer;
use llm_retry::DeadlineLayer;

use crate::{RouteLayers, Shared, Stack, StackBuilder, set::Set, stack::Parts};

/// Joins steps, outermost first.
macro_rules! in_order {
    ($last:expr $(,)?) => { $last };
    ($outer:expr, $($inner:expr),+ $(,)?) => { ($outer, in_order!($($inner),+)) };
}

/// `semantic` and `translate` read the wire, so each protocol brings its own.
pub(crate) fn assemble<P: Protocol<Request: Clone>, S: Step<P>>(
    layers: StackBuilder<P>,
    semantic: impl FnOnce(Namespace, Invalidator, Option<Arc<dyn Contract<P>>>) -> S,
    translate: impl Step<P>,
) -> Result<Stack<P>, ConfigError> {
    let (name, shared, deadline) = (&layers.name, layers.shared.as_ref(), layers.deadline);
    let fallback = (!layers.links.is_empty())
        .then(|| FallbackLayer::of_links(layers.links))
        .transpose()?;
    let fallback = fallback.map(|chain| {
        layers
            .chain_settings
            .into_iter()
            .fold(chain, |chain, set| set(chain))
    });
    let routes: Vec<P::Route> = fallback
        .iter()
        .flat_map(FallbackLayer::routes)
        .cloned()
        .collect();
    let infos: Vec<RouteInfo> = routes.iter().map(|route| route.as_ref().clone()).collect();
    if let Some(stray) = layers
        .overrides
        .keys()
        .find(|name| infos.iter().all(|route| route.name() != *name))
    {
        return Err(ConfigError::new(
            "for_route",
            format!("{stray:?} is not in the chain"),
        ));
    }

    let has_providers = fallback.has_providers();

    let contract = || {
        layers
            .validate
            .clone()
            .map(|validate| Arc::new(validate) as Arc<dyn Contract<P>>)
    };
    let degrade = layers
        .degrade
        .map(|degrade| degrade.set_some(contract(), DegradeLayer::contract));
    // Answers from other routes, or from these with other overrides, are not this policy's.
    let chain: Vec<u8> = routes
        .iter()
        .flat_map(|route| *Fingerprint::of_parts(P::route_identity(route)).as_bytes())
        .collect();
    let namespace = Namespace::new(name, chain);
    let cache = layers.cache.map(|cache| {
        let cache = cache
            .namespace(namespace.clone())
            .set_some(contract(), CacheLayer::contract);
        cache.set_some(shared.map(Shared::cache), CacheLayer::sharing)
    });
    let quota = layers
        .quota
        .map(|quota| quota.set_some(shared, |it, shared| it.sharing(shared.counters(), name)));
    let quota = quota.map(|quota| quota.routes(&infos)).transpose()?;

    let circuits = shared.map(Shared::circuits).or(layers
        .each_route
        .breaker
        .as_ref()
        .map(BreakerLayer::circuits));
    let circuits = circuits.cloned().unwrap_or_default();
    let steps_for = |route: Option<&RouteInfo>| {
        let own = route
            .and_then(|route| layers.overrides.get(route.name()))
            .cloned()
            .unwrap_or_default();
        let RouteLayers {
            retry,
            breaker,
            limit,
            timeout,
        } = own.or(&layers.each_route);
        in_order![
            retry.unwrap_or_else(|| layers.preset.retry()),
            breaker
                .unwrap_or_else(|| layers.preset.breaker())
                .sharing(&circuits),
            limit.map(|limit| limit.set_some(shared.map(Shared::counters), LimitLayer::sharing)),
            timeout.unwrap_or_default(),
        ]
    };
    let named = infos
        .iter()
        .map(|route| (route.clone(), steps_for(Some(route))))
        .collect();
    let per_route = PerRoute {
        named,
        other: steps_for(None),
    };

    let invalidator = cache
        .as_ref()
        .map(CacheLayer::invalidator)
        .or(shared.map(Shared::invalidator));
    let invalidator = invalidator.unwrap_or_default();
    let semantic = semantic(namespace, invalidator.clone(), contract());
    let observe = layers.observe.unwrap_or_else(|| ObserveLayer::new(name));
    let steps = in_order![
        in_order![observe, StartClock(deadline), degrade, cache],
        Boxed(in_order![semantic, deadline, quota, fallback]),
        in_order![layers.validate, layers.shrink],
        Boxed(in_order![per_route, translate]),
    ];
    steps.check()?;
    Ok(Stack::new(Parts {
        routes,
        circuits,
        invalidator,
        has_providers,
        limits: layers.limits,
        #[cfg(feature = "semantic")]
        semantic: layers.semantic,
        steps,
    }))
}

/// Puts the future of a step, and of all inside it, on the heap. One future for the whole stack would be more
/// deeply nested than the compiler allows a user's crate by default, and a cache hit would pay for its size.
#[derive(Clone)]
struct Boxed<S>(S);

impl<P: Protocol, S: Step<P>> Step<P> for Boxed<S> {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        Box::pin(self.0.run(call, next))
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.0.check()
    }
}

/// Sets the deadline at entry, so that a request which waits in the cache keeps it.
#[derive(Clone)]
struct StartClock(DeadlineLayer);

impl<P: Protocol> Step<P> for StartClock {
    fn run(
        &self,
        mut call: Call<P>,
        next: &impl Next<P>,
    ) -> impl Future<Output = Outcome<P>> + Send {
        call.cx.limit_to(self.0.limit());
        next.run(call)
    }
}

/// Runs the steps of the route that the chain chose.
#[derive(Clone)]
struct PerRoute<S> {
    named: Arc<[(RouteInfo, S)]>,
    other: S,
}

impl<P: Protocol, S: Step<P>> Step<P> for PerRoute<S> {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        let chosen = call.cx.route().map(RouteInfo::name);
        let named = self
            .named
            .iter()
            .find(|(route, _)| Some(route.name()) == chosen);
        named
            .map_or(&self.other, |(_, steps)| steps)
            .run(call, next)
    }

    fn check(&self) -> Result<(), ConfigError> {
        for (route, steps) in &*self.named {
            steps
                .check()
                .map_err(|error| error.under(format_args!("routes.{:?}", route.name())))?;
        }
        self.other.check()
    }
}

/// Stands in for a step that a protocol does not have.
#[derive(Clone)]
pub(crate) struct Pass;

impl<P: Protocol> Step<P> for Pass {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        next.run(call)
    }
}
