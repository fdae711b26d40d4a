//! The clients of one configuration, and which of them a request comes from.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use http::request::Parts;
use llm_http::credential;
use llm_stack::{ConfigError, Failure, Kind, Scope};

use crate::{
    Config, Env,
    access::{self, Key},
    share::Share,
};

pub(crate) struct Clients {
    by_key: HashMap<Key, Arc<Client>>,
    /// Stands for every caller of a gateway that has no clients.
    anonymous: Option<Arc<Client>>,
    /// Whether this process has ever had more than one client. A reload that leaves only one, as a file that was cut
    /// off would, must not give that one what the others have stored.
    is_multi_tenant: bool,
}

pub(crate) struct Client {
    /// Empty on a gateway that has no clients.
    pub(crate) name: String,
    pub(crate) scope: Option<Scope>,
    pub(crate) stored_state: bool,
    pub(crate) share: Share,
    policies: Option<BTreeSet<String>>,
}

impl Clients {
    /// A client that is also among the `previous` ones goes on counting what it holds of `total`.
    pub(crate) fn new(
        config: &Config,
        env: &Env,
        total: &Share,
        previous: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        let previous = previous.filter(|previous| previous.is_multi_tenant);
        let is_multi_tenant = config.clients.len() > 1 || previous.is_some();
        let shares: HashMap<_, _> = previous
            .into_iter()
            .flat_map(|previous| previous.by_key.values())
            .map(|client| (&client.name, &client.share))
            .collect();

        let mut by_key = HashMap::new();
        for (name, settings) in &config.clients {
            let setting = format!("clients.{name}.key");
            let (setting, key) = Key::read(&setting, &settings.key_env, &settings.key_file, env)?
                .ok_or_else(|| {
                ConfigError::new(format!("clients.{name}"), "needs key_env or key_file")
            })?;
            let share = match shares.get(name) {
                Some(share) => share.with_limits(config),
                None if is_multi_tenant => total.for_client(),
                None => total.clone(),
            };
            let client = Client {
                name: name.clone(),
                scope: Some(Scope::new().tenant(name)),
                stored_state: settings.stored_state.unwrap_or(!is_multi_tenant),
                share,
                policies: settings.policies.clone(),
            };
            if let Some(other) = by_key.insert(key, Arc::new(client)) {
                let cause = format!("holds the same key as clients.{}", other.name);
                return Err(ConfigError::new(setting, cause));
            }
        }
        Ok(Self {
            anonymous: by_key.is_empty().then(|| Client::anonymous(total).into()),
            by_key,
            is_multi_tenant,
        })
    }

    pub(crate) fn with_key(&self, key: &Key) -> Option<&Arc<Client>> {
        self.by_key.get(key)
    }

    /// The client whose key the request carries.
    pub(crate) fn identify(&self, request: &Parts) -> Result<Arc<Client>, Failure> {
        if let Some(anonymous) = &self.anonymous {
            access::require_local_host(request)?;
            access::require_own_origin(&request.headers)?;
            return Ok(anonymous.clone());
        }
        let client = credential::presented(request).find_map(|key| self.with_key(&Key::of(&key)));
        client.cloned().ok_or_else(|| {
            Failure::new(
                Kind::Auth,
                "the request carries no key that this gateway knows",
            )
        })
    }
}

impl Client {
    fn anonymous(total: &Share) -> Self {
        Self {
            name: String::new(),
            scope: None,
            stored_state: true,
            share: total.clone(),
            policies: None,
        }
    }

    pub(crate) fn may_use(&self, policy: &str) -> bool {
        self.policies
            .as_ref()
            .is_none_or(|policies| policies.contains(policy))
    }
}
