//! What each route is sent.

mod agents;
mod learning;
mod losses;
mod own_wire;
mod round_trip;
mod trip;

use llm_core::{Failure, Kind};
use llm_http::Route;
use llm_mock::{Mock, Reply};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::rig::*;

fn call(id: &str, city: &str) -> Value {
    let arguments = json!({ "city": city }).to_string();
    json!({ "id": id, "type": "function", "function": { "name": "weather", "arguments": arguments } })
}

fn result(id: &str, text: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": text })
}

fn schema() -> Value {
    json!({ "type": "object", "properties": { "city": { "type": "string" } } })
}

fn chat_tools() -> Value {
    json!([{ "type": "function", "function": { "name": "weather", "description": "Now", "parameters": schema() } }])
}

fn chat_history() -> Value {
    json!({
        "messages": [
            { "role": "developer", "content": "Be brief." },
            { "role": "user", "name": "ann", "content": [
                { "type": "text", "text": "Here?" },
                { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA", "detail": "low" } },
            ] },
            { "role": "assistant", "content": "", "refusal": null, "annotations": [],
              "tool_calls": [call("a", "Seoul"), call("b", "Busan")] },
            result("b", "20"),
            { "role": "user", "content": "Hurry." },
            result("a", "18"),
        ],
        "tools": chat_tools(), "tool_choice": "required", "max_tokens": 50, "stop": "END", "temperature": 1.5,
        "n": 1, "user": "ann", "logit_bias": {},
    })
}

fn anthropic_history() -> Value {
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } });
    json!({
        "system": [{ "type": "text", "text": "Be brief.", "cache_control": { "type": "ephemeral" } }],
        "messages": [
            { "role": "user", "content": "Here?" },
            { "role": "assistant", "content": [
                { "type": "text", "text": "Checking.", "citations": null },
                { "type": "tool_use", "id": "a", "name": "weather", "input": { "city": "Seoul" } },
                { "type": "tool_use", "id": "b", "name": "weather", "input": {}, "caller": { "type": "direct" } },
            ] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "a", "content": [{ "type": "text", "text": "18" }, image] },
                { "type": "tool_result", "tool_use_id": "b", "content": "No city", "is_error": true },
            ] },
        ],
        "tools": [{ "name": "weather", "input_schema": schema() }],
        "tool_choice": { "type": "tool", "name": "weather" }, "max_tokens": 50, "stream": true,
    })
}

#[tokio::test]
async fn chat_to_anthropic() {
    let used = |id, city| json!({ "type": "tool_use", "id": id, "name": "weather", "input": { "city": city } });
    let text = |text| json!({ "type": "text", "text": text });
    let result =
        |id, says| json!({ "type": "tool_result", "tool_use_id": id, "content": [text(says)] });
    let expected = json!({
        "model": "claude-sonnet-4-6", "max_tokens": 50, "system": [text("Be brief.")],
        "messages": [
            { "role": "user", "content": [
                text("ann: Here?"),
                { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } },
            ] },
            { "role": "assistant", "content": [used("a", "Seoul"), used("b", "Busan")] },
            { "role": "user", "content": [result("a", "18"), result("b", "20"), text("Hurry.")] },
        ],
        "tools": [{ "name": "weather", "description": "Now", "input_schema": schema() }],
        "tool_choice": { "type": "any" }, "temperature": 1.0, "stop_sequences": ["END"],
    });
    assert_eq!(sent(claude(), CHAT, chat_history()).await, expected);
}

#[tokio::test]
async fn chat_to_gemini() {
    let result = |id, says| json!({ "functionResponse": { "id": id, "name": "weather", "response": { "output": says } } });
    let expected = json!({
        "systemInstruction": { "parts": [{ "text": "Be brief." }] },
        "contents": [
            { "role": "user", "parts": [{ "text": "ann: Here?" }, { "inlineData": { "mimeType": "image/png", "data": "AAAA" } }] },
            { "role": "model", "parts": [
                { "functionCall": { "id": "a", "name": "weather", "args": { "city": "Seoul" } },
                  "thoughtSignature": "skip_thought_signature_validator" },
                { "functionCall": { "id": "b", "name": "weather", "args": { "city": "Busan" } } },
            ] },
            { "role": "user", "parts": [result("a", "18"), result("b", "20"), { "text": "Hurry." }] },
        ],
        "tools": [{ "functionDeclarations": [{ "name": "weather", "description": "Now", "parametersJsonSchema": schema() }] }],
        "toolConfig": { "functionCallingConfig": { "mode": "ANY" } },
        "generationConfig": { "maxOutputTokens": 50, "temperature": 1.5, "stopSequences": ["END"] },
    });
    assert_eq!(sent(gemini(), CHAT, chat_history()).await, expected);
}

#[tokio::test]
async fn anthropic_to_chat() {
    let bare = json!({ "id": "b", "type": "function", "function": { "name": "weather", "arguments": "{}" } });
    let expected = json!({
        "model": "gpt-4.1",
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Here?" },
            { "role": "assistant", "content": "Checking.", "tool_calls": [call("a", "Seoul"), bare] },
            result("a", "18"),
            result("b", "Error: No city"),
            { "role": "user", "content": [
                { "type": "text", "text": "From the result of tool call a:" },
                { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } },
            ] },
        ],
        "tools": [{ "type": "function", "function": { "name": "weather", "parameters": schema() } }],
        "tool_choice": { "type": "function", "function": { "name": "weather" } },
        "max_completion_tokens": 50, "stream": true, "stream_options": { "include_usage": true },
    });
    assert_eq!(
        sent(openai(), MESSAGES, anthropic_history()).await,
        expected
    );
}

#[tokio::test]
async fn anthropic_to_gemini() {
    let arrived = arrival(gemini(), ask(MESSAGES, anthropic_history())).await;
    assert_eq!(
        arrived.uri().path_and_query().unwrap(),
        "/v1beta/models/gemini-3-flash:streamGenerateContent?alt=sse"
    );
    let body: Value = serde_json::from_str(text_of(&arrived)).unwrap();
    let results = json!([
        { "functionResponse": { "id": "a", "name": "weather", "response": { "output": "18" } } },
        { "functionResponse": { "id": "b", "name": "weather", "response": { "error": "No city" } } },
        { "inlineData": { "mimeType": "image/png", "data": "AAAA" } },
    ]);
    assert_eq!(body["contents"][2]["parts"], results);
    assert_eq!(
        body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"],
        json!(["weather"])
    );
}

#[tokio::test]
async fn tool_ids_become_acceptable_and_stay_paired() {
    let mut messages = vec![json!({ "role": "user", "content": "Hi" })];
    for id in ["functions.weather:0", "call_0", "call_0", "", "c00000001"] {
        messages.extend([
            json!({ "role": "assistant", "tool_calls": [call(id, "Seoul")] }),
            result(id, "18"),
        ]);
    }
    let body = sent(claude(), CHAT, json!({ "messages": messages })).await;
    let ids = |member| {
        let blocks = body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| &message["content"][0]);
        blocks
            .filter_map(|block| block[member].as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ids("id"),
        ["c00000001", "call_0", "c00000002", "c00000003", "c00000004"]
    );
    assert_eq!(ids("id"), ids("tool_use_id"));

    let body = sent(
        compatible("mistral/mistral-large"),
        MESSAGES,
        anthropic_history(),
    )
    .await;
    assert_eq!(body["messages"][2]["tool_calls"][1]["id"], "c00000002");
    assert_eq!(
        (&body["messages"][4]["tool_call_id"], &body["max_tokens"]),
        (&json!("c00000002"), &json!(50))
    );
}

#[tokio::test]
async fn sampling_goes_only_to_models_that_take_it() {
    let sampling = json!({ "temperature": 0.5, "top_p": 0.9 });
    for (route, path, kept) in [
        (claude(), CHAT, (true, false)),
        (Route::anthropic("claude-opus-4-7"), CHAT, (false, false)),
        (
            claude().header("anthropic-version", "2026-10-21"),
            CHAT,
            (false, false),
        ),
        (openai(), MESSAGES, (true, true)),
        (Route::openai("gpt-5.5"), MESSAGES, (false, false)),
    ] {
        let body = sent(route.clone(), path, sampling.clone()).await;
        assert_eq!(
            (
                body.get("temperature").is_some(),
                body.get("top_p").is_some()
            ),
            kept,
            "{route:?}"
        );
    }
}

#[tokio::test]
async fn a_route_can_choose_the_older_output_cap() {
    for (route, cap) in [
        (Route::openai("gpt-4.1").remove("max_completion_tokens"), 50),
        (openai().set("max_tokens", 7), 7),
    ] {
        let body = sent(route, MESSAGES, json!({ "max_tokens": 50 })).await;
        assert_eq!(
            (&body["max_tokens"], body.get("max_completion_tokens")),
            (&json!(cap), None)
        );
    }
}

#[tokio::test]
async fn a_url_cannot_reach_geminis_stored_files() {
    let document = |url| {
        let block = json!({ "type": "document", "source": { "type": "url", "url": url } });
        json!({ "messages": [{ "role": "user", "content": [block] }] })
    };
    for url in [
        "https://generativelanguage.googleapis.com/v1beta/files/a",
        "gs://bucket/a.pdf",
        "files/a",
    ] {
        assert_unsupported(gemini(), MESSAGES, document(url), "at this URL").await;
    }
    let body = sent(gemini(), MESSAGES, document("https://files.test/a")).await;
    let file = json!({ "mimeType": "application/pdf", "fileUri": "https://files.test/a" });
    assert_eq!(body["contents"][0]["parts"][0]["fileData"], file);
}

#[tokio::test]
async fn effort_is_said_in_each_vendors_terms() {
    let high = json!({ "reasoning_effort": "high", "temperature": 0 });
    let body = sent(claude(), CHAT, high.clone()).await;
    assert_eq!(
        (&body["thinking"]["type"], &body["output_config"]["effort"]),
        (&json!("adaptive"), &json!("high"))
    );
    assert!(body.get("temperature").is_none());
    let config = |body: Value| body["generationConfig"]["thinkingConfig"].clone();
    assert_eq!(
        config(sent(gemini(), CHAT, high.clone()).await),
        json!({ "thinkingLevel": "HIGH" })
    );
    assert_eq!(
        config(sent(Route::gemini("gemini-2.5-pro"), CHAT, high).await),
        json!({ "thinkingBudget": 24576 })
    );
    let budget = json!({ "thinking": { "type": "enabled", "budget_tokens": 8000 } });
    assert_eq!(
        sent(Route::openai("o3"), MESSAGES, budget.clone()).await["reasoning"]["effort"],
        "medium"
    );
    assert!(
        sent(openai(), MESSAGES, budget)
            .await
            .get("reasoning_effort")
            .is_none()
    );
}

#[tokio::test]
async fn one_vendors_headers_do_not_go_to_another() {
    let mut request = ask("/v1/messages?beta=true", json!({}));
    for name in [
        "anthropic-beta",
        "anthropic-version",
        "x-api-key",
        "x-stainless-lang",
        "traceparent",
    ] {
        request.headers_mut().insert(name, "1".parse().unwrap());
    }
    let arrived = arrival(openai().api_key("route-key"), request).await;
    let mut names: Vec<_> = arrived.headers().keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["authorization", "content-type", "traceparent"]);
    assert_eq!(arrived.uri(), "https://api.openai.com/v1/chat/completions");
}

#[tokio::test]
async fn on_the_same_api_only_the_model_changes() {
    let body = r#"{"model":"policy","n":2,"messages":[ {"role":"user", "content":"llm-stack: \"thought_signature\""} ],"new":1.10}"#;
    for (route, path) in [(openai(), CHAT), (claude(), MESSAGES)] {
        let expected = body.replace("policy", route.model().unwrap());
        assert_eq!(
            text_of(&arrival(route, llm_mock::post(path, body)).await),
            expected
        );
    }
}

/// Replaces the value that `steps` lead to.
fn damage(json: &mut Value, steps: &[usize], with: Value) {
    let inner = steps.first().and_then(|step| match json {
        Value::Array(items) => items.get_mut(step % 6),
        Value::Object(members) => members.values_mut().nth(step % 8),
        _ => None,
    });
    match inner {
        Some(inner) => damage(inner, &steps[1..], with),
        None => *json = with,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn a_damaged_request_is_translated_or_refused(
        steps in prop::collection::vec(0..8_usize, 1..7),
        with in prop::sample::select(vec![json!(null), json!(-1), json!(1e300), json!(""), json!("data:é"), json!([]), json!([[]]), json!({})]),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        for (route, path) in [(claude(), CHAT), (gemini(), CHAT), (openai(), MESSAGES), (gemini(), MESSAGES)] {
            let mut body = if path == CHAT { chat_history() } else { anthropic_history() };
            damage(&mut body, &steps, with.clone());
            let mock = Mock::new([Reply::text("Hello")]);
            let response = runtime.block_on(send(route, &mock, llm_mock::post(path, body)));
            match response.extensions().get::<Failure>() {
                Some(failure) => prop_assert!([Kind::Unsupported, Kind::InvalidRequest].contains(&failure.kind())),
                None => prop_assert!(mock.requests()[0].json().is_ok()),
            }
        }
    }
}
