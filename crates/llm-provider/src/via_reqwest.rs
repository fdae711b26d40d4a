use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{self, Poll},
};

use bytes::Bytes;
use http::{HeaderName, Request, Response, header, request::Parts};
use http_body_util::BodyExt;
use llm_core::{ConfigError, Failure, Kind, ResponseFuture};
use llm_http::{Body, Route, Wire, credential};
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
    has_user_agent: bool,
}

impl ReqwestBackend {
    /// Builds the client with redirects off, since a key would go along. reqwest's own retries stay
    /// off too, since the layers could not see them.
    pub fn new(builder: reqwest::ClientBuilder) -> Result<Self, ConfigError> {
        let builder = builder
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        let client = builder
            .build()
            .map_err(|error| ConfigError::new("reqwest", error))?;
        // Its `Debug` is the only place where reqwest shows its default headers.
        let shown = format!("{client:?}");
        let is_default = |name: &HeaderName| shown.contains(&format!("{name:?}: "));
        let credentials = credential::HEADERS.iter().filter(|name| is_default(name));
        Ok(Self {
            credentials: credentials.cloned().collect(),
            has_user_agent: is_default(&header::USER_AGENT),
            client,
        })
    }

    /// reqwest adds its default headers after the layers have taken the caller's credentials off a request.
    fn check_credentials(&self, parts: &Parts) -> Result<(), Failure> {
        if parts.extensions.get().and_then(Route::authority).is_none() {
            return Ok(());
        }
        let mut names = self.credentials.iter();
        let Some(name) = names.find(|name| !parts.headers.contains_key(*name)) else {
            return Ok(());
        };
        let cause = format!(
            "reqwest's default header `{name}` would go to every route: give each route its own key"
        );
        Err(Failure::new(Kind::Unsupported, cause).unsent())
    }

    async fn send(
        self,
        mut parts: Parts,
        body: Body,
        wire: Option<Wire>,
    ) -> Result<Response<Body>, Failure> {
        transport::prepare(&mut parts, wire)?;
        self.check_credentials(&parts)?;
        if !self.has_user_agent {
            let user_agent = parts.headers.entry(header::USER_AGENT);
            user_agent.or_insert(transport::USER_AGENT);
        }
        let wants_identity = transport::wants_identity(&parts.headers);
        let body = body
            .as_bytes()
            .cloned()
            .map_or_else(|| reqwest::Body::wrap(body), reqwest::Body::from);
        let request = Request::from_parts(parts, body)
            .try_into()
            .map_err(failure_of)?;
        let response = self.client.execute(request).await.map_err(failure_of)?;
        let response = transport::receive(Response::from(response)).map(|body| {
            Body::new(body.map_err(|error| transport::body_failure(&error.without_url())))
        });
        Ok(transport::decode(response, wants_identity))
    }
}

fn failure_of(error: reqwest::Error) -> Failure {
    // A URL can hold a key.
    let error = error.without_url();
    let failure = if error.is_timeout() {
        Kind::Timeout.into()
    } else {
        transport::call_failure(&error)
    };
    if error.is_connect() || error.is_builder() || transport::is_refusal(&error) {
        return failure.unsent();
    }
    failure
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
