use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use http::{Request, Response};
use llm_core::{Deadline, Kind, Scope, Usage};
use llm_http::{Body, HttpService, ResponseExt};
use llm_limit::{Budget, Counters, Limit, LimitLayer, Per, QuotaLayer};
use llm_mock::Reply;
use serde_json::json;
use tokio::time::Instant;

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn ok() -> Reply {
    Reply::text("one two three")
}

pub(crate) fn using(input: u64, output: u64) -> Reply {
    ok().usage(Usage {
        input,
        output,
        ..Usage::default()
    })
}

pub(crate) fn limited(limit: Limit) -> LimitLayer {
    LimitLayer::new().limit(limit).unwrap()
}

/// Counters whose calendar starts on 1 February 2104, a leap year, so that no test meets the real top of an hour.
pub(crate) fn counters() -> Counters {
    Counters::new().advance_to(SystemTime::UNIX_EPOCH + secs(4_231_267_200))
}

pub(crate) fn quota() -> QuotaLayer {
    QuotaLayer::new().sharing(&counters(), "policy")
}

pub(crate) fn tokens(tokens: u64) -> QuotaLayer {
    quota().budget(Budget::tokens(tokens, Per::Day)).unwrap()
}

pub(crate) async fn used(quota: &QuotaLayer) -> f64 {
    quota.balances().await.unwrap()[0].used
}

/// A request whose prompt is estimated at [`PROMPT`] tokens.
pub(crate) fn hi() -> Request<Body> {
    llm_mock::chat("Hi")
}

pub(crate) const PROMPT: u64 = 15;

/// A request that is estimated at `total` tokens in all, of which 20 are the prompt.
pub(crate) fn sized(total: u64) -> Request<Body> {
    llm_mock::chat_with("Hi!!!!!", json!({ "max_tokens": total - 20 }))
}

pub(crate) fn of(tenant: &str, mut request: Request<Body>) -> Request<Body> {
    request.extensions_mut().insert(Scope::new().tenant(tenant));
    request
}

pub(crate) fn within(limit: Duration, mut request: Request<Body>) -> Request<Body> {
    request.extensions_mut().insert(Deadline::after(limit));
    request
}

pub(crate) async fn send(service: &impl HttpService, request: Request<Body>) -> Response<Body> {
    service
        .clone()
        .dispatch(request)
        .await
        .ok()
        .expect("a response")
}

/// Reads the answer to its end; `None` if it is good.
pub(crate) async fn failure(service: &impl HttpService, request: Request<Body>) -> Option<Kind> {
    match send(service, request).await.error_for_failure() {
        Ok(response) => response
            .into_body()
            .into_answer()
            .await
            .err()
            .map(|failure| failure.kind()),
        Err(failure) => Some(failure.kind()),
    }
}

/// How many of `requests`, sent at once, are answered.
pub(crate) async fn answered(
    service: &impl HttpService,
    requests: impl Iterator<Item = Request<Body>>,
) -> usize {
    let failures = join_all(requests.map(|request| failure(service, request))).await;
    failures.iter().filter(|failure| failure.is_none()).count()
}

/// How many of `count` requests, arriving at random at `per_second`, are answered.
pub(crate) async fn poisson(
    service: &impl HttpService,
    count: usize,
    per_second: f64,
    request: impl Fn() -> Request<Body>,
) -> usize {
    let (mut random, mut at, mut tasks) = (fastrand::Rng::with_seed(1), Instant::now(), Vec::new());
    for _ in 0..count {
        at += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second);
        tokio::time::sleep_until(at).await;
        tasks.push(tokio::spawn(service.clone().dispatch(request())));
    }
    let responses = join_all(tasks)
        .await
        .into_iter()
        .filter_map(|response| response.unwrap().ok());
    responses
        .filter(|response| response.status() == 200)
        .count()
}

/// Log-normal, with a median of 0.8 s and a 99th percentile of 3 s.
pub(crate) fn latency(random: &mut fastrand::Rng) -> Duration {
    let normal =
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    Duration::from_secs_f64(0.8 * (0.568 * normal).exp())
}

/// A provider's own token bucket.
pub(crate) struct Bucket {
    pub(crate) level: f64,
    size: f64,
    per_second: f64,
    at: Instant,
}

impl Bucket {
    pub(crate) fn new(size: f64, per_second: f64) -> Self {
        Self {
            level: size,
            size,
            per_second,
            at: Instant::now(),
        }
    }

    pub(crate) fn take(&mut self, amount: f64) -> bool {
        self.level =
            (self.level + self.at.elapsed().as_secs_f64() * self.per_second).min(self.size);
        self.at = Instant::now();
        let fits = self.level >= amount;
        self.level -= if fits { amount } else { 0.0 };
        fits
    }
}
