//! A configuration made ready to serve. A reload swaps in another; requests in flight keep theirs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use http::{Request, Response};
use llm_core::{ConfigError, Layer, Scope, SizeLimits};
use llm_http::{Body, MemoryBudget};
use llm_observe::ObserveLayer;
use llm_stack::{HttpBackend, Redis, Shared, Stack};
use tower::Service;

use crate::{
    Config, Env,
    access::Key,
    admin::{Board, Boards},
    intake::Intake,
    server::Terms,
};

pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) terms: Terms,
    pub(crate) intake: Intake,
    pub(crate) clients: HashMap<Key, Client>,
    pub(crate) admin_key: Option<Key>,
    pub(crate) policies: BTreeMap<String, Policy>,

    pub(crate) lasting: Lasting,
}

pub(crate) struct Client {
    pub(crate) name: String,
    pub(crate) scope: Scope,
    pub(crate) stored_state: bool,
    policies: Option<BTreeSet<String>>,
}

pub(crate) struct Policy {
    pub(crate) routes: Vec<String>,
    pub(crate) board: Arc<Board>,

    pub(crate) stack: Stack,
    backend: HttpBackend,
}

/// What outlives a reload, so that circuits, cache, spend, connections and history do.
#[derive(Clone, Default)]
pub(crate) struct Lasting {
    pub(crate) shared: Shared,
    backend: HttpBackend,
    boards: Arc<Boards>,
    keeps_spend: bool,
    pub(crate) requests: MemoryBudget,
    pub(crate) answers: MemoryBudget,
    pub(crate) redis: Option<Redis>,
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
    pub(crate) fn keeping_spend(mut self, config: &Config) -> Result<Self, ConfigError> {
        if let Some(file) = config.spend_file().filter(|_| !self.keeps_spend) {
            let counters = self
                .shared
                .counters()
                .clone()
                .spend_file(file)
                .map_err(|error| config.locate(error))?;
            (self.shared, self.keeps_spend) = (self.shared.with_counters(counters), true);
        }
        Ok(self)
    }
}

impl Setup {
    pub(crate) fn new(config: Config, env: &Env, lasting: Lasting) -> Result<Self, ConfigError> {
        Self::build(&config, env, lasting).map_err(|error| config.locate(error))
    }

    fn build(config: &Config, env: &Env, lasting: Lasting) -> Result<Self, ConfigError> {
        lasting.backend.check()?;
        let clients = clients(config, env)?;
        let admin_key = config
            .admin_key_env
            .as_deref()
            .map(|name| Key::from_env(env, "admin_key_env", name));
        let admin_key = admin_key.transpose()?;
        if let Some(client) = admin_key.and_then(|key| clients.get(&key)) {
            return Err(ConfigError::new(
                "admin_key_env",
                format!("holds the key of clients.{}", client.name),
            ));
        }

        let limits = SizeLimits {
            request_bytes: config.max_request_bytes,
            answer_bytes: config.max_answer_bytes,
        };
        let stacks = config.settings().build_with(env, |name, builder| {
            let mut observe = ObserveLayer::new(name);
            if config.admin_listen.is_some() {
                let board = lasting.boards.of(name);
                observe = observe.on_finish(move |request| board.record(request));
            }
            builder
                .sharing(&lasting.shared)
                .size_limits(limits)
                .observe(observe)
        })?;
        let policy = |(name, stack): (String, Stack)| {
            let board = lasting.boards.of(&name);
            let routes = stack
                .routes()
                .iter()
                .map(|route| route.name().to_owned())
                .collect();

            (
                name,
                Policy {
                    routes,
                    board,
                    stack,
                    backend: lasting.backend.clone(),
                },
            )
        };
        Ok(Self {
            config: config.clone(),
            terms: Terms {
                max_connections: config.max_connections,
                client_timeout: config.client_timeout(),
            },
            intake: Intake {
                max_request_bytes: config.max_request_bytes,
                patience: config.client_timeout(),
            },
            clients,
            admin_key,

            policies: stacks.into_iter().map(policy).collect(),
            lasting: Lasting {
                requests: lasting.requests.with_limit(config.max_buffered_bytes()),
                answers: lasting
                    .answers
                    .with_limit(config.max_buffered_answer_bytes()),
                ..lasting
            },
        })
    }

    /// Every route of every policy, once.
    pub(crate) fn routes(&self) -> BTreeSet<&str> {
        self.policies
            .values()
            .flat_map(|policy| &policy.routes)
            .map(String::as_str)
            .collect()
    }
}

fn clients(config: &Config, env: &Env) -> Result<HashMap<Key, Client>, ConfigError> {
    let mut clients = HashMap::new();
    for (name, settings) in &config.clients {
        let setting = format!("clients.{name}.key_env");
        let client = Client {
            name: name.clone(),
            scope: Scope::new().tenant(name),
            stored_state: settings.stored_state.unwrap_or(config.clients.len() == 1),
            policies: settings.policies.clone(),
        };
        if let Some(other) =
            clients.insert(Key::from_env(env, &setting, &settings.key_env)?, client)
        {
            return Err(ConfigError::new(
                setting,
                format!("holds the same key as clients.{}", other.name),
            ));
        }
    }
    Ok(clients)
}

impl Client {
    pub(crate) fn may_use(&self, policy: &str) -> bool {
        self.policies
            .as_ref()
            .is_none_or(|policies| policies.contains(policy))
    }
}

impl Policy {
    pub(crate) async fn send(&self, request: Request<Body>) -> Response<Body> {
        // A stack is always ready.
        let Ok(response) = self.stack.layer(self.backend.clone()).call(request).await;
        response
    }
}
