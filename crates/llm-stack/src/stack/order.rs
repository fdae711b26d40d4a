//! The canonical order.

use std::sync::Arc;

use llm_breaker::{BreakerLayer, Circuits};
use llm_cache::{CacheLayer, Invalidator, Namespace, reuse::Fingerprint};
use llm_core::{Call, ConfigError, Contract, Next, Outcome, Protocol, RouteInfo, Step};
use llm_fallback::{DegradeLayer, FallbackLayer};
use llm_limit::LimitLayer;
use llm_observe::ObserveLayer;
use llm_retry::DeadlineLayer;

use super::{Parts, steps::Steps};
use crate::{RouteLayers, Shared, Stack, StackBuilder, set::Set};

/// What a stack's caches have in common.
pub(crate) struct CacheSetup<P: Protocol> {
    pub(crate) namespace: Namespace,
    pub(crate) invalidator: Invalidator,
    pub(crate) contract: Option<Arc<dyn Contract<P>>>,
}

/// Puts the layers in order. `semantic`, `affinity` and `translate` read the wire, so only HTTP has them.
pub(crate) fn assemble<P: Protocol<Request: Clone>>(
    mut layers: StackBuilder<P>,
    semantic: impl FnOnce(&CacheSetup<P>) -> Steps<P>,
    affinity: impl FnOnce(&[P::Route]) -> Steps<P>,
    translate: &Steps<P>,
) -> Result<Stack<P>, ConfigError> {
    let fallback = chain(&mut layers)?;
    let routes: Vec<P::Route> = fallback
        .iter()
        .flat_map(FallbackLayer::routes)
        .cloned()
        .collect();
    let circuits = circuits(&layers);
    let per_route = PerRoute::new(&layers, &routes, &circuits)?;

    let (validate, contract) = validation(&layers);
    let name = layers.name.as_deref().unwrap_or("default");
    let shared = layers.shared.as_ref();
    let own_invalidator = layers.cache.as_ref().map(CacheLayer::invalidator);
    let caches = CacheSetup {
        namespace: namespace(&layers, &routes),
        invalidator: shared
            .map(Shared::invalidator)
            .or(own_invalidator)
            .unwrap_or_default(),
        contract,
    };
    let degrade = layers
        .degrade
        .map(|degrade| degrade.set_some(caches.contract.clone(), DegradeLayer::contract));
    let cache = layers.cache.map(|cache| {
        cache
            .namespace(caches.namespace.clone())
            .set_some(caches.contract.clone(), CacheLayer::contract)
            .set_some(shared.map(Shared::cache), CacheLayer::sharing)
    });
    let quota = layers.quota.map(|quota| {
        let quota = quota.set_some(shared, |quota, shared| {
            quota.sharing(shared.counters(), name)
        });
        quota.routes(&routes)
    });

    let mut steps = Steps::default();
    steps.push(layers.observe.unwrap_or_else(|| ObserveLayer::new(name)));
    steps.push(StartClock(layers.deadline));
    steps.append(&layers.each_request);
    steps.push_some(degrade);
    steps.push_some(cache);
    steps.append(&semantic(&caches));
    steps.push(layers.deadline);
    steps.push_some(quota.transpose()?);
    steps.append(&affinity(&routes));
    steps.push_some(fallback);
    // From here on, each step runs once for each route that is tried.
    steps.append(&validate);
    steps.push_some(layers.shrink);
    steps.push(per_route);
    steps.append(translate);
    steps.append(&layers.each_attempt);
    steps.check()?;

    Ok(Stack::new(Parts {
        routes,
        circuits,
        invalidator: caches.invalidator,
        limits: layers.limits,
        #[cfg(feature = "semantic")]
        semantic: layers.semantic,
        steps,
    }))
}

fn chain<P: Protocol>(
    layers: &mut StackBuilder<P>,
) -> Result<Option<FallbackLayer<P>>, ConfigError> {
    if layers.links.is_empty() {
        if layers.chain_settings.is_empty() {
            return Ok(None);
        }
        let cause = "is empty, so its settings, such as `hedge` and `order`, cannot apply";
        return Err(ConfigError::new("chain", cause));
    }
    let chain = FallbackLayer::of_links(std::mem::take(&mut layers.links))?;
    Ok(Some(
        layers
            .chain_settings
            .drain(..)
            .fold(chain, |chain, set| set(chain)),
    ))
}

/// The validate layer, as a step and as a contract.
#[cfg(feature = "validate")]
fn validation<P: Protocol<Request: Clone>>(
    layers: &StackBuilder<P>,
) -> (Steps<P>, Option<Arc<dyn Contract<P>>>) {
    let schemas = layers.shared.as_ref().map(|shared| &shared.schemas);
    let validate = layers.validate.clone();
    let validate = validate.map(|it| it.set_some(schemas, llm_validate::ValidateLayer::sharing));
    let mut steps = Steps::default();
    steps.push_some(validate.clone());
    (steps, validate.map(|validate| Arc::new(validate) as _))
}

#[cfg(not(feature = "validate"))]
fn validation<P: Protocol>(_: &StackBuilder<P>) -> (Steps<P>, Option<Arc<dyn Contract<P>>>) {
    (Steps::default(), None)
}

/// One set of circuits serves all of a stack's routes, also those that have a breaker of their own.
fn circuits<P: Protocol>(layers: &StackBuilder<P>) -> Circuits {
    let shared = layers.shared.as_ref().map(Shared::circuits);
    let own = layers
        .each_route
        .breaker
        .as_ref()
        .map(BreakerLayer::circuits);
    shared.or(own).cloned().unwrap_or_default()
}

/// Answers from other routes, or from these with other overrides, are not this policy's.
fn namespace<P: Protocol>(layers: &StackBuilder<P>, routes: &[P::Route]) -> Namespace {
    let digest = |route| *Fingerprint::of_parts(P::route_identity(route)).as_bytes();
    let chain: Vec<u8> = routes.iter().flat_map(digest).collect();
    let own = layers.cache.as_ref().map(CacheLayer::current_namespace);
    own.cloned()
        .unwrap_or_default()
        .in_stack(layers.name.as_deref(), &chain)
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
struct PerRoute<P: Protocol> {
    named: Arc<[(RouteInfo, Steps<P>)]>,
    /// For a stack with no chain, and for routes that have no layers of their own.
    usual: Steps<P>,
}

impl<P: Protocol<Request: Clone>> PerRoute<P> {
    fn new(
        layers: &StackBuilder<P>,
        routes: &[P::Route],
        circuits: &Circuits,
    ) -> Result<Self, ConfigError> {
        let steps_of = |own: RouteLayers<P>| {
            let own = own.or(&layers.each_route);
            let counters = layers.shared.as_ref().map(Shared::counters);
            let mut steps = Steps::default();
            steps.push(own.retry.unwrap_or_else(|| layers.preset.retry()));
            steps.push(
                own.breaker
                    .unwrap_or_else(|| layers.preset.breaker())
                    .sharing(circuits),
            );
            steps.push_some(
                own.limit
                    .map(|limit| limit.set_some(counters, LimitLayer::sharing)),
            );
            steps.push(own.timeout.unwrap_or_default());
            steps
        };
        let mut named = Vec::new();
        for (name, own) in &layers.overrides {
            let Some(route) = routes
                .iter()
                .map(AsRef::as_ref)
                .find(|route| route.name() == name)
            else {
                return Err(ConfigError::new(
                    "for_route",
                    format!("{name:?} is not in the chain"),
                ));
            };
            named.push((route.clone(), steps_of(own.clone())));
        }
        Ok(Self {
            named: named.into(),
            usual: steps_of(RouteLayers::new()),
        })
    }
}

impl<P: Protocol> Clone for PerRoute<P> {
    fn clone(&self) -> Self {
        Self {
            named: self.named.clone(),
            usual: self.usual.clone(),
        }
    }
}

impl<P: Protocol> Step<P> for PerRoute<P> {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        let chosen = call.cx.route().map(RouteInfo::name);
        let named = self
            .named
            .iter()
            .find(|(route, _)| Some(route.name()) == chosen);
        named
            .map_or(&self.usual, |(_, steps)| steps)
            .run(call, next)
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.usual.check()?;
        self.named.iter().try_for_each(|(route, steps)| {
            steps
                .check()
                .map_err(|error| error.under(format_args!("routes.{:?}", route.name())))
        })
    }
}
