//! Each layer's table, and the layer that it makes.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use llm_breaker::BreakerLayer;
use llm_cache::{CacheLayer, Normalise};
use llm_core::{ConfigError, Kind};
use llm_http::Signals;
use llm_retry::{Growth, Jitter, RetryLayer};
use llm_validate::ValidateLayer;

use super::{Share, Time, table};
use crate::set::Set;

table! {
    /// Retries.
    #[derive(PartialEq)]
    pub struct RetrySettings {
        /// How many times a route is tried again; 2 by default.
        pub max_retries: Option<u32>,
        /// The same for the last usable route, if not `max_retries`.
        pub last_route_retries: Option<u32>,
        /// The delay before the first retry; 500 ms by default.
        pub base: Option<Time>,
        /// The longest backoff, and the longest stated wait sat out while another route remains; 8 s by default.
        pub max_delay: Option<Time>,
        /// The longest stated wait sat out on the last route; 60 s by default.
        pub max_wait: Option<Time>,
        /// How the delay grows.
        pub growth: Option<Growth>,
        /// How much of the delay is left to chance.
        pub jitter: Option<Jitter>,
        /// The kinds of failure that are retried.
        pub on: Option<Vec<Kind>>,
        /// Retries as a share of requests, where another route remains; 0.2 by default.
        pub budget: Option<Share>,
        /// Has every failure say `x-should-retry: false`, so that callers' SDKs do not retry it; off by default.
        pub stop_caller_retries: Option<bool>,
    }
}

impl RetrySettings {
    pub(super) fn apply(&self, retry: RetryLayer) -> RetryLayer {
        retry
            .set_some(self.max_retries, RetryLayer::max_retries)
            .set_some(self.last_route_retries, RetryLayer::last_route_retries)
            .set_time(self.base, RetryLayer::base)
            .set_time(self.max_delay, RetryLayer::max_delay)
            .set_time(self.max_wait, RetryLayer::max_wait)
            .set_some(self.growth, RetryLayer::growth)
            .set_some(self.jitter, RetryLayer::jitter)
            .set_some(self.on.clone(), RetryLayer::on)
            .set_some(self.budget, |retry, Share(share)| retry.budget(share))
            .set_some(self.stop_caller_retries, RetryLayer::stop_caller_retries)
    }
}

table! {
    /// A circuit breaker.
    #[derive(PartialEq)]
    pub struct BreakerSettings {
        /// How many failures in a row open the circuit; 5 by default.
        pub failures: Option<NonZeroU32>,
        /// The share of the latest `window` calls whose failure opens it; 0.9 by default.
        pub failure_rate: Option<Share>,
        /// How many calls `failure_rate` looks at, up to 128; 40 by default.
        pub window: Option<NonZeroU32>,
        /// How long an open circuit rests before a probe; 60 s by default.
        pub cooldown: Option<Time>,
        /// The same for a request that has no other route; 1 s by default.
        pub last_route_cooldown: Option<Time>,
        /// Has requests with no other route wait for an open circuit instead of failing at once.
        pub wait_for_recovery: Option<bool>,
        /// How many probes may run at once; 1 by default.
        pub probes: Option<NonZeroU32>,
        /// How many good probes close the circuit; 2 by default.
        pub successes: Option<NonZeroU32>,
        /// The pause after a rate limit that states no wait; 500 ms by default.
        pub pause: Option<Time>,
        /// The longest pause before a probe; 60 s by default.
        pub max_pause: Option<Time>,
    }
}

impl BreakerSettings {
    pub(super) fn apply(&self, breaker: BreakerLayer) -> BreakerLayer {
        let count = |count: Option<NonZeroU32>| count.map(NonZeroU32::get);
        breaker
            .set_some(count(self.failures), BreakerLayer::failures)
            .set_some(self.failure_rate, |breaker, Share(share)| {
                breaker.failure_rate(share)
            })
            .set_some(count(self.window), BreakerLayer::window)
            .set_time(self.cooldown, BreakerLayer::cooldown)
            .set_time(self.last_route_cooldown, BreakerLayer::last_route_cooldown)
            .set_some(self.wait_for_recovery, BreakerLayer::wait_for_recovery)
            .set_some(count(self.probes), BreakerLayer::probes)
            .set_some(count(self.successes), BreakerLayer::successes)
            .set_time(self.pause, BreakerLayer::pause)
            .set_time(self.max_pause, BreakerLayer::max_pause)
    }
}

table! {
    /// The response cache.
    pub struct CacheSettings {
        /// How long an answer is served.
        pub ttl: Time,
        /// How long after that it may still stand in when no route answers.
        pub stale_if_error: Option<Time>,
        /// The differences in the user's text that do not make a request another one.
        pub normalise: Option<Normalise>,
    }
}

impl CacheSettings {
    pub(super) fn layer(&self) -> CacheLayer {
        CacheLayer::new(self.ttl.0)
            .set_time(self.stale_if_error, CacheLayer::stale_if_error)
            .set_some(self.normalise, CacheLayer::normalise)
    }
}

table! {
    /// Rules for answers.
    pub struct ValidateSettings {
        /// A JSON Schema that the text must fit.
        pub schema: Option<serde_json::Value>,
        /// A file that holds such a schema, relative to the configuration file.
        pub schema_file: Option<PathBuf>,
        /// Fields that the text, as JSON, must have: top-level names or JSON pointers.
        pub required: Option<Vec<String>>,
        /// The text must be one of these.
        pub labels: Option<Vec<String>>,
        /// Fields of the text, as JSON, each with the values that it may have.
        #[serde(default)]
        pub field_labels: BTreeMap<String, Vec<String>>,
        /// The fewest characters that the text may have.
        pub min_chars: Option<usize>,
        /// Holds back a stream under a contract until it has passed, so that a bad one can still fall back.
        pub buffer: Option<bool>,
        /// Shows the model what was wrong with its answer and asks once more.
        pub reask: Option<bool>,
    }
}

impl ValidateSettings {
    pub(super) fn apply(&self, validate: ValidateLayer) -> Result<ValidateLayer, ConfigError> {
        let validate = validate
            .try_set(self.schema.as_ref(), ValidateLayer::schema)?
            .try_set(self.schema_file.as_ref(), ValidateLayer::schema_file)?
            .set_some(self.required.as_ref(), ValidateLayer::required)
            .try_set(self.labels.as_ref(), ValidateLayer::labels)?
            .set_some(self.min_chars, ValidateLayer::min_chars)
            .set_some(self.buffer, ValidateLayer::buffer)
            .set_some(self.reask, ValidateLayer::reask);
        self.field_labels
            .iter()
            .try_fold(validate, |validate, (field, labels)| {
                validate.field_labels(field, labels)
            })
    }
}

table! {
    /// The answer when no route has one.
    pub struct DegradeSettings {
        /// Its text.
        pub text: String,
    }
}

table! {
    /// Error signals, each with the kind of failure that it stands for.
    pub struct SignalSettings {
        /// Error codes, types or reasons. A `*` at either end stands for any text.
        #[serde(default)]
        pub codes: BTreeMap<String, Kind>,
        /// Phrases in an error's message.
        #[serde(default)]
        pub phrases: BTreeMap<String, Kind>,
        /// HTTP statuses.
        #[serde(default)]
        pub statuses: BTreeMap<String, Kind>,
    }
}

impl SignalSettings {
    pub(super) fn signals(&self) -> Result<Signals, ConfigError> {
        let signals = self
            .codes
            .iter()
            .fold(Signals::new(), |signals, (code, kind)| {
                signals.code(code, *kind)
            });
        let signals = self
            .phrases
            .iter()
            .fold(signals, |signals, (phrase, kind)| {
                signals.phrase(phrase, *kind)
            });
        self.statuses
            .iter()
            .try_fold(signals, |signals, (status, kind)| {
                let not_a_status =
                    |_| ConfigError::new("signals.statuses", format!("{status:?} is not a status"));
                Ok(signals.status(status.parse().map_err(not_a_status)?, *kind))
            })
    }
}
