use llm_core::{Failure, Kind, Usage};
use llm_http::{
    MemoryBudget,
    Wire::{self, *},
};
use llm_mock::{Mock, Reply, post};
use serde_json::{Value, json};

use crate::rig::{Seen, events, parts, see, send, text, whole};

fn chat(message: Value) -> Value {
    json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
}

fn chat_events(deltas: impl IntoIterator<Item = Value>) -> Reply {
    let chunks = deltas
        .into_iter()
        .map(|delta| json!({ "choices": [{ "delta": delta }] }));
    events(chunks.chain([json!({ "choices": [{ "finish_reason": "stop" }] })]))
}

fn read(wire: Wire, body: &Value) -> llm_http::Answer {
    wire.read(body.to_string().as_bytes()).unwrap()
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

#[tokio::test]
async fn an_error_in_a_list_keeps_its_kind() {
    let error = json!([{ "error": { "code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Slow down" } }]);
    for wire in [
        OpenAiChat,
        AnthropicMessages,
        OpenAiResponses,
        OpenAiEmbeddings,
        Gemini,
    ] {
        assert_eq!(
            wire.read(error.to_string().as_bytes()).unwrap_err().kind(),
            Kind::RateLimited,
            "{wire:?}"
        );
    }
    let streamed = send(Mock::new([events([error])]), llm_mock::chat_stream("Hi")).await;
    assert_eq!(
        streamed.extensions().get().map(Failure::kind),
        Some(Kind::RateLimited)
    );
}

#[test]
fn the_objects_of_all_an_answers_lists_count_against_one_cap() {
    let candidate = json!({ "content": { "parts": vec![json!({}); 20_000] } });
    let kind = |count| {
        let answer = json!({ "candidates": vec![&candidate; count] }).to_string();
        Gemini
            .read(answer.as_bytes())
            .err()
            .map(|failure| failure.kind())
    };
    assert_eq!([kind(1), kind(2)], [None, Some(Kind::InvalidOutput)]);
}

#[tokio::test]
async fn an_answer_counts_against_its_room_in_whatever_form_it_is_held() {
    let answer = chat(json!({ "content": "x".repeat(100_000) }));
    for request in [llm_mock::chat, llm_mock::chat_stream] {
        let (room, provider) = (
            MemoryBudget::new(100_000),
            Mock::new([whole(200, answer.clone())]),
        );
        let ask = async || {
            let mut request = request("Hi");
            request.extensions_mut().insert(room.clone());
            send(provider.clone(), request).await
        };
        let held = ask().await;
        assert_eq!([held.status(), ask().await.status()], [200, 503]);
        drop(held);
        assert_eq!(room.taken(), 0);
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
async fn stop_reasons_whole_and_streamed() {
    let cases = [
        (OpenAiChat, "truncated", &["length", "model_length"][..]),
        (
            OpenAiChat,
            "refused",
            &["content_filter", "content_filter: SAFETY"],
        ),
        (OpenAiChat, "server_error", &["error"]),
        (OpenAiChat, "interrupted", &["aborted"]),
        (
            OpenAiChat,
            "invalid_output",
            &["function_call_filter: MALFORMED_FUNCTION_CALL"],
        ),
        (OpenAiChat, "ok", &["stop", "eos", "something_new"]),
        (
            OpenAiResponses,
            "truncated",
            &[
                "max_output_tokens",
                "max_messages",
                "reasoning_deadline_exceeded",
            ],
        ),
        (OpenAiResponses, "refused", &["content_filter"]),
        (
            AnthropicMessages,
            "truncated",
            &["max_tokens", "server_timeout", "pause_turn"],
        ),
        (
            AnthropicMessages,
            "refused",
            &["refusal", "guardrail_intervened"],
        ),
        (
            AnthropicMessages,
            "invalid_output",
            &["schema_enforcement_failed"],
        ),
        (AnthropicMessages, "ok", &["end_turn", "stop_sequence"]),
        (Gemini, "truncated", &["MAX_TOKENS", "CONTINUATION"]),
        (
            Gemini,
            "refused",
            &[
                "SAFETY",
                "BLOCKLIST",
                "PROHIBITED_CONTENT",
                "SPII",
                "LANGUAGE",
                "ESCALATION",
                "MODEL_ARMOR",
                "IMAGE_SAFETY",
            ],
        ),
        (
            Gemini,
            "invalid_output",
            &[
                "MALFORMED_RESPONSE",
                "UNEXPECTED_TOOL_CALL",
                "TOO_MANY_TOOL_CALLS",
                "MISSING_THOUGHT_SIGNATURE",
            ],
        ),
        (Gemini, "server_error", &["OTHER"]),
    ];
    for (wire, verdict, reason) in cases
        .iter()
        .flat_map(|(wire, verdict, all)| all.iter().map(move |it| (*wire, *verdict, it)))
    {
        let body = match wire {
            OpenAiChat => {
                json!({ "choices": [{ "message": { "content": "Hi" }, "finish_reason": reason }] })
            }
            OpenAiResponses => {
                json!({ "status": "incomplete", "incomplete_details": { "reason": reason }, "output": [] })
            }
            AnthropicMessages => {
                json!({ "content": [{ "type": "text", "text": "Hi" }], "stop_reason": reason })
            }
            _ => {
                json!({ "candidates": [{ "content": { "parts": [{ "text": "Hi" }] }, "finishReason": reason }] })
            }
        };
        let stream = match wire {
            OpenAiResponses => vec![json!({ "type": "response.incomplete", "response": body })],
            AnthropicMessages => vec![
                json!({ "type": "message_start", "message": body }),
                json!({ "type": "message_delta", "delta": body }),
            ],
            _ => vec![body.clone()],
        };
        assert_eq!(
            see(wire, false, whole(200, body)).await.verdict(),
            verdict,
            "{reason}"
        );
        assert_eq!(
            see(wire, true, events(stream)).await.verdict(),
            verdict,
            "{reason}"
        );
    }
}

#[tokio::test]
async fn failures_after_the_200() {
    let failed = |code| json!({ "status": "failed", "output": [], "error": { "code": code } });
    let cases = [
        (
            OpenAiChat,
            json!({ "choices": [], "x_groq": { "error": "server busy" } }),
            "overloaded",
        ),
        (
            OpenAiChat,
            json!({ "object": "error", "type": "BadRequestError", "code": 400 }),
            "invalid_request",
        ),
        (
            OpenAiResponses,
            json!({ "type": "error", "code": "rate_limit_exceeded" }),
            "rate_limited",
        ),
        (
            OpenAiResponses,
            json!({ "type": "error", "error": { "code": "insufficient_quota" } }),
            "quota_exhausted",
        ),
        (
            OpenAiResponses,
            json!({ "type": "response.failed", "response": failed("bio_policy") }),
            "refused",
        ),
        (
            OpenAiResponses,
            json!({ "type": "response.created", "response": { "id": "r" } }),
            "interrupted",
        ),
        (
            Gemini,
            json!({ "promptFeedback": { "blockReason": "OTHER" } }),
            "refused",
        ),
    ];
    for (wire, event, verdict) in cases {
        let seen = see(wire, true, events([event.clone()])).await;
        assert_eq!(
            (seen.verdict(), seen.passed_gate),
            (verdict, false),
            "{event}"
        );
    }
    assert_eq!(
        see(OpenAiResponses, false, whole(200, failed("server_error")))
            .await
            .verdict(),
        "server_error"
    );
    let done_after = Reply::chunks(["data: {\"error\":{\"code\":503}}\n\n", "data: [DONE]\n\n"]);
    assert_eq!(
        see(OpenAiChat, true, done_after).await.verdict(),
        "overloaded"
    );
    for wire in [
        OpenAiChat,
        OpenAiResponses,
        OpenAiEmbeddings,
        AnthropicMessages,
        Gemini,
    ] {
        for body in ["<html>", "{}", "[]", "", "null"] {
            assert_eq!(
                see(wire, false, Reply::raw(200, "application/json", body))
                    .await
                    .verdict(),
                "server_error",
                "{wire:?} {body}"
            );
        }
    }
}

#[test]
fn usage_is_counted_alike_on_every_wire() {
    let usage = Usage {
        input: 100,
        cached_input: 60,
        cache_write: 0,
        output: 30,
        reasoning: 20,
        ..Usage::default()
    };
    let details = (
        json!({ "cached_tokens": 60 }),
        json!({ "reasoning_tokens": 20 }),
    );
    let cases = [
        (
            OpenAiChat,
            json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 30, "prompt_tokens_details": details.0, "completion_tokens_details": details.1 } }),
        ),
        (
            OpenAiChat,
            json!({ "choices": [], "usage": { "prompt_tokens": 100.0, "completion_tokens": "10", "total_tokens": 130, "prompt_cache_hit_tokens": 60 } }),
        ),
        (
            OpenAiResponses,
            json!({ "output": [], "usage": { "input_tokens": 100, "output_tokens": 30, "input_tokens_details": details.0, "output_tokens_details": details.1 } }),
        ),
        (
            AnthropicMessages,
            json!({ "stop_reason": "end_turn", "usage": { "input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 30, "output_tokens_details": { "thinking_tokens": 20 } } }),
        ),
        (
            Gemini,
            json!({ "usageMetadata": { "promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 10, "thoughtsTokenCount": 20 } }),
        ),
    ];
    for (wire, body) in cases {
        assert_eq!(read(wire, &body).usage, Some(usage), "{body}");
    }
    let embeddings = json!({ "data": [{ "embedding": [0.5] }], "usage": { "total_tokens": 7 } });
    assert_eq!(
        read(OpenAiEmbeddings, &embeddings).usage,
        Some(Usage {
            input: 7,
            ..Usage::default()
        })
    );
}

#[tokio::test]
async fn the_report_names_the_model_that_a_provider_fell_back_to() {
    let attempt = |output| json!({ "input_tokens": 10, "output_tokens": output });
    let stream = events([
        json!({ "type": "message_start", "message": { "model": "first", "content": [] } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "fallback", "to": { "model": "second" } } }),
        json!({ "type": "content_block_start", "index": 1, "content_block": { "type": "text", "text": "Hi" } }),
        json!({ "type": "something_new" }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "input_tokens": 10, "output_tokens": 5, "iterations": [attempt(0), attempt(2), attempt(5)] } }),
    ]);
    let report = see(AnthropicMessages, true, stream).await.report;
    assert_eq!(
        (
            report.model().as_deref(),
            report.usage().input,
            report.usage().output
        ),
        (Some("second"), 20, 7)
    );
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
