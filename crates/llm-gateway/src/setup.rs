//! A configuration made ready to serve. A reload swaps in another.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use llm_stack::{
    ConfigError, HttpBackend, Layer, ObserveLayer, Redis, Shared, SizeLimits, Stack, StackService,
};

use crate::{
    Config, Env,
    access::Key,
    clients::Clients,
    config::TlsSettings,
    history::{History, PolicyHistory},
    pattern::Patterns,
    server::PortSettings,
    share::Share,
};

const MAX_ADMIN_CONNECTIONS: usize = 256;

/// A request holds this only while it is not waiting for anything. From then on it keeps just its client and its
/// policy, so that a long call does not keep a whole configuration in memory after a reload.
pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) data_port: PortSettings,
    pub(crate) admin_port: PortSettings,
    pub(crate) clients: Clients,
    pub(crate) admin_key: Option<Key>,
    pub(crate) policies: BTreeMap<String, Policy>,
    patterns: Patterns,
    pub(crate) lasting: Lasting,
}

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) history: Arc<PolicyHistory>,
    pub(crate) stack: Stack,
    backend: HttpBackend,
}

/// What outlives a reload: circuits, cached answers, spend, connections and history.
#[derive(Clone, Default)]
pub(crate) struct Lasting {
    pub(crate) shared: Shared,
    /// What all clients together hold.
    pub(crate) total: Share,
    pub(crate) redis: Option<Redis>,
    backend: HttpBackend,
    pub(crate) history: Arc<History>,
    has_spend_file: bool,
}

impl Lasting {
    /// Connects to Redis, if `config` names one.
    pub(crate) async fn connect(config: &Config, env: &Env) -> Result<Self, ConfigError> {
        let Some(plan) = config.redis(env)? else {
            return Ok(Self::default());
        };
        let (redis, shared) = plan.connect().await.map_err(|error| config.locate(error))?;
        Ok(Self {
            shared,
            redis: Some(redis),
            ..Self::default()
        })
    }

    /// Opens the spend file, if `config` is the first to have a budget.
    pub(crate) fn with_spend_file(mut self, config: &Config) -> Result<Self, ConfigError> {
        if let Some(file) = config.spend_file().filter(|_| !self.has_spend_file) {
            let counters = self.shared.counters().clone().spend_file(file);
            let counters = counters.map_err(|error| config.locate(error))?;
            self.shared = self.shared.with_counters(counters);
            self.has_spend_file = true;
        }
        Ok(self)
    }
}

impl Setup {
    /// `previous` is the setup that this one replaces, whose requests in flight go on being counted.
    pub(crate) fn new(
        config: &Config,
        env: &Env,
        lasting: Lasting,
        previous: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        Self::build(config, env, lasting, previous).map_err(|error| config.locate(error))
    }

    fn build(
        config: &Config,
        env: &Env,
        mut lasting: Lasting,
        previous: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        lasting.backend.check()?;
        lasting.total = lasting.total.with_limits(config);
        let previous_clients = previous.map(|previous| &previous.clients);
        let clients = Clients::new(config, env, &lasting.total, previous_clients)?;
        let port = |key: &str, tls: &Option<TlsSettings>, max_connections| {
            let tls = tls.as_ref().map(TlsSettings::acceptor).transpose();
            Ok(PortSettings {
                max_connections,
                client_timeout: config.client_timeout(),
                tls: tls.map_err(|error| error.under(key))?,
            })
        };
        Ok(Self {
            config: config.clone(),
            data_port: port("tls", &config.tls, config.max_connections)?,
            admin_port: port("admin_tls", &config.admin_tls, MAX_ADMIN_CONNECTIONS)?,
            admin_key: admin_key(config, env, &clients)?,
            clients,
            policies: policies(config, env, &lasting)?,
            patterns: Patterns::among(config.policies.keys()),
            lasting,
        })
    }

    /// The policy that serves `model`, and its name: the one of that very name, or else the longest pattern.
    pub(crate) fn policy_for(&self, model: &str) -> Option<(&String, &Policy)> {
        self.policies
            .get_key_value(model)
            .or_else(|| self.policies.get_key_value(self.patterns.find(model)?))
    }

    /// Every route of every policy, once.
    pub(crate) fn routes(&self) -> BTreeSet<&str> {
        self.policies.values().flat_map(Policy::routes).collect()
    }
}

fn admin_key(config: &Config, env: &Env, clients: &Clients) -> Result<Option<Key>, ConfigError> {
    let key = Key::read(
        "admin_key",
        &config.admin_key_env,
        &config.admin_key_file,
        env,
    )?;
    let Some((setting, key)) = key else {
        return Ok(None);
    };
    if let Some(client) = clients.with_key(&key) {
        let cause = format!("holds the key of clients.{}", client.name);
        return Err(ConfigError::new(setting, cause));
    }
    Ok(Some(key))
}

fn policies(
    config: &Config,
    env: &Env,
    lasting: &Lasting,
) -> Result<BTreeMap<String, Policy>, ConfigError> {
    let limits = SizeLimits {
        request_bytes: config.max_request_bytes,
        answer_bytes: config.max_answer_bytes,
    };
    let stacks = config.settings().build_with(env, |name, builder| {
        let history = lasting.history.clone();
        let own_history = history.policy(name);
        let observe = ObserveLayer::new(name)
            .by_client()
            .on_finish(move |request| {
                history.record(request);
                own_history.record(request);
            });
        builder
            .sharing(&lasting.shared)
            .size_limits(limits)
            .observe(observe)
    })?;
    let policies = stacks.into_iter().map(|(name, stack)| {
        let policy = Policy {
            history: lasting.history.policy(&name),
            stack,
            backend: lasting.backend.clone(),
        };
        (name, policy)
    });
    Ok(policies.collect())
}

impl Policy {
    /// The names of its routes, in the chain's order.
    pub(crate) fn routes(&self) -> impl Iterator<Item = &str> {
        self.stack.routes().iter().map(|route| route.name())
    }

    pub(crate) fn service(&self) -> StackService<HttpBackend> {
        self.stack.layer(self.backend.clone())
    }
}
