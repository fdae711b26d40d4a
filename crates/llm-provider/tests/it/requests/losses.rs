//! What is left out and named, and what is refused.

use llm_http::{
    Route,
    Wire::{self, AnthropicMessages, Gemini, OpenAiChat, OpenAiResponses},
};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use serde_json::{Value, json};

use super::trip::*;

fn others(wire: Wire) -> impl Iterator<Item = Route> {
    WIRES
        .into_iter()
        .filter(move |it| *it != wire)
        .map(route_on)
}

async fn strictly(wire: Wire, body: Value, route: Route) -> Trip {
    let mock = Mock::new([Reply::text("Hello")]);
    through(
        TranslateLayer::new().strict(),
        [route],
        &mock,
        post(wire, body),
    )
    .await
}

#[tokio::test]
async fn a_hint_is_left_out_and_named_unless_translation_is_strict() {
    let noted = json!({ "role": "user", "content": "Hi", "mood": "SECRET" });
    let function = json!({ "type": "function", "name": "f" });
    let declared = json!({ "functionDeclarations": [{ "name": "f" }] });
    for (wire, more, name) in [
        (OpenAiChat, json!({ "next_month": "SECRET" }), "next_month"),
        (OpenAiChat, json!({ "a private remark": 1 }), "?"),
        (
            OpenAiChat,
            json!({ "provider": { "sort": "SECRET" } }),
            "provider",
        ),
        (
            AnthropicMessages,
            json!({ "messages": [noted] }),
            "messages[].mood",
        ),
        (
            AnthropicMessages,
            json!({ "thinking": { "type": "disabled", "bind": "SECRET" } }),
            "thinking.bind",
        ),
        (
            OpenAiResponses,
            json!({ "tools": [function, { "type": "web_search" }] }),
            "tools.web_search",
        ),
        (
            Gemini,
            json!({ "tools": [declared, { "google_search": {} }] }),
            "tools.googleSearch",
        ),
        (
            Gemini,
            json!({ "generation_config": { "new_knob": "SECRET" } }),
            "generationConfig.newKnob",
        ),
    ] {
        for route in others(wire) {
            let body = hello(wire, more.clone());
            let trip = trip(wire, &body, route.clone()).await;
            assert!(!trip.sent().to_string().contains("SECRET"));
            assert_eq!(trip.dropped, [name], "{route:?}");
            strictly(wire, body, route).await.assert_refused_for(name);
        }
    }
}

#[tokio::test]
async fn stated_defaults_are_no_loss() {
    let defaults =
        json!({ "n": 1, "logprobs": false, "logit_bias": {}, "store": false, "metadata": null });
    for route in others(OpenAiChat) {
        let trip = strictly(OpenAiChat, hello(OpenAiChat, defaults.clone()), route).await;
        assert_eq!((trip.texts.len(), trip.dropped.len()), (1, 0));
    }
}

#[tokio::test]
async fn a_request_cannot_fill_the_header() {
    let members = (0..200).map(|at| (format!("member_{at}"), json!(1)));
    let body = hello(OpenAiChat, Value::Object(members.collect()));
    assert_eq!(
        trip(OpenAiChat, body, route_on(Gemini)).await.dropped.len(),
        32
    );
}

#[tokio::test]
async fn a_request_of_very_many_parts_is_refused() {
    let body = format!(r#"{{"input":[{}"Hi"]}}"#, r#""a","#.repeat(200_000));
    let trip = trip(OpenAiResponses, body, route_on(Gemini)).await;
    trip.assert_refused_for("more than 200000");
}

#[tokio::test]
async fn the_loose_forms_that_servers_take_are_carried() {
    let image =
        json!({ "type": "image_url", "image_url": { "url": "https://files.test/my café.png" } });
    let body = json!({ "messages": [user(json!([image]))], "thinking": true, "max_tokens": 0 });
    let chat = trip(OpenAiChat, body, route_on(AnthropicMessages)).await;
    assert_eq!(
        (&chat.sent()["max_tokens"], &chat.dropped[0][..]),
        (&json!(20_000), "thinking")
    );

    let turn = |part| json!({ "role": "model", "parts": [part] });
    let contents = [
        json!({ "parts": { "text": "Hi" } }),
        turn(json!({ "functionCall": { "name": "f" } })),
        turn(json!({ "functionResponse": { "name": "f", "response": { "output": "18" } } })),
    ];
    let config = json!({ "maxOutputTokens": "50", "responseModalities": ["Text"] });
    let body = json!({ "contents": contents, "generationConfig": config });
    let sent = trip(Gemini, body, route_on(OpenAiChat)).await.sent();
    assert_eq!(
        (
            &sent["max_completion_tokens"],
            &sent["messages"][2]["content"]
        ),
        (&json!(50), &json!("18"))
    );
}

#[tokio::test]
async fn what_changes_the_answer_is_refused_by_name() {
    let said = |part| json!({ "messages": [user(json!([part]))] });
    let prefill = json!({ "messages": [user("Hi"), { "role": "assistant", "content": "{" }] });
    let function = json!({ "type": "function", "name": "f" });
    let stored = json!({ "fileData": { "fileUri": "gs://bucket/a.pdf" } });
    for (wire, more, named) in [
        (OpenAiChat, json!({ "n": 2 }), "`n`"),
        (OpenAiChat, json!({ "logprobs": true }), "`logprobs`"),
        (
            OpenAiChat,
            json!({ "guided_choice": ["a"] }),
            "`guided_choice`",
        ),
        (
            OpenAiChat,
            json!({ "modalities": ["text", "audio"] }),
            "`modalities`",
        ),
        (
            OpenAiChat,
            json!({ "web_search_options": {} }),
            "`web_search_options`",
        ),
        (
            OpenAiChat,
            json!({ "provider": { "zdr": true } }),
            "`provider`",
        ),
        (
            OpenAiChat,
            json!({ "tool_choice": "required" }),
            "`tool_choice`",
        ),
        (
            OpenAiChat,
            said(json!({ "type": "file", "file": { "file_id": "f" } })),
            "file_id",
        ),
        (
            AnthropicMessages,
            said(json!({ "type": "hologram" })),
            "`hologram`",
        ),
        (AnthropicMessages, prefill, "assistant's turn"),
        (
            AnthropicMessages,
            json!({ "inference_geo": "us" }),
            "`inference_geo`",
        ),
        (
            AnthropicMessages,
            json!({ "tools": [{ "type": "web_search_20250305" }] }),
            "web_search",
        ),
        (
            OpenAiResponses,
            json!({ "previous_response_id": "r" }),
            "`previous_response_id`",
        ),
        (
            OpenAiResponses,
            json!({ "input": [{ "id": "msg_1" }, user("Hi")] }),
            "item_reference",
        ),
        (
            OpenAiResponses,
            json!({ "tools": [function, { "type": "web_search" }], "tool_choice": { "type": "web_search" } }),
            "`tool_choice` `web_search`",
        ),
        (
            Gemini,
            json!({ "cachedContent": "cachedContents/a" }),
            "`cachedContent`",
        ),
        (
            Gemini,
            json!({ "generationConfig": { "candidateCount": 2 } }),
            "candidateCount",
        ),
        (
            Gemini,
            json!({ "contents": [{ "parts": [stored] }] }),
            "fileUri",
        ),
    ] {
        for route in others(wire) {
            let trip = trip(wire, hello(wire, more.clone()), route).await;
            trip.assert_refused_for(named);
        }
    }
    let embedding = trip(
        Wire::OpenAiEmbeddings,
        json!({ "input": "a" }),
        route_on(Gemini),
    )
    .await;
    embedding.assert_refused_for("kind of request");
}

#[tokio::test]
async fn history_never_blocks_a_route() {
    let sound =
        json!({ "type": "input_audio", "input_audio": { "data": "AAAA", "format": "flac" } });
    let call =
        |id, arguments| json!({ "id": id, "function": { "name": "f", "arguments": arguments } });
    let messages = json!([
        user(json!([{ "type": "hologram", "caption": "A cat", "token": "A".repeat(300) }, sound])),
        { "role": "assistant", "tool_calls": [call("a", "{\"city\": \"Os"), call("b", "{}")] },
        { "role": "tool", "tool_call_id": "a", "content": "Not JSON" },
        { "role": "tool", "tool_call_id": "lost", "content": "An orphan" },
    ]);
    let trip = strictly(
        OpenAiChat,
        json!({ "messages": messages }),
        route_on(AnthropicMessages),
    )
    .await;
    let names = [
        "hologram",
        "file:audio.flac",
        "result_without_call",
        "call_without_result",
    ];
    assert_eq!(trip.dropped, names);
    let sent = &trip.sent()["messages"];
    let retold = sent[0]["content"][0]["text"].as_str().unwrap();
    assert!(
        retold.contains("A cat") && !retold.contains("AAAA"),
        "{retold}"
    );
    assert_eq!(
        sent[1]["content"][0]["input"]["invalid_arguments"],
        "{\"city\": \"Os"
    );
    let replies = &sent[2]["content"];
    assert_eq!(
        (&replies[1]["tool_use_id"], &replies[1]["is_error"]),
        (&json!("b"), &json!(true))
    );
    assert_eq!(replies[3]["text"], "An orphan");
}

#[tokio::test]
async fn half_a_surrogate_pair_is_replaced() {
    let body = r#"{"messages":[{"role":"user","content":"\ud83d \ud83d\ude00 \\ud83d \ude00"}]}"#;
    for route in others(AnthropicMessages) {
        let sent = trip(AnthropicMessages, body, route)
            .await
            .sent()
            .to_string();
        assert!(
            sent.contains("\u{fffd} \u{1f600} \\\\ud83d \u{fffd}"),
            "{sent}"
        );
    }
}

#[tokio::test]
async fn stop_sequences_that_a_route_lacks_still_end_the_answer() {
    let mock = Mock::new([Reply::text("One. END Two.")]);
    let request = post(OpenAiChat, hello(OpenAiChat, json!({ "stop": "END" })));
    let trip = through(
        TranslateLayer::new(),
        [route_on(OpenAiResponses)],
        &mock,
        request,
    )
    .await;
    assert_eq!(trip.answer["choices"][0]["message"]["content"], "One. ");
}
