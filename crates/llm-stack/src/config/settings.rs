//! The tables of a configuration file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use llm_core::{Kind, Price};
use llm_fallback::Order;
use llm_limit::Budgets;
use llm_provider::Models;

use super::{
    BreakerSettings, CacheSettings, ChainStep, DegradeSettings, HedgeSetting, ProviderSettings,
    RetrySettings, SemanticSettings, Share, Time, ValidateSettings, table,
};
use crate::Preset;

table! {
    /// A whole file.
    pub struct Settings {
        /// A file of prices and output caps, in the format of LiteLLM's or models.dev's list of models.
        pub catalog: Option<PathBuf>,
        /// Where models are served, by the name that routes begin with.
        #[serde(default)]
        pub providers: BTreeMap<String, ProviderSettings>,
        /// Settings of single routes, by `provider/model`.
        #[serde(default)]
        pub routes: BTreeMap<String, RouteSettings>,
        /// What models and services take, over what is built in. A later row overrides an earlier one.
        #[serde(default)]
        pub models: Models,
        /// The stacks to build, by name.
        #[serde(default)]
        pub policies: BTreeMap<String, PolicySettings>,
        /// Limits and budgets of single tenants, over all policies.
        #[serde(default)]
        pub tenants: BTreeMap<String, QuotaSettings>,
    }
}

/// One route, in every policy that uses it. Its retry, breaker and timeout keys override the policy's.
#[derive(Clone, Default, PartialEq, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RouteSettings {
    /// Requests a minute.
    pub rpm: Option<u64>,
    /// Tokens a minute.
    pub tpm: Option<u64>,
    /// Calls at once.
    pub max_in_flight: Option<u32>,
    /// How much of `rpm` may go at once, as time's worth; half a second's by default.
    pub burst: Option<Time>,
    /// Finds a cap on calls in flight from the provider's refusals.
    pub adaptive: Option<bool>,
    /// USD per million tokens.
    pub price: Option<Price>,
    /// Retries.
    #[serde(default)]
    pub retry: RetrySettings,
    /// The circuit breaker.
    #[serde(default)]
    pub breaker: BreakerSettings,
    /// The time to a whole answer, or to a stream's first content.
    pub attempt_timeout: Option<Time>,
    /// The time to a stream's first content, in place of `attempt_timeout`.
    pub first_content_timeout: Option<Time>,
    /// How long a stream may go without more content.
    pub idle_timeout: Option<Time>,
    /// Top-level members to set in every request, in the route's own wire format.
    #[serde(default)]
    pub set: BTreeMap<String, serde_json::Value>,
    /// Top-level members to remove from every request.
    #[serde(default)]
    pub remove: Vec<String>,
}

// `set` can hold a system prompt.
impl std::fmt::Debug for RouteSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RouteSettings")
            .field("set", &self.set.keys())
            .finish_non_exhaustive()
    }
}

table! {
    /// One stack. Only `chain` is required.
    pub struct PolicySettings {
        /// The routes to try, the preferred one first.
        pub chain: Vec<ChainStep>,
        /// The starting point for the other settings.
        #[serde(default)]
        pub preset: Preset,
        /// The time for the whole request, up to a stream's first content; 10 minutes by default.
        pub deadline: Option<Time>,
        /// The time for one attempt to give a whole answer, or a stream's first content.
        pub attempt_timeout: Option<Time>,
        /// The time for one attempt to give a stream's first content, in place of `attempt_timeout`.
        pub first_content_timeout: Option<Time>,
        /// How long a stream may go without more content; 5 minutes by default.
        pub idle_timeout: Option<Time>,
        /// Multiplies the attempt timeouts with each retry.
        pub timeout_growth: Option<f64>,
        /// Retries on each route.
        #[serde(default)]
        pub retry: RetrySettings,
        /// Each route's circuit breaker.
        #[serde(default)]
        pub breaker: BreakerSettings,
        /// The kinds of failure that move on to the next route; all but `auth` and `invalid_request` by default.
        pub fall_back_on: Option<Vec<Kind>>,
        /// The order in which the chain's steps are tried.
        #[serde(default)]
        pub order: Order,
        /// Starts a second call beside a slow one.
        pub hedge: Option<HedgeSetting>,
        /// Overlapping calls as a share of requests; 0.1 by default.
        pub hedge_budget: Option<Share>,
        /// The response cache.
        pub cache: Option<CacheSettings>,
        /// The semantic cache, in builds with the feature `semantic`.
        pub semantic: Option<SemanticSettings>,
        /// Rules for answers, besides each request's own schema.
        #[serde(default)]
        pub validate: ValidateSettings,
        /// What all tenants together may spend through this policy: one budget or a list.
        #[serde(default)]
        pub budget: Budgets,
        /// The limits and budget of each tenant that has none of its own.
        pub each_tenant: Option<QuotaSettings>,
        /// The answer when no route has one.
        pub degrade: Option<DegradeSettings>,
        /// Drops the oldest turns of a conversation that is too long for a route.
        #[serde(default)]
        pub shrink: bool,
        /// Marks the stable start of each prompt for the provider's own cache.
        #[serde(default)]
        pub prompt_cache: bool,
        /// Whether translation may leave out hints, unknown members and hosted tools.
        #[serde(default)]
        pub translation: Translation,
    }
}

/// What translation does with a hint, an unknown member or a hosted tool that a route has no place for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Translation {
    /// Leaves it out, and names it.
    #[default]
    Lenient,
    /// Moves on to the next route.
    Strict,
}

table! {
    /// What one tenant may use.
    pub struct QuotaSettings {
        /// Requests a minute.
        pub rpm: Option<u64>,
        /// Tokens a minute.
        pub tpm: Option<u64>,
        /// Requests at once.
        pub max_in_flight: Option<u32>,
        /// What it may spend: one budget or a list.
        #[serde(default)]
        pub budget: Budgets,
        /// The only policies that the program lets it use, so that a USD budget needs no prices in the others.
        #[serde(skip)]
        pub policies: Option<BTreeSet<String>>,
    }
}
