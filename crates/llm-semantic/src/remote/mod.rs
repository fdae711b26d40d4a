//! Models behind a route.

mod embedder;
mod verifier;

use std::{fmt, sync::Arc};

use llm_core::{
    Call, ConfigError, Failure, Kind, Next, Outcome, Position, Protocol, ResponseFuture,
    SizeLimits, Step,
};
use llm_http::{Body, Http, HttpService, Layered, ResponseExt, Route, Wire};
use parking_lot::Mutex;

pub use self::{embedder::RouteEmbedder, verifier::RouteVerifier};
use crate::model::ModelError;

const MAX_REPLY_BYTES: usize = 1 << 20;

type SendFn =
    dyn Fn(http::Request<Body>) -> ResponseFuture<http::Response<Body>, Failure> + Send + Sync;

/// A route, and the service that reaches it.
#[derive(Clone)]
struct Client {
    route: Route,
    send: Arc<SendFn>,
}

impl Client {
    fn new(service: impl HttpService, route: Route) -> Result<Self, ConfigError> {
        route.check()?;
        if route.model().is_none() {
            return Err(ConfigError::new(
                route.name(),
                "must name a model, as `provider/model`",
            ));
        }
        let service = Mutex::new(Layered::new(service, OnRoute(route.clone())));
        let send = move |request| {
            let reply = service.lock().clone().dispatch(request);
            ResponseFuture::new(async move {
                reply.await.map_err(|_| Kind::Network)?.error_for_failure()
            })
        };
        Ok(Self {
            route,
            send: Arc::new(send),
        })
    }

    async fn post(&self, wire: Wire, mut body: serde_json::Value) -> Result<Body, ModelError> {
        body["model"] = self.route.model().into();
        let request = http::Request::post(wire.path("", false))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(body.into())?;
        // Only the kind is kept, since a provider's message can quote the question.
        let response = (self.send)(request)
            .await
            .map_err(|failure| failure.kind().as_str())?;
        Ok(response.into_body())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.route.fmt(f)
    }
}

/// Sends every call to one route.
#[derive(Clone)]
struct OnRoute(Route);

impl Step<Http> for OnRoute {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        call.cx.enter(self.0.clone().into(), Position::Only);
        Http::set_route(&mut call.request, &self.0);
        next.run(call).await
    }

    fn limits(&self) -> Option<SizeLimits> {
        Some(SizeLimits {
            answer_bytes: MAX_REPLY_BYTES,
            ..SizeLimits::DEFAULT
        })
    }
}
