//! The configuration file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use llm_core::ConfigError;
use llm_stack::{
    Budget,
    config::{PolicySettings, ProviderSettings, QuotaSettings, RouteSettings, Settings, Time},
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{
    Env,
    access::is_loopback,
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
    /// A larger request gets a 413.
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
    /// Further connections wait until one closes.
    #[serde(default = "default_max_connections")]
    pub(crate) max_connections: usize,
    /// How long a client may stay idle, take over its headers, or pause in sending or reading; 30s by default.
    client_timeout: Option<Time>,
    /// How long requests in flight may go on after SIGTERM; 10m by default.
    drain_timeout: Option<Time>,
    /// Where spend is kept across restarts; by default beside this file, named like it with `.spend` added.
    spend_file: Option<PathBuf>,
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
    /// What a request's `model` can name.
    #[serde(default)]
    pub(crate) policies: BTreeMap<String, PolicySettings>,
    #[serde(skip)]
    file: Option<PathBuf>,
}

/// A caller with a key of its own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClientSettings {
    /// The environment variable that holds its key.
    pub(crate) key_env: String,
    /// The policies that it may use; all by default.
    pub(crate) policies: Option<BTreeSet<String>>,
    /// Whether it may refer to anything that is stored under a provider's key, other clients' data included.
    /// By default only a gateway's sole client may.
    pub(crate) stored_state: Option<bool>,
    /// Requests a minute.
    rpm: Option<u64>,
    /// Tokens a minute.
    tpm: Option<u64>,
    /// Requests at once.
    max_in_flight: Option<u32>,
    /// What it may spend, over all policies.
    budget: Option<Budget>,
}

impl Config {
    /// Reads TOML text. With no file to keep it beside, spend is kept only where `spend_file` says.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config: Self = llm_stack::config::parse(text)?;
        config.check().map(|()| config)
    }

    /// Reads a TOML file. Paths in it count from its directory.
    pub fn read(file: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let file = file.as_ref();
        let text = fs::read_to_string(file)
            .map_err(|error| ConfigError::new(file.display().to_string(), error))?;
        let config = Self::parse(&text).map_err(|error| error.in_file(file))?;
        Ok(Self {
            file: Some(file.to_owned()),
            ..config
        })
    }

    /// The JSON Schema of the whole file, as JSON text.
    pub fn schema() -> String {
        let mut schema = schemars::schema_for!(Self).to_value();
        // Any crate in a build can turn on serde_json's `preserve_order`.
        schema.sort_all_objects();
        format!("{schema:#}\n")
    }

    fn check(&self) -> Result<(), ConfigError> {
        let require = |holds: bool, key: &str, cause: &str| {
            holds
                .then_some(())
                .ok_or_else(|| ConfigError::new(key, cause))
        };
        require(
            !self.policies.is_empty(),
            "policies",
            "needs at least one policy, such as [policies.default]",
        )?;
        require(
            is_loopback(self.listen.ip()) || !self.clients.is_empty(),
            "listen",
            "reaches beyond loopback, so anyone could spend your keys: add a [clients.NAME] with a key_env",
        )?;
        require(
            self.admin_listen
                .is_none_or(|address| is_loopback(address.ip()))
                || self.admin_key_env.is_some(),
            "admin_listen",
            "reaches beyond loopback, so it needs an admin key: set admin_key_env",
        )?;
        require(
            self.max_request_bytes > 0,
            "max_request_bytes",
            "must be above zero",
        )?;
        require(
            self.max_answer_bytes > 0,
            "max_answer_bytes",
            "must be above zero",
        )?;
        require(
            self.max_buffered_bytes() >= self.max_request_bytes,
            "max_buffered_bytes",
            "must be at least max_request_bytes",
        )?;
        require(
            self.max_buffered_answer_bytes() >= self.max_answer_bytes,
            "max_buffered_answer_bytes",
            "must be at least max_answer_bytes",
        )?;
        require(
            self.max_connections > 0,
            "max_connections",
            "must be above zero",
        )?;
        let is_sane =
            (Duration::from_millis(1)..=Duration::from_hours(24)).contains(&self.client_timeout());
        require(is_sane, "client_timeout", "must be between 1ms and 24h")?;
        for (name, client) in &self.clients {
            if let Some(unknown) = client
                .policies
                .iter()
                .flatten()
                .find(|it| !self.policies.contains_key(*it))
            {
                return Err(ConfigError::new(
                    format!("clients.{name}.policies"),
                    format!("{unknown:?} is not a policy"),
                ));
            }
        }
        Ok(())
    }

    /// Refuses a reload that moves a port, since the checks above would then be about the wrong address.
    pub(crate) fn check_reload(&self, running: &Self) -> Result<(), ConfigError> {
        let kept = [
            ("listen", self.listen == running.listen),
            ("admin_listen", self.admin_listen == running.admin_listen),
            ("spend_file", self.spend_file == running.spend_file),
            ("redis", self.redis == running.redis),
        ];
        let changed = kept.into_iter().find(|(_, is_kept)| !is_kept);
        changed.map_or(Ok(()), |(key, _)| {
            Err(self.locate(ConfigError::new(key, "changes only with a restart")))
        })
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
            policy.budget.is_some()
                || policy
                    .each_tenant
                    .as_ref()
                    .is_some_and(|each| each.budget.is_some())
        };
        let has_budget = self.policies.values().any(is_budgeted)
            || self.clients.values().any(|it| it.budget.is_some());
        match (&self.spend_file, &self.file) {
            _ if !has_budget => None,
            (Some(named), Some(file)) => Some(file.with_file_name(named)),
            // Redis keeps it, and several gateways may read one file.
            (None, _) if self.redis.is_some() => None,
            (None, Some(file)) => Some(file.with_added_extension("spend")),
            (named, None) => named.clone(),
        }
    }

    /// The part that llm-stack reads.
    pub(crate) fn settings(&self) -> Settings {
        let quota = |client: &ClientSettings| QuotaSettings {
            rpm: client.rpm,
            tpm: client.tpm,
            max_in_flight: client.max_in_flight,
            budget: client.budget,
        };
        let settings = Settings {
            providers: self.providers.clone(),
            routes: self.routes.clone(),
            policies: self.policies.clone(),
            tenants: self
                .clients
                .iter()
                .map(|(name, client)| (name.clone(), quota(client)))
                .collect(),
        };
        self.file
            .iter()
            .fold(settings, |settings, file| settings.beside(file))
    }

    /// Puts the file's name on an error about one of its keys.
    pub(crate) fn locate(&self, error: ConfigError) -> ConfigError {
        // llm-stack knows clients as tenants.
        let error = match error.key().strip_prefix("tenants.") {
            Some(rest) => ConfigError::new(format!("clients.{rest}"), error.cause()),
            None => error,
        };
        self.file
            .iter()
            .fold(error, |error, file| error.in_file(file))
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
    llm_core::SizeLimits::DEFAULT.request_bytes
}

fn default_max_answer_bytes() -> usize {
    llm_core::SizeLimits::DEFAULT.answer_bytes
}

fn default_max_connections() -> usize {
    16_384
}
