//! What a gateway's two services share, and the reloading of it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arc_swap::ArcSwap;
use http::{Response, StatusCode};
use llm_stack::{Body, ConfigError};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Config, Env,
    secrets::Secrets,
    setup::{Lasting, Setup},
    workers::Workers,
};

pub(crate) struct State {
    pub(crate) setup: ArcSwap<Setup>,
    pub(crate) secrets: ArcSwap<Secrets>,
    /// Why the latest reload was refused, if it was.
    pub(crate) reload_error: Mutex<Option<String>>,
    pub(crate) workers: Arc<Workers>,
    /// Held for a whole reload, so that each starts from the one before it.
    reloading: Mutex<()>,
    is_draining: AtomicBool,
    env: Box<Env>,
}

impl State {
    pub(crate) async fn new(
        config: &Config,
        env: Box<Env>,
        workers: Arc<Workers>,
    ) -> Result<Self, ConfigError> {
        let lasting = Lasting::connect(config, &env).await?;
        let setup = Setup::new(config, &env, lasting.with_spend_file(config)?, None)?;
        Ok(Self {
            setup: ArcSwap::from_pointee(setup),
            secrets: ArcSwap::from_pointee(Secrets::default().renewed(config, &env)),
            reload_error: Mutex::default(),
            workers,
            reloading: Mutex::default(),
            is_draining: AtomicBool::new(false),
            env,
        })
    }

    /// Swaps in `config`. If it could not be read or cannot be used, the running one stays and the error is kept.
    pub(crate) fn reload(&self, config: Result<Config, ConfigError>) -> Result<(), ConfigError> {
        let result = config.and_then(|config| self.swap(Some(&config)));
        *self.reload_error.lock() = result.as_ref().err().map(ConfigError::to_string);
        result
    }

    /// Reads the keys and certificates of the running configuration again.
    pub(crate) fn refresh(&self) -> Result<(), ConfigError> {
        self.swap(None)
    }

    fn swap(&self, config: Option<&Config>) -> Result<(), ConfigError> {
        let _reloading = self.reloading.lock();
        let running = self.setup.load_full();
        let config = config.unwrap_or(&running.config);
        let allowed = config.check_reload(&running.config);
        allowed.map_err(|error| config.locate(error))?;
        let lasting = running.lasting.clone().with_spend_file(config)?;
        let setup = Setup::new(config, &self.env, lasting, Some(&running))?;
        let secrets = self.secrets.load().renewed(config, &self.env);
        self.secrets.store(Arc::new(secrets));
        self.setup.store(Arc::new(setup));
        Ok(())
    }

    pub(crate) fn start_draining(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// The answer to `GET /healthz`.
    pub(crate) fn health(&self) -> Response<Body> {
        let (status, word) = if self.is_draining() {
            (StatusCode::SERVICE_UNAVAILABLE, "draining")
        } else {
            (StatusCode::OK, "ok")
        };
        let mut response = Body::from(json!({ "status": word })).into_json_response();
        *response.status_mut() = status;
        response
    }
}
