use llm_fallback::{DegradeLayer, Kind};
use llm_mock::{Mock, Reply, ask, chat, chat_stream, chat_with, post};
use serde_json::json;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::secs;

#[tokio::test]
async fn it_answers_marked_in_every_callers_format() {
    let service = DegradeLayer::text("Soon.").layer(Mock::new([Reply::status(503)]));
    let requests = [
        chat("Hi"),
        chat_stream("Hi"),
        post(
            "/v1/responses",
            r#"{"model":"m","input":"Hi","stream":true}"#,
        ),
        post("/v1/messages", r#"{"model":"m","messages":[]}"#),
        post(
            "/v1beta/models/m:streamGenerateContent?alt=sse",
            r#"{"contents":[]}"#,
        ),
    ];
    for request in requests {
        let seen = ask(&service, request).await;
        assert_eq!(
            (seen.status, seen.outcome(), seen.header("x-llm-served")),
            (200, Ok("Soon."), "degraded")
        );
        assert_eq!(
            (seen.header("x-llm-trail"), seen.header("x-should-retry")),
            ("backend=overloaded", "")
        );
    }
    assert_eq!(
        ask(
            &service,
            post("/v1/embeddings", r#"{"model":"m","input":"Hi"}"#)
        )
        .await
        .status,
        503
    );
}

#[tokio::test]
async fn it_never_hides_what_the_caller_caused() {
    for kind in [
        Kind::Auth,
        Kind::InvalidRequest,
        Kind::ContextTooLong,
        Kind::Refused,
    ] {
        let service = DegradeLayer::text("Soon.").layer(Mock::new([Reply::error(kind)]));
        assert_eq!(ask(&service, chat("Hi")).await.outcome(), Err(kind));
    }
}

#[tokio::test]
async fn it_gives_no_answer_that_it_cannot_vouch_for() {
    let json_mode = json!({ "response_format": { "type": "json_object" } });
    let schema = json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": { "type": "array" } } } });
    let tool = json!({ "tool_choice": "required", "tools": [{ "type": "function", "function": { "name": "f" } }] });
    for (text, more, status) in [
        ("Soon.", &json_mode, 503),
        ("{}", &json_mode, 200),
        ("{}", &schema, 503),
        ("Soon.", &tool, 503),
    ] {
        let service = DegradeLayer::text(text).layer(Mock::new([]));
        assert_eq!(
            ask(&service, chat_with("Hi", more.clone())).await.status,
            status,
            "{text} for {more}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_sees_the_request_and_the_failure_and_has_a_time_limit() {
    let layer = DegradeLayer::new(|request, failure| async move {
        match request.last_question()?.0.as_str() {
            "slow" => std::future::pending().await,
            "unknown" => None,
            question => Some(format!("{question}: {}", failure.kind())),
        }
    });
    let service = layer.layer(Mock::new([]));
    assert_eq!(
        ask(&service, chat("hours")).await.outcome(),
        Ok("hours: overloaded")
    );
    assert_eq!(ask(&service, chat("unknown")).await.status, 503);
    let slow = ask(&service, chat("slow")).await;
    assert_eq!((slow.status, slow.elapsed), (503, secs(2)));
}

#[tokio::test]
async fn it_stands_in_on_own_types() {
    let layer = DegradeLayer::custom(|n: u32, _| async move { Some(n + 1) });
    let layer =
        layer.classify(|result: &Result<u32, BoxError>| result.is_err().then_some(Kind::Network));
    assert_eq!(
        layer
            .layer(service_fn(|_| async { Err("down".into()) }))
            .oneshot(1)
            .await
            .unwrap(),
        2
    );
}
