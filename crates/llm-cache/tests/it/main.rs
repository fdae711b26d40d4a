//! The layer from outside, against a scripted provider, on a paused clock.

mod eviction;
mod flights;
mod forms;
mod invalidation;
mod keeping;
mod keys;
mod lifetimes;
mod own_types;
#[cfg(feature = "encryption")]
mod shared;

use std::time::Duration;

use llm_cache::{Body, CacheLayer, CacheStore, Kind, Namespace, ResponseExt, Scope, Selector};
use llm_core::Served;
use llm_http::HttpService;
use llm_mock::{Mock, Reply, chat, chat_stream, chat_with};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::Layer;

type Request = http::Request<Body>;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn cache() -> CacheLayer {
    CacheLayer::new(secs(600))
}

/// A provider whose answers are "1", "2" and so on, each after `delay`.
fn counting(delay: Duration) -> Mock {
    let mut calls = 0;
    Mock::from_fn(move |_| {
        calls += 1;
        Reply::text(&calls.to_string()).after(delay)
    })
}

fn with_header(mut request: Request, name: &'static str, value: &str) -> Request {
    request.headers_mut().append(name, value.parse().unwrap());
    request
}

fn scoped(mut request: Request, scope: Scope) -> Request {
    request.extensions_mut().insert(scope);
    request
}

async fn send(service: &impl HttpService, request: Request) -> http::Response<Body> {
    service
        .clone()
        .dispatch(request)
        .await
        .ok()
        .expect("a response")
}

/// The answer's text and how it was served, such as `Hello (cache)`, or else the kind of failure.
fn ask<S: HttpService>(
    service: &S,
    request: Request,
) -> impl Future<Output = String> + Send + use<S> {
    let sent = service.clone().dispatch(request);
    async move {
        let read = async {
            let response = sent.await.ok().expect("a response").error_for_failure()?;
            let served = response
                .report()
                .and_then(|report| report.served())
                .map_or("", Served::as_str);
            Ok(format!(
                "{} ({served})",
                response.into_body().into_answer().await?.text()
            ))
        };
        read.await
            .unwrap_or_else(|failure: llm_cache::Failure| failure.kind().to_string())
    }
}
