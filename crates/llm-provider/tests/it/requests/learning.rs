//! A route's own rejection outranks the table.

use std::time::Duration;

use llm_core::{Kind, Scope};
use llm_http::{
    Route,
    Wire::{AnthropicMessages, OpenAiChat},
};
use llm_mock::{Mock, Reply};
use llm_provider::{Models, Profile, TranslateLayer};
use serde_json::{Value, json};

use super::trip::*;
use crate::rig::compatible;

fn rejection(message: &str) -> Reply {
    let error = json!({ "error": { "message": message, "type": "invalid_request_error" } });
    Reply::raw(400, "application/json", error.to_string())
}

/// Rejects the first of `parameters` that a request has.
fn rejecting(parameters: &'static [&str]) -> Mock {
    Mock::from_fn(|request| {
        let json = request.json().unwrap();
        match parameters.iter().find(|name| json.raw(name).is_some()) {
            Some(name) => rejection(&format!("Unsupported parameter: '{name}'.")),
            None => Reply::text("Hello"),
        }
    })
}

async fn ask(layer: &TranslateLayer, mock: &Mock, tenant: &str, more: Value) -> Trip {
    let mut request = post(AnthropicMessages, hello(AnthropicMessages, more));
    request.extensions_mut().insert(Scope::new().tenant(tenant));
    through(layer.clone(), [compatible("new/newcomer")], mock, request).await
}

#[tokio::test(start_paused = true)]
async fn rejected_parameters_are_left_out_named_and_remembered_for_that_tenant() {
    let layer = TranslateLayer::new();
    let mock = rejecting(&["temperature", "top_p"]);
    let sampling = json!({ "temperature": 0.2, "top_p": 0.9 });
    for (tenant, minutes, calls) in [("a", 0, 3), ("a", 59, 1), ("b", 0, 3), ("a", 2, 3)] {
        tokio::time::advance(Duration::from_secs(minutes * 60)).await;
        let trip = ask(&layer, &mock, tenant, sampling.clone()).await;
        assert_eq!((trip.texts.len(), trip.failure.is_none()), (calls, true));
        assert_eq!(trip.dropped, ["temperature", "top_p"]);
    }
}

#[tokio::test]
async fn a_lower_cap_and_its_older_name_are_learned() {
    let mock = Mock::from_fn(|request| match request.json().unwrap().get("max_tokens") {
        None => rejection("Unknown field max_completion_tokens"),
        Some(8193_u32..) => rejection("max_tokens: 32000 > 8,192, the most for newcomer-20260101"),
        Some(_) => Reply::text("Hello"),
    });
    let layer = TranslateLayer::new();
    for calls in [3, 1] {
        let trip = ask(&layer, &mock, "a", json!({ "max_tokens": 32000 })).await;
        assert_eq!(
            (trip.texts.len(), &trip.sent()["max_tokens"]),
            (calls, &json!(8192))
        );
    }
}

#[tokio::test]
async fn nothing_is_remembered_unless_it_helped() {
    let layer = TranslateLayer::new();
    let mock = Mock::new([rejection("Bad temperature")]);
    for _ in 0..2 {
        let trip = ask(&layer, &mock, "a", json!({ "temperature": 0.2 })).await;
        let failure = trip.failure.unwrap();
        assert_eq!((trip.texts.len(), failure.kind()), (2, Kind::Unsupported));
        assert_eq!(trip.answer["error"]["message"], "Bad temperature");
    }
}

#[tokio::test]
async fn strict_translation_does_not_resend_without_a_parameter() {
    let layer = TranslateLayer::new().strict();
    let trip = ask(
        &layer,
        &rejecting(&["temperature"]),
        "a",
        json!({ "temperature": 0.2 }),
    )
    .await;
    assert_eq!(
        (trip.texts.len(), trip.failure.unwrap().kind()),
        (1, Kind::Unsupported)
    );
}

#[tokio::test]
async fn only_a_translated_request_moves_on_when_it_is_rejected() {
    for (wire, calls) in [(AnthropicMessages, 2), (OpenAiChat, 1)] {
        let mock = Mock::new([rejection("No."), Reply::text("Hello")]);
        let chain = [compatible("a/a"), compatible("b/b")];
        let trip = through(
            TranslateLayer::new(),
            chain,
            &mock,
            post(wire, hello(wire, json!({}))),
        )
        .await;
        assert_eq!(
            (trip.texts.len(), trip.failure.is_none()),
            (calls, calls == 2)
        );
    }
}

#[tokio::test]
async fn a_users_row_extends_the_table() {
    let row = Profile::model("newcomer")
        .max_output_tokens(100)
        .rejects(["top_p"]);
    let layer = TranslateLayer::new().models(Models::new().with(row));
    let trip = ask(
        &layer,
        &rejecting(&[]),
        "a",
        json!({ "max_tokens": 500, "top_p": 0.5 }),
    )
    .await;
    assert_eq!(trip.sent()["max_completion_tokens"], 100);
    assert_eq!(trip.dropped, ["top_p"]);
}

#[tokio::test]
async fn only_openais_and_azures_own_hosts_get_responses() {
    let at = |url| compatible("openai/gpt-5.5").base_url(url);
    for (route, member) in [
        (Route::openai("gpt-5.5"), "input"),
        (at("https://mine.openai.azure.com/openai/v1"), "input"),
        (at("https://api.openai.com.example/v1"), "messages"),
        (Route::openai("gpt-5.5").wire(OpenAiChat), "messages"),
        (
            Route::openai("gpt-5.5").set("reasoning_effort", "low"),
            "messages",
        ),
    ] {
        let trip = trip(
            AnthropicMessages,
            hello(AnthropicMessages, json!({})),
            route,
        )
        .await;
        assert!(trip.sent().get(member).is_some(), "{}", trip.texts[0]);
    }
}
