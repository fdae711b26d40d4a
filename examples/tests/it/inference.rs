//! Three stacked layers need no annotation. The same for async-openai and own types is beside their other tests.

use std::time::Duration;

use axum::{Router, routing::post};
use hyper_util::{client::legacy, rt::TokioExecutor};
use llm_mock::{Reply, chat};
use llm_stack::{BreakerLayer, CacheLayer, Client, ResponseExt, Route, Served, Stack};
use serde_json::json;
use tower::{ServiceBuilder, ServiceExt};

use crate::{quick_retry, serve};

const TTL: Duration = Duration::from_secs(60);

#[tokio::test]
async fn under_axum() {
    let answer =
        json!({ "choices": [{ "message": { "content": "Hello" }, "finish_reason": "stop" }] });
    let layers = ServiceBuilder::new()
        .layer(CacheLayer::new(TTL))
        .layer(quick_retry())
        .layer(BreakerLayer::new());
    let app = Router::new()
        .route("/v1/chat/completions", post(axum::Json(answer)))
        .layer(layers);
    for expected in [Served::Primary, Served::Cache] {
        assert_eq!(
            app.clone().oneshot(chat("Hi")).await.unwrap().served(),
            Some(expected)
        );
    }
}

#[tokio::test]
async fn a_client_is_an_axum_route() {
    let (_, server) = serve([Reply::text("Hello")]);
    let stack = Stack::builder()
        .route(Route::new("main/large").base_url(server.url() + "/v1"))
        .build()
        .unwrap();
    let app = Router::new().route_service("/v1/chat/completions", Client::new(stack));
    assert_eq!(
        app.oneshot(chat("Hi")).await.unwrap().headers()["x-llm-route"],
        "main/large"
    );
}

#[tokio::test]
async fn around_hyper_util() {
    let (provider, server) = serve([Reply::disconnect(), Reply::text("Hello")]);
    let service = ServiceBuilder::new()
        .layer(CacheLayer::new(TTL))
        .layer(quick_retry())
        .layer(BreakerLayer::new())
        .service(legacy::Client::builder(TokioExecutor::new()).build_http());
    for _ in 0..2 {
        let mut request = chat("Hi");
        *request.uri_mut() = (server.url() + "/v1/chat/completions").parse().unwrap();
        assert_eq!(
            service
                .clone()
                .oneshot(request)
                .await
                .unwrap()
                .into_answer()
                .await
                .unwrap()
                .text(),
            "Hello"
        );
    }
    assert_eq!(provider.calls(), 2);
}
