use std::{collections::BTreeMap, fmt, time::Duration};

use llm_breaker::BreakerLayer;
use llm_cache::CacheLayer;
use llm_core::{ConfigError, Custom, Kind, Protocol, SizeLimits, Step};
use llm_fallback::{DegradeLayer, FallbackEvent, FallbackLayer, Hedge, Link, Order};
use llm_http::{Http, Route, StreamUsage};
use llm_limit::{LimitLayer, QuotaLayer};
use llm_observe::ObserveLayer;
use llm_provider::{PromptCacheLayer, TranslateLayer};
use llm_retry::{DeadlineLayer, RetryLayer, ShrinkLayer, TimeoutLayer};
#[cfg(feature = "validate")]
use llm_validate::ValidateLayer;

use super::{
    order::{CacheSetup, assemble},
    steps::Steps,
};
use crate::{Preset, RouteLayers, Shared, Stack, affinity::Affinity};

type ChainSetting<P> = Box<dyn FnOnce(FallbackLayer<P>) -> FallbackLayer<P> + Send + Sync>;

/// Takes layers in any order and puts them in the canonical one.
///
/// Unless told otherwise, a stack has a deadline of 10 minutes, the default retry and breaker, and holds each
/// answer to its request's own schema. With no route, requests go to the backend as they came.
pub struct StackBuilder<P: Protocol = Http> {
    pub(crate) name: Option<String>,
    pub(crate) shared: Option<Shared>,
    pub(crate) limits: SizeLimits,
    pub(crate) observe: Option<ObserveLayer>,
    pub(crate) degrade: Option<DegradeLayer<P>>,
    pub(crate) cache: Option<CacheLayer<P>>,
    pub(crate) deadline: DeadlineLayer,
    pub(crate) quota: Option<QuotaLayer<P>>,
    pub(crate) links: Vec<Link<P>>,
    pub(crate) chain_settings: Vec<ChainSetting<P>>,
    #[cfg(feature = "validate")]
    pub(crate) validate: Option<ValidateLayer<P>>,
    pub(crate) each_request: Steps<P>,
    pub(crate) each_attempt: Steps<P>,
    pub(crate) shrink: Option<ShrinkLayer<P>>,
    pub(crate) each_route: RouteLayers<P>,
    pub(crate) overrides: BTreeMap<String, RouteLayers<P>>,
    pub(crate) preset: Preset,
    translate: TranslateLayer,
    prompt_cache: Option<PromptCacheLayer>,
    #[cfg(feature = "semantic")]
    pub(crate) semantic: Option<crate::SemanticLayer>,
}

impl StackBuilder {
    /// Translates with this layer, which can be strict or have a table of models of its own.
    pub fn translate(self, translate: TranslateLayer) -> Self {
        Self { translate, ..self }
    }

    /// Marks the stable start of each prompt for the provider's own cache.
    pub fn prompt_cache(self, prompt_cache: PromptCacheLayer) -> Self {
        Self {
            prompt_cache: Some(prompt_cache),
            ..self
        }
    }

    /// Answers a question from the stored answer to one that means the same. Hits are held to the stack's
    /// contract, and its invalidator reaches them.
    #[cfg(feature = "semantic")]
    pub fn semantic(self, semantic: crate::SemanticLayer) -> Self {
        Self {
            semantic: Some(semantic),
            ..self
        }
    }

    /// The largest request and answer; 128 MiB each by default.
    pub fn size_limits(self, limits: SizeLimits) -> Self {
        Self { limits, ..self }
    }

    /// The stack, or the first setting that cannot work.
    pub fn build(mut self) -> Result<Stack, ConfigError> {
        #[cfg(feature = "validate")]
        self.validate.get_or_insert_with(|| self.preset.validate());
        if self.each_route.limit.is_none() {
            self.each_route.limit = Some(LimitLayer::new().limit(self.preset.limit())?);
        }
        let mut translate = Steps::default();
        translate.push(std::mem::take(&mut self.translate));
        translate.push_some(self.prompt_cache.take());
        translate.push(StreamUsage::default());
        let semantic = self.semantic_step();
        let holders = self.shared.as_ref().map(|shared| shared.holders.clone());
        let affinity = |routes: &[Route]| {
            let mut steps = Steps::default();
            steps.push_some(Affinity::new(routes, holders));
            steps
        };
        assemble(self, semantic, affinity, &translate)
    }

    #[cfg(feature = "semantic")]
    fn semantic_step(&self) -> impl FnOnce(&CacheSetup<Http>) -> Steps<Http> + use<> {
        use crate::{SemanticLayer, set::Set};

        let semantic = self.semantic.clone();
        let store = self.shared.as_ref().map(|shared| shared.semantic.clone());
        |caches| {
            let store = store.unwrap_or_else(|| (&caches.invalidator).into());
            let mut steps = Steps::default();
            steps.push_some(semantic.map(|semantic| {
                semantic
                    .namespace(caches.namespace.clone())
                    .sharing(&store)
                    .set_some(caches.contract.clone(), SemanticLayer::contract)
            }));
            steps
        }
    }

    #[cfg(not(feature = "semantic"))]
    fn semantic_step(&self) -> impl FnOnce(&CacheSetup<Http>) -> Steps<Http> + use<> {
        |_| Steps::default()
    }
}

impl<Req, Res, Err> StackBuilder<Custom<Req, Res, Err>>
where
    Req: Clone + Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    /// The stack, or the first setting that cannot work.
    pub fn build(self) -> Result<Stack<Custom<Req, Res, Err>>, ConfigError> {
        assemble(
            self,
            |_| Steps::default(),
            |_| Steps::default(),
            &Steps::default(),
        )
    }
}

impl<P: Protocol<Request: Clone>> StackBuilder<P> {
    pub(crate) fn new() -> Self {
        Self {
            name: None,
            shared: None,
            limits: SizeLimits::DEFAULT,
            observe: None,
            degrade: None,
            cache: None,
            deadline: DeadlineLayer::default(),
            quota: None,
            links: Vec::new(),
            chain_settings: Vec::new(),
            #[cfg(feature = "validate")]
            validate: None,
            each_request: Steps::default(),
            each_attempt: Steps::default(),
            shrink: None,
            each_route: RouteLayers::new(),
            overrides: BTreeMap::new(),
            preset: Preset::Standard,
            translate: TranslateLayer::new(),
            prompt_cache: None,
            #[cfg(feature = "semantic")]
            semantic: None,
        }
    }

    /// The policy's name in metrics, logs, budgets and cache keys; `default` if not given.
    ///
    /// A stack with no name shares no cached answer with any other, unless its cache has a namespace.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Shares circuits, limits, budgets and cache memory with every other stack that is given `shared`, in place
    /// of whatever the layers were given themselves.
    pub fn sharing(self, shared: &Shared) -> Self {
        Self {
            shared: Some(shared.clone()),
            ..self
        }
    }

    /// Takes the retry, breaker, limit and validation that were not given from `preset`.
    pub fn preset(self, preset: Preset) -> Self {
        Self { preset, ..self }
    }

    /// Adds a step to the chain: a [`Route`], a name or a [`Link`].
    pub fn route(mut self, link: impl Into<Link<P>>) -> Self {
        self.links.push(link.into());
        self
    }

    /// Gives the route `name` layers of its own.
    pub fn for_route(mut self, name: impl Into<String>, layers: RouteLayers<P>) -> Self {
        self.overrides.insert(name.into(), layers);
        self
    }

    /// The time for the whole request, up to a stream's first content.
    pub fn deadline(self, limit: Duration) -> Self {
        Self {
            deadline: DeadlineLayer::new(limit),
            ..self
        }
    }

    /// Each route's retries.
    pub fn retry(self, retry: RetryLayer) -> Self {
        Self {
            each_route: self.each_route.retry(retry),
            ..self
        }
    }

    /// Each route's breaker.
    pub fn breaker(self, breaker: BreakerLayer) -> Self {
        Self {
            each_route: self.each_route.breaker(breaker),
            ..self
        }
    }

    /// Each route's limits.
    pub fn limit(self, limit: LimitLayer<P>) -> Self {
        Self {
            each_route: self.each_route.limit(limit),
            ..self
        }
    }

    /// Each route's attempt timeouts.
    pub fn timeout(self, timeout: TimeoutLayer) -> Self {
        Self {
            each_route: self.each_route.timeout(timeout),
            ..self
        }
    }

    /// Caches answers. Hits are held to the stack's contract, as well as to any of the cache's own.
    pub fn cache(self, cache: CacheLayer<P>) -> Self {
        Self {
            cache: Some(cache),
            ..self
        }
    }

    /// The contract for every route's answers, and for cached and degraded ones.
    #[cfg(feature = "validate")]
    pub fn validate(mut self, validate: ValidateLayer<P>) -> Self {
        self.validate = Some(validate);
        self
    }

    /// Adds a [`Step`] of your own that runs once for each request, before the cache. Later ones go inside earlier ones.
    pub fn each_request(mut self, step: impl Step<P>) -> Self {
        self.each_request.push(step);
        self
    }

    /// Adds a [`Step`] of your own that runs once for each call to a provider, on the request in the route's format.
    /// A failure that it returns is retried, counted and fallen back from like the provider's.
    pub fn each_attempt(mut self, step: impl Step<P>) -> Self {
        self.each_attempt.push(step);
        self
    }

    /// Stands in when no route can answer.
    pub fn degrade(self, degrade: DegradeLayer<P>) -> Self {
        Self {
            degrade: Some(degrade),
            ..self
        }
    }

    /// Tenants' limits, and budgets.
    pub fn quota(self, quota: QuotaLayer<P>) -> Self {
        Self {
            quota: Some(quota),
            ..self
        }
    }

    /// Runs a request that is too long for a route again, smaller, before moving on.
    pub fn shrink(self, shrink: ShrinkLayer<P>) -> Self {
        Self {
            shrink: Some(shrink),
            ..self
        }
    }

    /// Reports requests through `observe`, such as one with a listener, instead of a plain one.
    pub fn observe(self, observe: ObserveLayer) -> Self {
        Self {
            observe: Some(observe),
            ..self
        }
    }

    /// See [`FallbackLayer::hedge`].
    pub fn hedge(self, hedge: Hedge) -> Self {
        self.set_chain(move |chain| chain.hedge(hedge))
    }

    /// See [`FallbackLayer::hedge_budget`].
    pub fn hedge_budget(self, share: f64) -> Self {
        self.set_chain(move |chain| chain.hedge_budget(share))
    }

    /// See [`FallbackLayer::order`].
    pub fn order(self, order: Order) -> Self {
        self.set_chain(move |chain| chain.order(order))
    }

    /// See [`FallbackLayer::on`].
    pub fn fall_back_on(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        let kinds: Vec<_> = kinds.into_iter().collect();
        self.set_chain(move |chain| chain.on(kinds))
    }

    /// See [`FallbackLayer::on_fallback`].
    pub fn on_fallback(self, hook: impl Fn(&FallbackEvent<'_>) + Send + Sync + 'static) -> Self {
        self.set_chain(move |chain| chain.on_fallback(hook))
    }

    fn set_chain(
        mut self,
        set: impl FnOnce(FallbackLayer<P>) -> FallbackLayer<P> + Send + Sync + 'static,
    ) -> Self {
        self.chain_settings.push(Box::new(set));
        self
    }
}

impl<P: Protocol> fmt::Debug for StackBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackBuilder")
            .field("name", &self.name)
            .field("chain", &self.links)
            .finish_non_exhaustive()
    }
}
