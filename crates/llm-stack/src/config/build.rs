//! From settings to stacks.

use std::{collections::BTreeMap, path::Path};

use llm_core::ConfigError;
use llm_fallback::{DegradeLayer, Link};
use llm_http::Route;
use llm_limit::{Limit, LimitLayer, Tenants};
use llm_provider::{Models, PromptCacheLayer, TranslateLayer};
use llm_retry::{ShrinkLayer, TimeoutLayer};

use super::{
    ChainStep, HedgeSetting, PolicySettings, RouteSettings, Settings, Share, Time, Translation,
    parse, prices::Prices,
};
use crate::{RouteLayers, Shared, Stack, StackBuilder, set::Set};

impl Stack {
    /// The stack of `policy` in the TOML `text`. Keys come from the environment.
    pub fn from_toml(text: &str, policy: &str) -> Result<Self, ConfigError> {
        parse::<Settings>(text)?
            .builder(policy, process_env)?
            .build()
    }

    /// The stack of `policy` in a TOML file. Keys come from the environment.
    pub fn from_file(path: impl AsRef<Path>, policy: &str) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        Settings::from_file(path)?
            .builder(policy, process_env)
            .and_then(|builder| builder.build())
            .map_err(|it| it.in_file(path))
    }
}

fn process_env(variable: &str) -> Option<String> {
    std::env::var(variable).ok()
}

impl Settings {
    /// Reads a TOML file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path)
            .map_err(|error| ConfigError::new(path.display().to_string(), error))?;
        Ok(parse::<Self>(&text)
            .map_err(|error| error.in_file(path))?
            .beside(path))
    }

    /// Takes the paths in these settings as relative to the file at `path`.
    pub fn beside(mut self, path: &Path) -> Self {
        if let Some(catalog) = &mut self.catalog {
            *catalog = path.with_file_name(&*catalog);
        }
        for provider in self.providers.values_mut() {
            provider.beside(path);
        }
        for file in self
            .policies
            .values_mut()
            .filter_map(|policy| policy.validate.schema_file.as_mut())
        {
            *file = path.with_file_name(&*file);
        }
        for semantic in self
            .policies
            .values_mut()
            .filter_map(|policy| policy.semantic.as_mut())
        {
            semantic.beside = path.to_owned();
        }
        self
    }

    /// Every policy's stack, by name, all sharing `shared`. `env` looks up environment variables.
    pub fn build(
        &self,
        shared: &Shared,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<BTreeMap<String, Stack>, ConfigError> {
        self.build_with(env, |_, builder| builder.sharing(shared))
    }

    /// As [`build`](Self::build), with `finish` adding to each policy's builder what TOML cannot say.
    pub fn build_with(
        &self,
        env: impl Fn(&str) -> Option<String>,
        finish: impl Fn(&str, StackBuilder) -> StackBuilder,
    ) -> Result<BTreeMap<String, Stack>, ConfigError> {
        let is_used = |name: &str| {
            let mut steps = self.policies.values().flat_map(|policy| &policy.chain);
            let mut semantic = self
                .policies
                .values()
                .filter_map(|policy| policy.semantic.as_ref());
            steps.any(|step| step.routes().iter().any(|(used, _)| *used == name))
                || semantic.any(|semantic| semantic.embedder == name || semantic.verifier == name)
        };
        // Most likely a misspelt name, which would leave the real route without its limits.
        for (name, own) in self.routes.iter().filter(|(name, _)| !is_used(name)) {
            let wildcard = format!("{}/*", Route::new(name).provider());
            let cause = match is_used(&wildcard) {
                true if own.has_only_a_price() => continue,
                true => format!("is reached only through {wildcard}, so it takes only a `price`"),
                false => "is in no policy's chain".into(),
            };
            return Err(ConfigError::new(format!("routes.{name:?}"), cause));
        }
        let prices = Prices::read(self)?;
        let tenants = self.tenant_table()?;
        let build = |name: &String| {
            let stack = finish(name, self.builder_with(name, &env, &prices, &tenants)?).build();
            Ok((
                name.clone(),
                stack.map_err(|error| error.under(format_args!("policies.{name}")))?,
            ))
        };
        self.policies.keys().map(build).collect()
    }

    /// A builder with the settings of the policy `name`, to add closures to. `env` looks up environment variables.
    pub fn builder(
        &self,
        name: &str,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<StackBuilder, ConfigError> {
        self.builder_with(name, env, &Prices::read(self)?, &self.tenant_table()?)
    }

    fn builder_with(
        &self,
        name: &str,
        env: impl Fn(&str) -> Option<String>,
        prices: &Prices,
        tenants: &Tenants,
    ) -> Result<StackBuilder, ConfigError> {
        let key = format!("policies.{name}");
        let policy = self
            .policies
            .get(name)
            .ok_or_else(|| ConfigError::new(&key, "there is no such policy"))?;
        let mut models = Models::new();
        let mut builder = policy
            .builder()
            .map_err(|error| error.under(&key))?
            .name(name);
        for step in &policy.chain {
            let mut members = Vec::new();
            let policy_name = name;
            for (name, weight) in step.routes() {
                let own = self.routes.get(name).cloned().unwrap_or_default();
                let layers = own
                    .layers(policy)
                    .map_err(|error| error.under(format_args!("routes.{name:?}")))?;
                let routes = self.routes_named(name, &format!("{key}.chain"), &env)?;
                // A route's keys divide its weight among them.
                let weight = (u64::from(weight) << 8).div_ceil(routes.len() as u64);
                let weight = u32::try_from(weight).unwrap_or(u32::MAX);
                models.extend(prices.output_caps(&routes[0]));
                for route in routes {
                    let route = prices.apply(route);
                    if !route.as_ref().is_priced() {
                        self.check_unpriced(policy_name, name)?;
                    }
                    builder = builder.for_route(route.name(), layers.clone());
                    members.push((route.alias(policy_name), weight));
                }
            }
            builder = builder.route(Link::group(members));
        }
        if let Some(semantic) = &policy.semantic {
            let key = format!("{key}.semantic");
            let route = |member: &str, name: &str| {
                let mut routes = self.routes_named(name, &format!("{key}.{member}"), &env)?;
                Ok::<_, ConfigError>(routes.swap_remove(0))
            };
            builder = semantic.add_to(builder, &key, route)?;
        }
        if !policy.budget.is_empty() || policy.each_tenant.is_some() || !self.tenants.is_empty() {
            let quota = policy.quota(tenants).map_err(|error| error.under(&key))?;
            builder = builder.quota(quota);
        }
        // The user's own rows come last, so that they override the catalogue's.
        self.models.check()?;
        models.extend(self.models.clone());
        let translate = TranslateLayer::new().models(models);
        Ok(builder.translate(match policy.translation {
            Translation::Lenient => translate,
            Translation::Strict => translate.strict(),
        }))
    }

    /// The route `name` with its provider's settings and its own: one for each of the provider's keys.
    fn routes_named(
        &self,
        name: &str,
        named_at: &str,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Route>, ConfigError> {
        let wrong = |cause: String| ConfigError::new(named_at, cause);
        let route = Route::new(name);
        if !name.contains('/') || route.check().is_err() {
            return Err(wrong(format!("{name:?} is not of the form provider/model")));
        }
        let key = format!("providers.{}", route.provider());
        let provider = self
            .providers
            .get(route.provider())
            .ok_or_else(|| wrong(format!("{name:?} needs [{key}]")))?;
        let routes = provider
            .routes(name, env)
            .map_err(|error| error.under(key))?;
        let own = self.routes.get(name).cloned().unwrap_or_default();
        routes.into_iter().map(|route| own.apply(route)).collect()
    }
}

impl RouteSettings {
    fn has_only_a_price(&self) -> bool {
        let only_price = Self {
            price: self.price,
            ..Self::default()
        };
        *self == only_price
    }

    fn apply(&self, route: Route) -> Result<Route, ConfigError> {
        let route = self
            .set
            .iter()
            .fold(route, |route, (member, value)| route.set(member, value));
        let route = self
            .remove
            .iter()
            .fold(route, Route::remove)
            .set_some(self.price, Route::priced);
        route
            .check()
            .map_err(|error| error.under(format_args!("routes.{:?}", route.name())))?;
        Ok(route)
    }

    fn layers(&self, policy: &PolicySettings) -> Result<RouteLayers, ConfigError> {
        let limit = policy
            .preset
            .limit()
            .rpm(self.rpm)
            .tpm(self.tpm)
            .max_in_flight(self.max_in_flight);
        let limit = limit
            .set_time(self.burst, Limit::burst)
            .set_some(self.adaptive, Limit::adaptive);
        let timeout = timeouts(
            policy.timeout()?,
            [
                self.attempt_timeout,
                self.first_content_timeout,
                self.idle_timeout,
            ],
        )?;
        Ok(RouteLayers::new()
            .retry(self.retry.apply(policy.retry.apply(policy.preset.retry())))
            .breaker(
                self.breaker
                    .apply(policy.breaker.apply(policy.preset.breaker())),
            )
            .limit(LimitLayer::new().limit(limit)?)
            .timeout(timeout))
    }
}

impl PolicySettings {
    fn builder(&self) -> Result<StackBuilder, ConfigError> {
        if self.chain.is_empty() || self.chain.contains(&ChainStep::Group(BTreeMap::new())) {
            return Err(ConfigError::new(
                "chain",
                "needs at least one route, and no empty group",
            ));
        }
        if self
            .degrade
            .as_ref()
            .is_some_and(|degrade| degrade.text.trim().is_empty())
        {
            return Err(ConfigError::new("degrade.text", "must not be empty"));
        }
        self.timeout()?;
        Ok(Stack::builder()
            .preset(self.preset)
            .order(self.order)
            .validate(
                self.validate
                    .apply(self.preset.validate())
                    .map_err(|error| error.under("validate"))?,
            )
            .set_time(positive("deadline", self.deadline)?, StackBuilder::deadline)
            .set_some(self.fall_back_on.clone(), StackBuilder::fall_back_on)
            .set_some(self.hedge, |builder, HedgeSetting(hedge)| {
                builder.hedge(hedge)
            })
            .set_some(self.hedge_budget, |builder, Share(share)| {
                builder.hedge_budget(share)
            })
            .set_some(self.cache.as_ref(), |builder, cache| {
                builder.cache(cache.layer())
            })
            .set_some(self.degrade.as_ref(), |builder, degrade| {
                builder.degrade(DegradeLayer::text(&degrade.text))
            })
            .set_some(
                self.shrink.then(ShrinkLayer::drop_oldest_turns),
                StackBuilder::shrink,
            )
            .set_some(
                self.prompt_cache.then(PromptCacheLayer::new),
                StackBuilder::prompt_cache,
            ))
    }

    fn timeout(&self) -> Result<TimeoutLayer, ConfigError> {
        if self
            .timeout_growth
            .is_some_and(|factor| !(1.0..=100.0).contains(&factor))
        {
            return Err(ConfigError::new("timeout_growth", "must be from 1 to 100"));
        }
        let timeout = TimeoutLayer::new().set_some(self.timeout_growth, TimeoutLayer::growth);
        timeouts(
            timeout,
            [
                self.attempt_timeout,
                self.first_content_timeout,
                self.idle_timeout,
            ],
        )
    }
}

fn timeouts(
    timeout: TimeoutLayer,
    [attempt, first_content, idle]: [Option<Time>; 3],
) -> Result<TimeoutLayer, ConfigError> {
    Ok(timeout
        .set_time(positive("attempt_timeout", attempt)?, TimeoutLayer::attempt)
        .set_time(
            positive("first_content_timeout", first_content)?,
            TimeoutLayer::first_content,
        )
        .set_time(positive("idle_timeout", idle)?, TimeoutLayer::idle))
}

/// Zero means "no limit" to some programs. Here it would fail every request.
pub(super) fn positive(key: &str, time: Option<Time>) -> Result<Option<Time>, ConfigError> {
    match time {
        Some(Time(time)) if time.is_zero() => Err(ConfigError::new(
            key,
            "must be longer than zero; leave it out for the default",
        )),
        _ => Ok(time),
    }
}
