//! A request is fitted to a route on its own wire where that route is another vendor's or another model's.

use llm_http::{
    Route,
    Wire::{self, AnthropicMessages, Gemini, OpenAiChat, OpenAiResponses},
};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use serde_json::{Value, json};

use super::trip::*;
use crate::rig::compatible;

/// Sends `body` to `spare` after a first route has failed.
async fn as_spare(wire: Wire, body: impl ToString, spare: Route, then: &[Reply]) -> Trip {
    let mock = Mock::new([&[Reply::status(503)], then].concat());
    let chain = [Route::new("first/first"), spare];
    through(TranslateLayer::new(), chain, &mock, post(wire, body)).await
}

async fn fitted(wire: Wire, more: Value, spare: Route) -> Trip {
    as_spare(wire, hello(wire, more), spare, &[Reply::text("Hello")]).await
}

#[tokio::test]
async fn the_first_route_gets_a_request_as_it_came() {
    let body = hello(
        OpenAiChat,
        json!({ "model": "policy", "max_tokens": 900_000, "temperature": 0 }),
    );
    let mock = Mock::new([Reply::text("Hello")]);
    let chain = [Route::openai("gpt-5.5"), Route::openai("gpt-4o")];
    let trip = through(TranslateLayer::new(), chain, &mock, post(OpenAiChat, &body)).await;
    assert_eq!(trip.texts[0], body.to_string().replace("policy", "gpt-5.5"));
}

#[tokio::test]
async fn a_chat_request_for_another_vendor_reaches_openai() {
    let more = json!({
        "max_tokens": 900_000, "temperature": 0, "thinking": { "type": "enabled" }, "reasoning_effort": "max",
        "next_month": 1,
    });
    let trip = fitted(OpenAiChat, more, Route::openai("gpt-5.5")).await;
    let expected = json!({
        "model": "gpt-5.5", "max_completion_tokens": 128_000, "reasoning_effort": "xhigh", "next_month": 1,
    });
    assert_eq!(trip.sent(), hello(OpenAiChat, expected));
    assert_eq!(trip.dropped, ["thinking", "temperature"]);
}

fn tool_round() -> Value {
    let call = json!({ "id": "call_from_elsewhere", "type": "function", "function": { "name": "f", "arguments": "{}" } });
    json!([
        user("Hi"),
        { "role": "assistant", "tool_calls": [call] },
        { "role": "tool", "tool_call_id": "call_from_elsewhere", "content": "18" },
    ])
}

#[tokio::test]
async fn past_turns_get_what_each_service_demands() {
    let mut messages = tool_round();
    messages[1]["reasoning_content"] = "Hmm.".into();
    let trip = fitted(
        OpenAiChat,
        json!({ "messages": messages }),
        compatible("mistral/large"),
    )
    .await;
    let expected = tool_round()
        .to_string()
        .replace("call_from_elsewhere", "c00000001");
    assert_eq!(trip.sent()["messages"].to_string(), expected);
    assert_eq!(trip.dropped, ["messages[].reasoning_content"]);

    let history = json!({ "messages": tool_round() });
    let sent = fitted(OpenAiChat, history.clone(), compatible("deepseek/v4"))
        .await
        .sent();
    assert_eq!(sent["messages"][1]["reasoning_content"], "");
    let sent = fitted(OpenAiChat, history, compatible("google/gemini-3-pro"))
        .await
        .sent();
    let extra = &sent["messages"][1]["tool_calls"][0]["extra_content"];
    assert_eq!(
        extra["google"]["thought_signature"],
        "skip_thought_signature_validator"
    );
}

#[tokio::test]
async fn a_schema_becomes_an_instruction_where_only_json_mode_exists() {
    let format =
        json!({ "type": "json_schema", "json_schema": { "schema": { "required": ["age"] } } });
    let sent = fitted(
        OpenAiChat,
        json!({ "response_format": format }),
        compatible("deepseek/v4"),
    )
    .await
    .sent();
    assert_eq!(sent["response_format"], json!({ "type": "json_object" }));
    assert!(
        sent["messages"][0]["content"]
            .as_str()
            .unwrap()
            .contains("age")
    );
}

#[tokio::test]
async fn a_long_name_is_shortened_and_restored() {
    let name = "n".repeat(80);
    let tools = json!([{ "type": "function", "function": { "name": name } }]);
    let body = hello(OpenAiChat, json!({ "tools": tools }));
    let mock = Mock::from_fn(|request| {
        let tools: Value = request.json().unwrap().get("tools").unwrap();
        match tools[0]["function"]["name"].as_str().unwrap() {
            sent if sent.len() > 64 => Reply::status(503),
            sent => Reply::tool_call(sent, "{}"),
        }
    });
    let chain = [Route::new("first/first"), Route::openai("gpt-5.5")];
    let trip = through(TranslateLayer::new(), chain, &mock, post(OpenAiChat, body)).await;
    assert_eq!(
        trip.answer["choices"][0]["message"]["tool_calls"][0]["function"]["name"],
        name
    );
}

#[tokio::test]
async fn an_older_model_of_the_same_vendor_gets_what_it_knows() {
    let more = json!({
        "max_tokens": 128_000, "thinking": { "type": "adaptive" },
        "messages": [user("Hi"), { "role": "system", "content": "Be brief.", "output_config": { "effort": "low" } }],
    });
    let sent = fitted(
        AnthropicMessages,
        more,
        Route::anthropic("claude-haiku-4-5"),
    )
    .await
    .sent();
    let expected = json!({ "model": "claude-haiku-4-5", "max_tokens": 64_000, "messages": [user("Hi"), user("Be brief.")] });
    assert_eq!(sent, expected);

    let more = json!({ "reasoning": { "effort": "low" }, "max_output_tokens": 32_000 });
    let sent = fitted(OpenAiResponses, more, Route::openai("gpt-4o"))
        .await
        .sent();
    assert_eq!(
        sent,
        json!({ "model": "gpt-4o", "input": "Hi", "max_output_tokens": 16_384 })
    );

    let more = json!({ "generationConfig": { "thinkingConfig": { "thinkingLevel": "HIGH" } } });
    let sent = fitted(Gemini, more, Route::gemini("gemini-2.5-flash"))
        .await
        .sent();
    assert_eq!(sent["generationConfig"]["thinkingConfig"], json!({}));
}

#[tokio::test]
async fn a_spare_gets_no_half_of_a_surrogate_pair() {
    let body = r#"{"messages":[{"role":"user","content":"\ud83d"}]}"#;
    let trip = as_spare(
        AnthropicMessages,
        body,
        route_on(AnthropicMessages),
        &[Reply::text("Hello")],
    )
    .await;
    assert_eq!(trip.sent()["messages"][0]["content"], "\u{fffd}");
}

#[tokio::test]
async fn reasoning_that_a_look_alike_signed_goes_once_it_is_rejected() {
    let thinking = json!({ "type": "thinking", "thinking": "Hmm.", "signature": "another" });
    let answer =
        json!({ "role": "assistant", "content": [thinking, { "type": "text", "text": "A" }] });
    let body = json!({ "messages": [user("Hi"), answer, user("And?")] });
    let error = json!({ "error": { "type": "invalid_request_error", "message": "Invalid `signature` in `thinking` block" } });
    let replies = [
        Reply::raw(400, "application/json", error.to_string()),
        Reply::text("Hello"),
    ];
    let trip = as_spare(
        AnthropicMessages,
        body,
        route_on(AnthropicMessages),
        &replies,
    )
    .await;
    assert_eq!(
        trip.sent()["messages"][1]["content"],
        json!([{ "type": "text", "text": "A" }])
    );
    assert_eq!(
        (trip.failure.is_none(), &trip.dropped[..]),
        (true, &["reasoning".to_owned()][..])
    );
}
