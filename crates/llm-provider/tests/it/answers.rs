//! What the caller gets back.

use std::time::Duration;

use llm_core::{Failure, Kind, Usage};
use llm_fallback::FallbackLayer;
use llm_http::{Finish, Part, ResponseExt, Route, ToolCall, Wire};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use serde_json::json;
use tower::{Layer, ServiceExt};

use crate::rig::*;

fn crossings() -> [(Route, &'static str); 4] {
    [
        (claude(), CHAT),
        (gemini(), CHAT),
        (openai(), MESSAGES),
        (gemini(), MESSAGES),
    ]
}

#[tokio::test]
async fn answers_come_in_the_callers_format() {
    let parts = [
        Part::Text("Checking.".into()),
        Part::ToolCall(ToolCall::new("a", "weather", r#"{"city":"서울"}"#)),
    ];
    let usage = Usage {
        input: 12,
        output: 8,
        ..Usage::default()
    };
    for (route, path) in crossings() {
        for streams in [false, true] {
            let mock = Mock::new([Reply::parts(parts.clone(), Finish::ToolCalls)]);
            let more = json!({ "stream": streams, "stream_options": (path == CHAT).then(|| json!({ "include_usage": true })) });
            let response = send(route.clone(), &mock, ask(path, more.clone())).await;
            let content_type = response.headers()["content-type"]
                .to_str()
                .unwrap()
                .to_owned();

            // Read again, as if a provider on the caller's API had sent it.
            let echo = Mock::new([Reply::raw(200, &content_type, body_of(response).await)]);
            let response = send(Route::new("same/model"), &echo, ask(path, more)).await;
            let answer = response.into_body().into_answer().await.unwrap();
            let call = answer.choices[0].tool_calls().next().unwrap();
            assert_eq!(
                (&*answer.text(), &*call.name, &*call.arguments),
                ("Checking.", "weather", r#"{"city":"서울"}"#)
            );
            assert_eq!(
                (answer.choices[0].finish, answer.usage),
                (Some(Finish::ToolCalls), Some(usage))
            );
        }
    }
}

#[tokio::test]
async fn errors_keep_their_kind_and_wait() {
    for (route, path) in crossings() {
        let wait = Duration::from_millis(1500);
        let errors = [Kind::ContextTooLong, Kind::Auth, Kind::QuotaExhausted]
            .map(|kind| (Reply::error(kind), kind, None));
        for (reply, kind, wait) in
            errors
                .into_iter()
                .chain([(Reply::rate_limited(wait), Kind::RateLimited, Some(wait))])
        {
            let response = send(route.clone(), &Mock::new([reply]), ask(path, json!({}))).await;
            let failure = response.extensions().get::<Failure>().unwrap().clone();
            assert_eq!((failure.kind(), failure.wait()), (kind, wait));
            assert_eq!(
                response.headers().contains_key("retry-after"),
                wait.is_some()
            );
            let expected = llm_http::error_response(failure, Wire::of_path(path));
            assert_eq!(response.status(), expected.status());
            assert_eq!(body_of(response).await, body_of(expected).await);
        }
    }
}

#[tokio::test]
async fn a_refusal_is_translated_too() {
    for (route, path) in crossings() {
        for streams in [false, true] {
            let response = send(
                route.clone(),
                &Mock::new([Reply::refusal()]),
                ask(path, json!({ "stream": streams })),
            )
            .await;
            assert_eq!(response.status(), 200);
            let (body, reason) = (
                body_of(response).await,
                match path {
                    CHAT => r#""finish_reason":"content_filter""#,
                    _ => r#""stop_reason":"refusal""#,
                },
            );
            assert!(body.contains(reason), "{body}");
        }
    }
}

#[tokio::test]
async fn a_cut_stream_ends_in_the_callers_error_event() {
    for (route, path) in crossings() {
        let mock = Mock::new([Reply::text("One two three").cut_after(2)]);
        let body = body_of(send(route, &mock, ask(path, json!({ "stream": true }))).await).await;
        let last = body.trim_end().rsplit("\n\n").next().unwrap();
        let opening = if path == CHAT {
            r#"data: {"error""#
        } else {
            "event: error"
        };
        assert!(body.contains("One ") && last.starts_with(opening), "{body}");
    }
}

#[tokio::test]
async fn a_chain_skips_the_route_that_cannot_express_the_request() {
    let chain = FallbackLayer::new([claude(), openai()]).unwrap();
    let service = chain.layer(TranslateLayer::new().layer(Mock::new([Reply::text("Hello")])));
    let response = service
        .oneshot(ask(CHAT, json!({ "n": 2 })))
        .await
        .unwrap()
        .error_for_failure()
        .unwrap();
    assert_eq!(
        response.headers()["x-llm-trail"],
        "anthropic/claude-sonnet-4-6=unsupported, openai/gpt-4.1=ok"
    );
}
