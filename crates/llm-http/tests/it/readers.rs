//! Reading the content of answers, as each server writes it.

use llm_http::Wire::*;
use llm_mock::{Mock, Reply, post};
use serde_json::{Value, json};

use crate::rig::{Seen, chat, events, parts, read, see, send, text, whole};

fn chat_events(deltas: impl IntoIterator<Item = Value>) -> Reply {
    let chunks = deltas
        .into_iter()
        .map(|delta| json!({ "choices": [{ "delta": delta }] }));
    events(chunks.chain([json!({ "choices": [{ "finish_reason": "stop" }] })]))
}

#[test]
fn a_gemini_part_of_an_unknown_kind_is_not_left_out_unnoticed() {
    for (part, expected, is_plain) in [
        (
            json!({ "hologram": { "data": "AA==" } }),
            vec!["other"],
            false,
        ),
        (
            json!({ "text": "Hi", "mood": "calm" }),
            vec!["text Hi"],
            false,
        ),
        (
            json!({ "text": "Hi", "partMetadata": { "a": 1 }, "hologram": null }),
            vec!["text Hi"],
            true,
        ),
    ] {
        let answer = read(
            Gemini,
            &json!({ "candidates": [{ "content": { "parts": [part] } }] }),
        );
        assert_eq!(
            (parts(&answer), answer.is_plain()),
            (expected.into_iter().map(String::from).collect(), is_plain)
        );
    }
}

#[test]
fn chat_messages_as_compatible_servers_write_them() {
    let mistral = json!([{ "type": "thinking", "thinking": [{ "text": "Hm" }] }, { "type": "text", "text": "Hi" }]);
    let cases = [
        (
            json!({ "content": mistral }),
            vec!["reasoning Hm", "text Hi"],
            true,
        ),
        (
            json!({ "content": "Hi", "reasoning": "Hm", "reasoning_content": "Hm" }),
            vec!["reasoning Hm", "text Hi"],
            false,
        ),
        (
            json!({ "content": "Hi", "tool_calls": "", "refusal": false, "annotations": [] }),
            vec!["text Hi"],
            true,
        ),
        (
            json!({ "content": "Hi", "annotations": [{}] }),
            vec!["text Hi"],
            false,
        ),
        (
            json!({ "content": null, "audio": { "id": "a" } }),
            vec!["other"],
            false,
        ),
        (
            json!({ "function_call": { "name": "f", "arguments": "{}" } }),
            vec!["call f {}"],
            false,
        ),
        (
            json!({ "tool_calls": [null, { "id": 1, "function": { "name": "f", "arguments": { "a": 1 } } }] }),
            vec![r#"call f {"a":1}"#],
            true,
        ),
        (
            json!({ "tool_calls": [{ "type": "custom", "custom": { "name": "f", "input": "ls" } }] }),
            vec!["call f ls"],
            true,
        ),
    ];
    for (message, expected, is_plain) in cases {
        let answer = read(OpenAiChat, &chat(message.clone()));
        assert_eq!(
            (parts(&answer), answer.is_plain()),
            (expected.iter().map(|it| it.to_string()).collect(), is_plain),
            "{message}"
        );
    }
}

#[test]
fn odd_types_a_bom_and_half_a_character_lose_no_answer() {
    let body = "\u{feff}".to_owned()
        + r#"{"id":7,"model":[],"usage":"none","error":{},"x_groq":3,"choices":[{"index":"0","delta":{},"message":{"content":"a\ud83d"},"finish_reason":0}]}"#;
    assert!(
        OpenAiChat
            .read(body.as_bytes())
            .unwrap()
            .text()
            .starts_with("a\u{fffd}")
    );
}

#[tokio::test]
async fn a_delta_beats_the_message_so_far() {
    let chunk = |delta, so_far, finish: Option<&str>| json!({ "choices": [{ "delta": { "content": delta }, "message": { "content": so_far }, "finish_reason": finish }] });
    let seen = see(
        OpenAiChat,
        true,
        events([chunk("a", "a", None), chunk("b", "ab", Some("stop"))]),
    )
    .await;
    assert_eq!((seen.verdict(), &*seen.answer.text()), ("ok", "ab"));
}

#[tokio::test]
async fn streamed_calls_are_told_apart_however_they_are_numbered() {
    let call = |index: Value, id: &str, name: &str, arguments: &str| json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] });
    let (zero, one, none) = (|| json!(0), || json!(1), || Value::Null);
    let streams = [
        vec![
            call(zero(), "a", "f", "{\"n\":"),
            call(one(), "b", "f", "{\"n\":2}"),
            call(zero(), "", "", "1}"),
        ],
        vec![
            call(zero(), "", "f", "{\"n\":1}"),
            call(zero(), "", "f", "{\"n\":2}"),
        ],
        vec![
            call(none(), "a", "f", "{\"n\":"),
            call(none(), "a", "f", "1}"),
            call(none(), "b", "f", "{\"n\":2}"),
        ],
    ];
    for deltas in streams {
        let seen = see(OpenAiChat, true, chat_events(deltas)).await;
        assert_eq!(
            parts(&seen.answer),
            [r#"call f {"n":1}"#, r#"call f {"n":2}"#]
        );
    }
}

#[tokio::test]
async fn a_responses_stream_needs_no_deltas() {
    let message =
        json!({ "type": "message", "content": [{ "type": "output_text", "text": "Hi" }] });
    let call =
        json!({ "type": "function_call", "call_id": "c", "name": "f", "arguments": "{\"a\":1}" });
    let stream = events([
        json!({ "type": "response.output_item.done", "output_index": 0, "item": message }),
        json!({ "type": "response.output_item.done", "output_index": 1, "item": call }),
        json!({ "type": "response.completed", "response": { "output": [message, call] } }),
    ]);
    assert_eq!(
        parts(&see(OpenAiResponses, true, stream).await.answer),
        ["text Hi", r#"call f {"a":1}"#]
    );
}

#[tokio::test]
async fn a_gemini_stream_without_sse_is_a_list() {
    let listed = async |reply| {
        Seen::of(
            send(
                Mock::new([reply]),
                post("/v1beta/models/m:streamGenerateContent", "{}"),
            )
            .await,
        )
        .await
    };
    let first = json!({ "candidates": [{ "content": { "parts": [{ "text": "a" }] } }] });
    let last = json!({ "candidates": [{ "content": { "parts": [{ "text": "b" }] }, "finishReason": "STOP" }] });
    let seen = listed(whole(200, json!([first, last]))).await;
    assert_eq!(
        (&*seen.answer.text(), text(&seen.bytes)),
        ("ab", &*json!([first, last]).to_string())
    );
    assert_eq!(
        listed(whole(200, json!([first]))).await.verdict(),
        "interrupted"
    );
    assert_eq!(
        listed(whole(200, json!([first, { "error": { "code": 503 } }])))
            .await
            .verdict(),
        "overloaded"
    );
    assert!(listed(Reply::text("Hi")).await.bytes.starts_with(b"[{"));
}
