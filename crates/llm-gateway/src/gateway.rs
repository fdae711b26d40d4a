//! A running gateway.

use std::{
    fmt,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use http::{Response, StatusCode};
use llm_core::ConfigError;
use llm_http::Body;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Config, Env,
    admin::{self, Admin},
    data::{Data, Owners},
    server::{Handler, Port},
    setup::{Lasting, Setup},
};

/// A gateway that is serving. Dropping it closes its ports and connections at once, like a crash.
pub struct Gateway {
    state: Arc<State>,
    env: Box<Env>,
    data: Port,
    admin: Option<Port>,
}

/// What the two ports share.
pub(crate) struct State {
    pub(crate) setup: ArcSwap<Setup>,
    pub(crate) owners: Owners,
    /// Why the latest reload was refused, if it was.
    pub(crate) reload_error: Mutex<Option<String>>,
    draining: AtomicBool,
}

impl Gateway {
    /// Opens the ports. `env` looks up the environment variables that hold keys.
    ///
    /// With `admin_listen`, it installs the process's `metrics` recorder, unless there is one already.
    pub async fn start(
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let lasting = Lasting::connect(&config, &env)
            .await?
            .keeping_spend(&config)?;
        let setup = Arc::new(Setup::new(config, &env, lasting)?);
        let state = Arc::new(State {
            setup: ArcSwap::new(setup.clone()),
            owners: Owners::default(),
            reload_error: Mutex::default(),
            draining: AtomicBool::new(false),
        });
        let config = &setup.config;
        let admin = config.admin_listen.map(|address| {
            admin::recorder();
            open(config, "admin_listen", address, Admin(state.clone()))
        });
        let admin = admin.transpose()?;
        let data = open(config, "listen", config.listen, Data(state.clone()))?;
        Ok(Self {
            state,
            env: Box::new(env),
            data,
            admin,
        })
    }

    /// Does all that [`start`](Self::start) does to `config`, short of opening ports and writing files.
    pub fn check(
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<(), ConfigError> {
        config.redis(&env)?;
        Setup::new(config, &env, Lasting::default()).map(drop)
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
        self.reload_from(Ok(config))
    }

    pub(crate) fn reload_from(
        &self,
        config: Result<Config, ConfigError>,
    ) -> Result<(), ConfigError> {
        // Held throughout, so that each reload starts from the one before it.
        let mut reload_error = self.state.reload_error.lock();
        let running = self.state.setup.load_full();
        let setup = config.and_then(|config| {
            config.check_reload(&running.config)?;
            let lasting = running.lasting.clone().keeping_spend(&config)?;
            Setup::new(config, &self.env, lasting)
        });
        *reload_error = setup.as_ref().err().map(ConfigError::to_string);
        setup.map(|setup| self.state.setup.store(Arc::new(setup)))
    }

    /// Stops accepting, and waits up to `drain_timeout` for the requests and streams in flight.
    pub async fn shutdown(self) {
        self.state.draining.store(true, Relaxed);
        let setup = self.state.setup.load_full();
        self.data.drain(setup.config.drain_timeout()).await;
        if let Some(redis) = &setup.lasting.redis {
            redis.flush().await;
        }
        if let Some(admin) = self.admin {
            admin.drain(Duration::ZERO).await;
        }
    }
}

fn open(
    config: &Config,
    key: &str,
    address: SocketAddr,
    handler: impl Handler,
) -> Result<Port, ConfigError> {
    let explain = |error| {
        config.locate(ConfigError::new(
            key,
            format!("cannot listen on {address}: {error}"),
        ))
    };
    Port::open(address, handler).map_err(explain)
}

impl State {
    pub(crate) fn health(&self) -> Response<Body> {
        let (status, word) = match self.draining.load(Relaxed) {
            true => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
            false => (StatusCode::OK, "ok"),
        };
        let mut response = Body::from(json!({ "status": word })).into_json_response();
        *response.status_mut() = status;
        response
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
