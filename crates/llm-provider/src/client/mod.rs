//! The HTTP backend.

mod connect;
mod connection;
mod pool;
mod proxy;
mod send;
mod tls;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, header, request::Parts};
use llm_core::{ConfigError, Failure, ResponseFuture};
use llm_http::{Body, Wire};
use tower_service::Service;

use self::{connect::Connector, pool::Pool, proxy::Proxies};
use crate::transport;

/// Sends requests to the host in their URI, which a [`Route`](llm_http::Route) with a base URL fills in.
///
/// It keeps connections, speaks HTTP/2 where TLS offers it, trusts the system's roots, obeys `HTTP_PROXY`,
/// `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, and follows no redirect. A provider that cannot be reached is a
/// response that carries a [`Failure`](llm_core::Failure). A call that the server never took, as on a
/// connection that died while idle, goes out again on a new one. Clones share their connections.
///
/// ```no_run
/// use llm_provider::ResponseExt;
/// use tower::ServiceExt;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let request = http::Request::get("http://127.0.0.1:8000/v1/models").body(String::new())?;
/// let response = llm_provider::HttpBackend::new().oneshot(request).await?.error_for_failure()?;
/// println!("{:?}", response.into_body().bytes().await?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HttpBackend(Arc<Pool>);

impl HttpBackend {
    /// A backend with the environment's proxies and a connect timeout of 5 s.
    pub fn new() -> Self {
        Self::with(Connector {
            proxies: Proxies::from_variables(|name| std::env::var(name).ok()),
            tls: Arc::default(),
            timeout: Duration::from_secs(5),
        })
    }

    fn with(connector: Connector) -> Self {
        Self(Arc::new(Pool::new(connector)))
    }

    /// Limits the time to look up the host, connect, pass a proxy and agree on TLS.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self::with(Connector {
            timeout,
            ..self.0.connector.clone()
        })
    }

    /// Also trusts the certificates in `pem`, such as a company's own authority.
    pub fn trust(self, pem: impl AsRef<[u8]>) -> Result<Self, ConfigError> {
        let tls = Arc::new(self.0.connector.tls.trusting(pem.as_ref())?);
        Ok(Self::with(Connector {
            tls,
            ..self.0.connector.clone()
        }))
    }

    /// Uses this proxy (`http`, `https`, `socks5` or `socks5h`) for all but loopback, whatever the environment
    /// says. With `None`, uses no proxy.
    pub fn proxy(self, url: Option<&str>) -> Result<Self, ConfigError> {
        Ok(Self::with(Connector {
            proxies: Ok(Proxies::only(url)?),
            ..self.0.connector.clone()
        }))
    }

    #[cfg(feature = "cloud")]
    pub(crate) fn without_proxy(self) -> Self {
        Self::with(Connector {
            proxies: Proxies::only(None),
            ..self.0.connector.clone()
        })
    }

    /// Reports a proxy variable that cannot be used. Calls that might need it fail rather than go around it.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.0
            .connector
            .proxies
            .as_ref()
            .map(drop)
            .map_err(Clone::clone)
    }

    async fn send(
        &self,
        mut head: Parts,
        body: Body,
        wire: Option<Wire>,
    ) -> Result<Response<Body>, Failure> {
        transport::prepare(&mut head, wire)?;
        let user_agent = head.headers.entry(header::USER_AGENT);
        user_agent.or_insert(transport::USER_AGENT);
        self.0.connector.authorize(&mut head);
        // The retry layer would repeat a call to a model too, but nothing is known of another POST.
        let may_repeat = wire.is_some() || head.method.is_idempotent();
        let response = send::send(&self.0, head, body, may_repeat).await?;
        Ok(transport::receive(response))
    }
}

impl Default for HttpBackend {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for HttpBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HttpBackend")
    }
}

impl<B> Service<Request<B>> for HttpBackend
where
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = ResponseFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.map(Body::new).into_parts();
        let backend = self.clone();
        ResponseFuture::new(async move {
            let wire = Wire::of(&head);
            let sent = backend.send(head, body, wire).await;
            Ok(sent.unwrap_or_else(|failure| llm_http::error_response(failure, wire)))
        })
    }
}
