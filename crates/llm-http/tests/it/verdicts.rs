//! Whether a 200 is an answer: stop reasons, and errors inside it.

use llm_core::{Failure, Kind};
use llm_http::Wire::*;
use llm_mock::{Mock, Reply};
use serde_json::json;

use crate::rig::{events, see, send, whole};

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
