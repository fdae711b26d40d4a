//! A gateway on ports of its own.

use std::{fmt, io, net::SocketAddr, sync::Arc, time::Duration};

use llm_stack::ConfigError;

use crate::{
    Config, GatewayService,
    server::{self, Port, PortService},
    setup::{Lasting, Setup},
    workers::Workers,
};

/// A gateway that is serving. Dropping it closes its ports and connections at once, like a crash.
pub struct Gateway {
    pub(crate) service: GatewayService,
    data: Port,
    admin: Option<Port>,
}

impl Gateway {
    /// Opens the ports. `env` looks up the environment variables that hold keys.
    ///
    /// On Linux, if a gateway of the same user serves the same file, both share the ports until one of them stops.
    /// With `admin_listen`, it installs the process's `metrics` recorder, unless there is one already.
    pub async fn start(
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        Self::start_on(Arc::default(), config, env).await
    }

    /// [`start`](Self::start), with the clients' connections on `workers`.
    pub(crate) async fn start_on(
        workers: Arc<Workers>,
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let service = GatewayService::on(workers.clone(), &config, Box::new(env)).await?;
        // The clients' port opens last, so that a start which fails has taken no request.
        let admin = match config.admin_listen {
            Some(address) => Some(
                open(
                    &config,
                    "admin_listen",
                    address,
                    service.admin(),
                    Arc::default(),
                )
                .await?,
            ),
            None => None,
        };
        let data = open(&config, "listen", config.listen, service.clone(), workers).await?;
        Ok(Self {
            service,
            data,
            admin,
        })
    }

    /// Checks `config`, and the variables and files that it names. It uses no network and changes no file.
    pub fn check(
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<(), ConfigError> {
        config.redis(&env)?;
        check_files(&config, &env)?;
        Ok(())
    }

    /// Fails wherever [`start`](Self::start) would: beyond [`check`](Self::check), it tries Redis and the addresses.
    /// It serves nothing and calls no provider. Returns a note for each kind of caller whom a chain cannot fully serve.
    pub async fn dry_run(
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Vec<String>, ConfigError> {
        let setup = check_files(&config, &env)?;
        Lasting::connect(&config, &env).await?;
        let admin = config.admin_listen.map(|address| ("admin_listen", address));
        for (key, address) in [("listen", config.listen)].into_iter().chain(admin) {
            let checked = server::check_address(address).await;
            checked.map_err(|error| cannot_listen(&config, key, address, &error))?;
        }
        Ok(unserved_callers(&setup))
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.data.address()
    }

    /// Where the admin port listens.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin.as_ref().map(Port::address)
    }

    /// Serves new requests by `config`. Requests in flight, circuits, cache and spend are kept; on an error,
    /// so is the old configuration.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        self.service.reload(config)
    }

    /// Stops accepting, and waits up to `drain_timeout` for the requests and streams in flight. Another gateway can
    /// start on the same addresses meanwhile.
    pub async fn shutdown(self) {
        let state = &self.service.state;
        state.start_draining();
        if let Some(admin) = &self.admin {
            admin.retire();
        }
        let drain_timeout = state.setup.load().config.drain_timeout();
        self.data.drain(drain_timeout).await;
        self.service.flush().await;
        if let Some(admin) = self.admin {
            admin.drain(Duration::ZERO).await;
        }
    }
}

fn check_files(config: &Config, env: &crate::Env) -> Result<Setup, ConfigError> {
    if let Some(file) = config.spend_file() {
        llm_stack::Counters::check_spend_file(file).map_err(|error| config.locate(error))?;
    }
    Setup::new(config, env, Lasting::default(), None)
}

fn unserved_callers(setup: &Setup) -> Vec<String> {
    let mut notes = Vec::new();
    for (name, policy) in &setup.policies {
        let gaps = llm_provider::unserved(policy.stack.routes());
        for gaps in gaps.chunk_by(|(_, one), (_, next)| one == next) {
            let paths: Vec<_> = gaps
                .iter()
                .map(|(wire, _)| wire.path("MODEL", false))
                .collect();
            let (_, reason) = gaps[0];
            notes.push(format!(
                "policies.{name}: callers of {} {reason}",
                paths.join(" and ")
            ));
        }
    }
    notes
}

async fn open(
    config: &Config,
    key: &str,
    address: SocketAddr,
    service: impl PortService,
    workers: Arc<Workers>,
) -> Result<Port, ConfigError> {
    let port = Port::open(address, config.file.as_deref(), service, workers).await;
    port.map_err(|error| cannot_listen(config, key, address, &error))
}

fn cannot_listen(
    config: &Config,
    key: &str,
    address: SocketAddr,
    error: &io::Error,
) -> ConfigError {
    let cause = format!("cannot listen on {address}: {error}");
    config.locate(ConfigError::new(key, cause))
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
