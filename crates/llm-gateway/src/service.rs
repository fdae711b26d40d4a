//! The gateway as tower services.

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use llm_stack::{Body, ConfigError};
use tower::Service;

use crate::{
    Config, Env, admin,
    data::{self, ResponseBody},
    server::{PortService, PortSettings},
    state::State,
    workers::Workers,
};

/// What clients call, as a service to mount in a server of your own or to wrap in middleware. Clones share all state.
///
/// It opens no port, so `listen`, `tls` and `drain_timeout` are your server's concern. It is always ready: requests
/// wait for limits inside their futures.
///
/// ```
/// use llm_gateway::{Config, GatewayService};
/// use tower::ServiceExt;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let config = Config::parse(
///     r#"
///     providers.local = { wire = "openai", base_url = "http://127.0.0.1:8000/v1" }
///     policies.support.chain = ["local/qwen3"]
///     "#,
/// )?;
/// let gateway = GatewayService::new(config, llm_gateway::process_env).await?;
/// let response = gateway.oneshot(http::Request::get("/v1/models").body(String::new())?).await?;
/// assert_eq!(response.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct GatewayService {
    pub(crate) state: Arc<State>,
}

/// The status page, metrics and controls of a [`GatewayService`].
#[derive(Clone)]
pub struct AdminService(Arc<State>);

impl GatewayService {
    /// Connects to Redis and opens the spend file, if `config` has them. `env` looks up the environment variables
    /// that hold keys.
    pub async fn new(
        config: Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        Self::on(Arc::default(), &config, Box::new(env)).await
    }

    pub(crate) async fn on(
        workers: Arc<Workers>,
        config: &Config,
        env: Box<Env>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            state: Arc::new(State::new(config, env, workers).await?),
        })
    }

    /// The admin port's service. This installs the process's `metrics` recorder, unless there is one already.
    pub fn admin(&self) -> AdminService {
        admin::recorder();
        AdminService(self.state.clone())
    }

    /// Serves new requests by `config`. Requests in flight, circuits, cache and spend are kept; on an error, so is the
    /// old configuration.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        self.state.reload(Ok(config))
    }

    /// Waits until Redis has the charges that are still on their way to it. Call it once your server has stopped.
    pub async fn flush(&self) {
        let redis = self.state.setup.load().lasting.redis.clone();
        if let Some(redis) = redis {
            redis.flush().await;
        }
    }
}

impl<B> Service<Request<B>> for GatewayService
where
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let state = self.state.clone();
        data::handle(state, request.map(Body::new)).map(Ok).boxed()
    }
}

impl<B> Service<Request<B>> for AdminService
where
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        admin::handle(self.0.clone(), request.map(Body::new))
            .map(Ok)
            .boxed()
    }
}

impl PortService for GatewayService {
    type Body = ResponseBody;

    fn port_settings(&self) -> PortSettings {
        self.state.setup.load().data_port.clone()
    }
}

impl PortService for AdminService {
    type Body = Body;

    fn port_settings(&self) -> PortSettings {
        self.0.setup.load().admin_port.clone()
    }
}

impl fmt::Debug for GatewayService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayService").finish_non_exhaustive()
    }
}

impl fmt::Debug for AdminService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdminService").finish_non_exhaustive()
    }
}
