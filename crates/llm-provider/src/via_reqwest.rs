use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{self, Poll},
};

use bytes::Bytes;
use http::{HeaderName, Request, Response, request::Parts};
use http_body_util::BodyExt;
use llm_core::{ConfigError, Failure, Kind, ResponseFuture};
use llm_http::{Body, CREDENTIAL_HEADERS, Route, Wire};
use tower_service::Service;

use crate::transport;

/// A backend that sends with reqwest, for programs that have set up its TLS, proxies or DNS already.
///
/// A provider that cannot be reached is a response that carries a [`Failure`]. Clones share their connections.
#[derive(Clone)]
pub struct ReqwestBackend {
    client: reqwest::Client,
    /// The credentials among the client's default headers.
    credentials: Arc<[HeaderName]>,
}

impl ReqwestBackend {
    /// Builds the client with redirects off, since a key would go along, and with reqwest's own retries off.
    pub fn new(builder: reqwest::ClientBuilder) -> Result<Self, ConfigError> {
        let builder = builder
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        let client = builder
            .build()
            .map_err(|error| ConfigError::new("reqwest", error))?;
        // Its `Debug` is the only place where reqwest shows its default headers.
        let shown = format!("{client:?}");
        let credentials = CREDENTIAL_HEADERS
            .iter()
            .filter(|name| shown.contains(&format!("{name:?}: ")));
        Ok(Self {
            credentials: credentials.cloned().collect(),
            client,
        })
    }

    /// reqwest adds its default headers after the layers have taken the caller's credentials off a request.
    fn check_credentials(&self, parts: &Parts) -> Result<(), Failure> {
        let host = parts.extensions.get().and_then(Route::authority);
        match self
            .credentials
            .iter()
            .find(|name| host.is_some() && !parts.headers.contains_key(*name))
        {
            Some(name) => Err(Failure::new(
                Kind::Unsupported,
                format!(
                    "reqwest's default header `{name}` would go to every route: give each route its own key"
                ),
            )),
            None => Ok(()),
        }
    }

    async fn send(
        self,
        mut parts: Parts,
        body: Body,
        wire: Option<Wire>,
    ) -> Result<Response<Body>, Failure> {
        transport::prepare(&mut parts, wire)?;
        self.check_credentials(&parts)?;
        let body = body
            .as_bytes()
            .cloned()
            .map_or_else(|| reqwest::Body::wrap(body), reqwest::Body::from);
        let request = Request::from_parts(parts, body)
            .try_into()
            .map_err(failure_of)?;
        let (mut parts, body) =
            Response::from(self.client.execute(request).await.map_err(failure_of)?).into_parts();
        transport::receive(&mut parts);
        Ok(Response::from_parts(
            parts,
            Body::new(body.map_err(|error| transport::of_body(&error.without_url()))),
        ))
    }
}

fn failure_of(error: reqwest::Error) -> Failure {
    // A URL can hold a key.
    if error.is_timeout() {
        Kind::Timeout.into()
    } else {
        transport::of_call(&error.without_url())
    }
}

impl fmt::Debug for ReqwestBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ReqwestBackend")
    }
}

impl<B> Service<Request<B>> for ReqwestBackend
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
        let (parts, body) = request.map(Body::new).into_parts();
        let wire = Wire::of(&parts);
        let sent = self.clone().send(parts, body, wire);
        ResponseFuture::new(async move {
            Ok(sent
                .await
                .unwrap_or_else(|failure| llm_http::error_response(failure, wire)))
        })
    }
}
