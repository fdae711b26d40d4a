//! tower-resilience's layers, with the code that they need to do a stack's job on a healthy request.
//!
//! That code names the route's model in the request, adds its key, reads the answer to see that it is one, and
//! records the same metrics. It checks no schema and writes no trail.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::BodyExt;
use llm_stack::{Body, Kind, Wire};
use llm_wire::json::Object;
use metrics::{Counter, Histogram, counter, histogram};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_resilience::{
    cache::CacheLayer,
    circuitbreaker::{CircuitBreakerError, CircuitBreakerLayer},
    fallback::FallbackLayer,
    retry::RetryLayer,
    timelimiter::{TimeLimiterError, TimeLimiterLayer},
};

use crate::{Result, provider, requests};

pub(crate) type Peer = BoxCloneSyncService<Bytes, Bytes, Kind>;

/// How the request is edited.
#[derive(Clone, Copy)]
pub(crate) enum Json {
    /// Parsed into a `Value` and written again, as most programs do.
    Value,
    /// With its members left as `RawValue`s, which is the least that serde_json can do.
    Raw,
    /// By our own scan, which also reads the answer.
    Scan,
}

/// Retry around breaker around time limiter.
pub(crate) fn three<S, Req, Res>(
    inner: S,
) -> Result<
    impl Service<Req, Response = Res, Error = Kind, Future: Send>
    + Clone
    + Send
    + Sync
    + use<S, Req, Res>,
>
where
    S: Service<Req, Response = Res, Error = Kind, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
    Req: Clone + Send + Sync + 'static,
    Res: Send + Sync + 'static,
{
    Ok(ServiceBuilder::new()
        .layer(
            RetryLayer::builder()
                .max_attempts(3)
                .exponential_backoff(Duration::from_millis(500))
                .build(),
        )
        .map_err(|error| match error {
            CircuitBreakerError::Inner(TimeLimiterError::Inner(kind)) => kind,
            _ => Kind::Timeout,
        })
        .layer(CircuitBreakerLayer::builder().build()?)
        .layer(
            TimeLimiterLayer::builder()
                .timeout_duration(Duration::from_secs(300))
                .build(),
        )
        .service(inner))
}

/// Metrics and a deadline around a chain of two routes, perhaps behind a cache keyed by the request's bytes.
pub(crate) fn stack(json: Json, caches: bool) -> Result<Peer> {
    let spare = route(json, "gpt-4o")?;
    let chain = FallbackLayer::service(move |body| spare.clone().oneshot(body))
        .layer(route(json, "gpt-4o-mini")?);
    let deadline = TimeLimiterLayer::builder()
        .timeout_duration(Duration::from_secs(600))
        .build();
    let timed = deadline
        .layer(chain.map_err(|_| Kind::ServerError))
        .map_err(|_| Kind::Timeout);
    if !caches {
        return Ok(observed(timed));
    }
    let cache = CacheLayer::builder()
        .max_size(1000)
        .ttl(Duration::from_secs(600))
        .key_extractor(Bytes::clone);
    Ok(observed(
        cache.build()?.layer(timed).map_err(|_| Kind::ServerError),
    ))
}

/// The same code with no layer around it and our own JSON: less than any stack can cost.
pub(crate) fn floor() -> Peer {
    observed(bare_route(Json::Scan, "gpt-4o-mini"))
}

fn observed<S>(inner: S) -> Peer
where
    S: Service<Bytes, Response = Bytes, Error = Kind, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    let meter = Arc::new((
        counter!("peer_requests_total"),
        histogram!("peer_request_duration_seconds"),
    ));
    Peer::new(inner.map_future(move |answer| {
        let (meter, started) = (meter.clone(), SystemTime::now());
        async move {
            let answer = answer.await;
            meter.0.increment(1);
            meter.1.record(started.elapsed().unwrap_or_default());
            answer
        }
    }))
}

struct Route {
    json: Json,
    model: &'static str,
    uri: Uri,
    attempts: Counter,
    input: Counter,
    output: Counter,
    latency: Histogram,
    first_content: Histogram,
}

fn route(
    json: Json,
    model: &'static str,
) -> Result<impl Service<Bytes, Response = Bytes, Error = Kind, Future: Send> + Clone + Send + Sync>
{
    three(bare_route(json, model))
}

fn bare_route(
    json: Json,
    model: &'static str,
) -> impl Service<Bytes, Response = Bytes, Error = Kind, Future: Send + 'static> + Clone + Send + Sync
{
    let route = Arc::new(Route {
        json,
        model,
        uri: Uri::from_static("http://provider.test/whole/v1/chat/completions"),
        attempts: counter!("peer_attempts_total"),
        input: counter!("peer_input_tokens_total"),
        output: counter!("peer_output_tokens_total"),
        latency: histogram!("peer_route_latency_seconds"),
        first_content: histogram!("peer_route_first_content_seconds"),
    });
    service_fn(move |body| route.clone().call(body))
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Usage,
}

#[derive(Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: u64,
    completion_tokens: u64,
}

impl Route {
    async fn call(self: Arc<Self>, body: Bytes) -> Result<Bytes, Kind> {
        let started = SystemTime::now();
        let Ok(response) = provider::answer(self.request(&body).ok_or(Kind::InvalidRequest)?).await;
        let response = Some(response)
            .filter(|response| response.status().is_success())
            .ok_or(Kind::ServerError)?;
        let bytes = response
            .into_body()
            .collect()
            .await
            .map_err(|_| Kind::Interrupted)?
            .to_bytes();
        let (usage, is_answer) = self.read(&bytes).ok_or(Kind::ServerError)?;
        self.attempts.increment(1);
        self.input.increment(usage.prompt_tokens);
        self.output.increment(usage.completion_tokens);
        let latency = started.elapsed().unwrap_or_default();
        self.latency.record(latency);
        self.first_content.record(latency);
        is_answer.then_some(bytes).ok_or(Kind::Empty)
    }

    fn request(&self, body: &Bytes) -> Option<Request<Body>> {
        fn written(size: usize, members: &impl Serialize) -> Option<Bytes> {
            let mut out = Vec::with_capacity(size + 64);
            serde_json::to_writer(&mut out, members)
                .ok()
                .map(|()| out.into())
        }
        let body = match self.json {
            Json::Value => {
                let mut members: serde_json::Map<String, Value> =
                    serde_json::from_slice(body).ok()?;
                members.insert("model".into(), self.model.into());
                written(body.len(), &members)?
            }
            Json::Raw => {
                let model = serde_json::value::to_raw_value(self.model).ok()?;
                let mut members: BTreeMap<&str, &RawValue> = serde_json::from_slice(body).ok()?;
                members.insert("model", &model);
                written(body.len(), &members)?
            }
            Json::Scan => {
                let mut members = Object::parse(body).ok()?;
                members.set("model", self.model);
                members.to_bytes()
            }
        };
        let mut request = requests::post(self.uri.clone(), body);
        request.headers_mut().insert(
            header::AUTHORIZATION,
            HeaderValue::from_static("Bearer bench"),
        );
        Some(request)
    }

    /// The usage, and whether it is an answer.
    fn read(&self, bytes: &[u8]) -> Option<(Usage, bool)> {
        if let Json::Scan = self.json {
            let answer = Wire::OpenAiChat.read(bytes).ok()?;
            let usage = answer.usage.map(|it| Usage {
                prompt_tokens: it.input,
                completion_tokens: it.output,
            })?;
            return Some((usage, !answer.choices.first()?.is_empty()));
        }
        let Completion { choices, usage } = serde_json::from_slice(bytes).ok()?;
        let Choice {
            message,
            finish_reason,
        } = choices.first()?;
        let says = message
            .content
            .as_ref()
            .is_some_and(|text| !text.trim().is_empty());
        Some((
            usage,
            says && message.refusal.is_none() && finish_reason.is_some(),
        ))
    }
}
