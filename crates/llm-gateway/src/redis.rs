//! The `[redis]` table.

use std::{
    fs,
    path::{Path, PathBuf},
};

use llm_core::ConfigError;
use llm_stack::{
    CacheStore, Counters, Redis, RedisOptions, Shared,
    config::{Time, secret_from_env},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Env;

/// A Redis or Valkey on which gateways share the cache, circuits, limits and budgets.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RedisSettings {
    /// The environment variable that holds its URL: redis://, or rediss:// for TLS.
    url_env: String,
    /// It is a cluster, and `url_env` holds the URLs of one or more of its nodes.
    #[serde(default)]
    cluster: bool,
    /// The environment variable that holds the sentinels' URLs. The host in `url_env` is then the primary's name.
    sentinels_env: Option<String>,
    /// The environment variable that holds the secret for cached answers: 32 characters or more, and the same for
    /// every gateway.
    secret_env: String,
    /// Starts every key; "llm" by default. Gateways share only with those of the same prefix.
    prefix: Option<String>,
    /// How long a request waits for Redis before it is skipped; 250ms by default.
    timeout: Option<Time>,
    /// A PEM file with the certificates to trust, instead of the system's.
    ca_file: Option<PathBuf>,
    /// While Redis is down, each gateway counts budgets by itself instead of refusing.
    #[serde(default)]
    spend_unchecked: bool,
}

/// Settings that have been checked.
pub(crate) struct Plan {
    options: RedisOptions,
    pub(crate) secret: String,
    spend_unchecked: bool,
}

impl RedisSettings {
    /// Reads the environment and the certificates, whose path counts from `config_file`.
    pub(crate) fn plan(&self, env: &Env, config_file: Option<&Path>) -> Result<Plan, ConfigError> {
        let read = |key: &str, name: &str| secret_from_env(key, name, env);
        let rename =
            |key: &'static str| move |error: ConfigError| ConfigError::new(key, error.cause());
        let url = read("url_env", &self.url_env)?;
        let options = if self.cluster {
            RedisOptions::cluster(urls(&url))
        } else {
            RedisOptions::new(&url)
        };
        let mut options = options.map_err(rename("url_env"))?;
        if let Some(variable) = &self.sentinels_env {
            let sentinels = urls(&read("sentinels_env", variable)?);
            options = options
                .sentinels(sentinels)
                .map_err(rename("sentinels_env"))?;
        }
        if let Some(prefix) = &self.prefix {
            options = options.prefix(prefix);
        }
        if let Some(Time(timeout)) = self.timeout {
            options = options.timeout(timeout)?;
        }
        if let Some(named) = &self.ca_file {
            let path = config_file.map_or_else(|| named.clone(), |file| file.with_file_name(named));
            let pem = fs::read(&path);
            let pem = pem.map_err(|error| {
                ConfigError::new("ca_file", format!("{}: {error}", path.display()))
            })?;
            options = options.ca(&pem).map_err(rename("ca_file"))?;
        }
        let secret = read("secret_env", &self.secret_env)?;
        CacheStore::check_secret(&secret).map_err(rename("secret_env"))?;
        Ok(Plan {
            options,
            secret,
            spend_unchecked: self.spend_unchecked,
        })
    }
}

/// The URLs in a list that commas or spaces separate. A password may hold a comma too.
fn urls(list: &str) -> Vec<String> {
    let spaced = list.replace(",redis", " redis");
    let urls = spaced
        .split_whitespace()
        .map(|url| url.trim_end_matches(','));
    urls.filter(|url| !url.is_empty())
        .map(String::from)
        .collect()
}

impl Plan {
    pub(crate) async fn connect(self) -> Result<(Redis, Shared), ConfigError> {
        let redis = self
            .options
            .connect()
            .await
            .map_err(|error| ConfigError::new("redis.url_env", error.cause()))?;
        let counters = Counters::new().spend_unchecked(self.spend_unchecked);
        let shared = Shared::new()
            .with_counters(counters)
            .with_redis(&redis, &self.secret)?;
        Ok((redis, shared))
    }
}
