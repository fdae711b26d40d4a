//! The configuration file.

mod check;
mod client;
mod restrictions;
mod tls;

use std::{
    collections::BTreeMap,
    fs, mem,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use llm_stack::{
    ConfigError, SizeLimits,
    config::{Models, PolicySettings, ProviderSettings, RouteSettings, Settings, Time},
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};

pub(crate) use self::{client::ClientSettings, restrictions::Restrictions, tls::TlsSettings};
use crate::{
    Env,
    redis::{Plan, RedisSettings},
};

/// The configuration of llm-gateway.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Where clients connect. An address beyond loopback needs `clients`.
    #[serde(default = "default_listen", deserialize_with = "address")]
    pub(crate) listen: SocketAddr,
    /// Where the status page, metrics, invalidation and circuit control are served; nowhere by default.
    #[serde(default, deserialize_with = "some_address")]
    pub(crate) admin_listen: Option<SocketAddr>,
    /// The environment variable that holds the admin port's key. An address beyond loopback needs one.
    pub(crate) admin_key_env: Option<String>,
    /// The file that holds the admin port's key, in place of `admin_key_env`. It is read again when it changes.
    pub(crate) admin_key_file: Option<PathBuf>,
    /// The certificate of the port that clients call; without it, the port speaks plain HTTP.
    pub(crate) tls: Option<TlsSettings>,
    /// The certificate of the admin port; without it, the port speaks plain HTTP.
    pub(crate) admin_tls: Option<TlsSettings>,
    /// A larger request gets a 413. A compressed one is measured both as it is sent and as it is decompressed.
    #[serde(default = "default_max_request_bytes")]
    pub(crate) max_request_bytes: usize,
    /// A provider's answer that is larger, whole or streamed, is a failure.
    #[serde(default = "default_max_answer_bytes")]
    pub(crate) max_answer_bytes: usize,
    /// The most that the request bodies held at one time may take together; four times
    /// `max_request_bytes`, and at least 512 MiB, by default.
    max_buffered_bytes: Option<usize>,
    /// The most that the providers' answers held at one time may take together; eight times
    /// `max_answer_bytes`, and at least 1 GiB, by default.
    max_buffered_answer_bytes: Option<usize>,
    /// At this many connections, idle ones are closed to make room. If none is idle, further ones wait.
    #[serde(default = "default_max_connections")]
    pub(crate) max_connections: usize,
    /// How long a client may stay idle, take over its headers, or pause in sending or reading; 30s by default.
    client_timeout: Option<Time>,
    /// How long a streaming caller may go without a byte before it gets a keep-alive; 15s by default.
    keep_alive: Option<Time>,
    /// How long requests in flight may go on after SIGTERM; 10m by default.
    drain_timeout: Option<Time>,
    /// Where spend is kept across restarts; by default beside this file, named like it with `.spend` added.
    spend_file: Option<PathBuf>,
    /// A file of prices and output caps, in the format of LiteLLM's or models.dev's list of models.
    catalog: Option<PathBuf>,
    /// Where several gateways share their state; by default each keeps its own.
    redis: Option<RedisSettings>,
    /// Who may call, by name. Each client is a tenant. Without any, the gateway takes no keys.
    #[serde(default)]
    pub(crate) clients: BTreeMap<String, ClientSettings>,
    /// The services that routes go to, by name.
    #[serde(default)]
    providers: BTreeMap<String, ProviderSettings>,
    /// Settings of single routes, by `provider/model`.
    #[serde(default)]
    routes: BTreeMap<String, RouteSettings>,
    /// What models and services take, over what is built in. A later row overrides an earlier one.
    #[serde(default)]
    models: Models,
    /// What a request's `model` can name. A `*` in a name matches any text; an exact name wins, then the longest.
    #[serde(default)]
    pub(crate) policies: BTreeMap<String, PolicySettings>,
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

impl Config {
    /// Reads TOML text. With no file to keep it beside, spend is kept only where `spend_file` says.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config: Self = llm_stack::config::parse(text)?;
        config.check()?;
        Ok(config)
    }

    /// Reads a TOML file. Paths in it count from its directory.
    pub fn read(file: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let file = file.as_ref();
        let text = fs::read_to_string(file)
            .map_err(|error| ConfigError::new(file.display().to_string(), error))?;
        let mut config = Self::parse(&text).map_err(|error| error.in_file(file))?;
        for path in config.secret_files_mut() {
            *path = file.with_file_name(&*path);
        }
        config.file = Some(file.to_owned());
        Ok(config)
    }

    /// The JSON Schema of the whole file, as JSON text.
    pub fn schema() -> String {
        let mut schema = schemars::schema_for!(Self).to_value();
        // Any crate in a build can turn on serde_json's `preserve_order`.
        schema.sort_all_objects();
        format!("{schema:#}\n")
    }

    /// The files that are read when this configuration is loaded. When one changes, it must be loaded again.
    pub(crate) fn watched_files(&self) -> Vec<PathBuf> {
        let secrets: Vec<_> = self.clone().secret_files_mut().map(mem::take).collect();
        let settings = self.settings();
        let policies = settings.policies.into_values();
        let schemas = policies.filter_map(|policy| policy.validate.schema_file);
        secrets
            .into_iter()
            .chain(schemas)
            .chain(settings.catalog)
            .collect()
    }

    fn secret_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let certificates = self.tls.iter_mut().chain(&mut self.admin_tls);
        let clients = self.clients.values_mut();
        certificates
            .flat_map(|tls| [&mut tls.cert_file, &mut tls.key_file])
            .chain(clients.filter_map(|client| client.key_file.as_mut()))
            .chain(&mut self.admin_key_file)
    }

    fn has_admin_key(&self) -> bool {
        self.admin_key_env.is_some() || self.admin_key_file.is_some()
    }

    pub(crate) fn max_buffered_bytes(&self) -> usize {
        self.max_buffered_bytes
            .unwrap_or(self.max_request_bytes.saturating_mul(4).max(512 << 20))
    }

    pub(crate) fn max_buffered_answer_bytes(&self) -> usize {
        self.max_buffered_answer_bytes
            .unwrap_or(self.max_answer_bytes.saturating_mul(8).max(1 << 30))
    }

    pub(crate) fn client_timeout(&self) -> Duration {
        self.client_timeout
            .map_or(Duration::from_secs(30), |Time(time)| time)
    }

    pub(crate) fn keep_alive(&self) -> Duration {
        self.keep_alive
            .map_or(Duration::from_secs(15), |Time(time)| time)
    }

    pub(crate) fn drain_timeout(&self) -> Duration {
        self.drain_timeout
            .map_or(Duration::from_mins(10), |Time(time)| time)
    }

    pub(crate) fn redis(&self, env: &Env) -> Result<Option<Plan>, ConfigError> {
        let plan = self
            .redis
            .as_ref()
            .map(|redis| redis.plan(env, self.file.as_deref()));
        plan.transpose()
            .map_err(|error| self.locate(error.under("redis")))
    }

    /// Where to keep spend; `None` while no budget is configured.
    pub(crate) fn spend_file(&self) -> Option<PathBuf> {
        let is_budgeted = |policy: &PolicySettings| {
            !policy.budget.is_empty()
                || policy
                    .each_tenant
                    .as_ref()
                    .is_some_and(|each| !each.budget.is_empty())
        };
        let has_budget = self.policies.values().any(is_budgeted)
            || self.clients.values().any(|it| !it.budget.is_empty());
        if !has_budget {
            return None;
        }
        match (&self.spend_file, &self.file) {
            (Some(named), Some(file)) => Some(file.with_file_name(named)),
            // With Redis no file is made, but the spend in one from before is carried over.
            (None, Some(file)) => Some(file.with_added_extension("spend"))
                .filter(|usual| self.redis.is_none() || usual.exists()),
            (named, None) => named.clone(),
        }
    }

    /// The part that llm-stack reads.
    pub(crate) fn settings(&self) -> Settings {
        let settings = Settings {
            catalog: self.catalog.clone(),
            providers: self.providers.clone(),
            models: self.models.clone(),
            routes: self.routes.clone(),
            policies: self.policies.clone(),
            tenants: self
                .clients
                .iter()
                .filter(|(_, client)| client.has_own_quota())
                .map(|(name, client)| (name.clone(), client.quota()))
                .collect(),
        };
        match &self.file {
            Some(file) => settings.beside(file),
            None => settings,
        }
    }

    /// Puts the file's name on an error about one of its keys.
    pub(crate) fn locate(&self, error: ConfigError) -> ConfigError {
        // llm-stack knows clients as tenants.
        let error = match error.key().strip_prefix("tenants.") {
            Some(rest) => ConfigError::new(format!("clients.{rest}"), error.cause()),
            None => error,
        };
        match &self.file {
            Some(file) => error.in_file(file),
            None => error,
        }
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?
        .trim()
        .replacen("localhost:", "127.0.0.1:", 1);
    text.parse().map_err(|_| {
        D::Error::custom("must be an IP address and a port, such as \"127.0.0.1:8080\"")
    })
}

fn some_address<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SocketAddr>, D::Error> {
    address(deserializer).map(Some)
}

fn default_listen() -> SocketAddr {
    ([127, 0, 0, 1], 8080).into()
}

fn default_max_request_bytes() -> usize {
    SizeLimits::DEFAULT.request_bytes
}

fn default_max_answer_bytes() -> usize {
    SizeLimits::DEFAULT.answer_bytes
}

fn default_max_connections() -> usize {
    16_384
}
