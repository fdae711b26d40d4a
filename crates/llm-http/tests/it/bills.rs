//! Reading what a provider bills.

use std::time::Duration;

use http_body_util::BodyExt;
use llm_core::{Kind, Tier, Usage};
use llm_http::{Layered, ResponseExt, StreamUsage, Wire, Wire::*};
use llm_mock::{Mock, Reply, post};
use llm_wire::json::Object;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::rig::{Seen, ask, buffered, events, read, see, send, text, whole};

fn usage(wire: Wire, body: Value) -> Usage {
    read(wire, &body).usage.unwrap()
}

#[test]
fn fees_tiers_and_long_lived_cache_writes_are_read() {
    let anthropic = usage(
        AnthropicMessages,
        json!({ "stop_reason": "end_turn", "usage": {
        "cache_creation_input_tokens": 9,
        "cache_creation": { "ephemeral_1h_input_tokens": 7 },
        "server_tool_use": { "web_search_requests": 2, "web_fetch_requests": 5 },
        "service_tier": "standard",
        "speed": "fast",
    } }),
    );
    assert_eq!(
        (
            anthropic.cache_write_1h,
            anthropic.web_searches,
            anthropic.tier
        ),
        (7, 2, Tier::Fast)
    );

    let search = |action| json!({ "type": "web_search_call", "action": { "type": action } });
    let output = json!([search("search"), search("open_page"), { "type": "file_search_call" }, { "type": "code_interpreter_call" }]);
    let responses = usage(
        OpenAiResponses,
        json!({ "output": output, "service_tier": "priority", "usage": { "input_tokens": 1 } }),
    );
    let fees = [
        responses.web_searches,
        responses.file_searches,
        responses.other_fees,
    ];
    assert_eq!((fees, responses.tier), ([1, 1, 1], Tier::Priority));

    let candidate = json!({ "groundingMetadata": { "webSearchQueries": ["a", "b", ""] } });
    let tokens = json!({ "promptTokenCount": 9, "promptTokensDetails": [{ "modality": "AUDIO", "tokenCount": 4 }], "trafficType": "ON_DEMAND_FLEX" });
    for (model, searches) in [("gemini-2.5-pro", 1), ("gemini-3-flash", 2)] {
        let gemini = usage(
            Gemini,
            json!({ "modelVersion": model, "candidates": [candidate], "usageMetadata": tokens }),
        );
        assert_eq!(
            (gemini.web_searches, gemini.audio_input, gemini.tier),
            (searches, 4, Tier::Flex)
        );
    }
}

#[test]
fn a_providers_own_figure_is_read_only_where_it_is_the_whole_bill_in_dollars() {
    let details = json!({ "upstream_inference_cost": 0.1 });
    let cases = [
        (
            json!({ "cost": 0.25, "cost_details": details }),
            Some(250_000_000),
        ),
        (
            json!({ "cost": 0.25, "cost_details": details, "is_byok": true }),
            None,
        ),
        (json!({ "cost": { "total_cost": 0.005 } }), Some(5_000_000)),
        (json!({ "cost_in_usd_ticks": 70 }), Some(7)),
        (json!({ "cost": 25 }), None),
    ];
    for (mut tokens, billed) in cases {
        tokens["prompt_tokens"] = 1.into();
        assert_eq!(
            usage(OpenAiChat, json!({ "choices": [], "usage": tokens })).billed_nano_usd,
            billed
        );
    }
}

#[tokio::test]
async fn a_failed_generation_keeps_its_usage_whole_and_streamed() {
    let tokens = json!({ "input_tokens": 3, "output_tokens": 4 });
    let failed = json!({ "status": "failed", "output": [], "error": { "code": "server_error" }, "usage": tokens });
    let stop = json!({ "stop_reason": "schema_enforcement_failed", "usage": tokens });
    let cases = [
        (
            OpenAiChat,
            json!({ "choices": [{ "finish_reason": "error" }], "usage": tokens }),
            None,
        ),
        (
            OpenAiChat,
            json!({ "error": { "code": 502 }, "usage": tokens }),
            None,
        ),
        (
            OpenAiResponses,
            failed.clone(),
            Some(json!({ "type": "response.failed", "response": failed })),
        ),
        (
            AnthropicMessages,
            stop.clone(),
            Some(json!({ "type": "message_delta", "delta": stop, "usage": tokens })),
        ),
        (
            Gemini,
            json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }], "usageMetadata": { "promptTokenCount": 3, "thoughtsTokenCount": 4 } }),
            None,
        ),
    ];
    for (wire, body, event) in cases {
        let stream = events([event.unwrap_or(body.clone())]);
        for (streams, reply) in [(false, whole(200, body.clone())), (true, stream)] {
            let seen = see(wire, streams, reply).await;
            assert!(seen.failure.is_some(), "{body}");
            assert_eq!(seen.report.usage().total(), 7, "{streams} {body}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_left_at_its_finish_reason_is_read_on_briefly() {
    let last = json!({ "choices": [{ "delta": { "content": "Hi" }, "finish_reason": "stop" }] });
    let tokens =
        json!({ "choices": [], "usage": { "prompt_tokens": 1, "completion_tokens": 8000 } });
    for (gap, total) in [
        (Duration::from_millis(50), 8001),
        (Duration::from_secs(60), 0),
    ] {
        let mock = Mock::new([events([last.clone(), tokens.clone()]).every(gap)]);
        let mut response = send(mock.clone(), ask(OpenAiChat, true)).await;
        let report = response.report().unwrap().clone();
        response.body_mut().frame().await.unwrap().unwrap();
        drop(response);
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_eq!((report.usage().total(), mock.in_flight()), (total, 0));
        assert_eq!(report.attempts()[0].verdict.as_str(), "ok");
    }
}

#[tokio::test]
async fn the_usage_option_is_set_so_that_no_server_can_read_it_otherwise() {
    let cases = [
        (
            r#"{"include_usage":true,"include_usage":false,"a":1}"#,
            Some(r#"{"a":1,"include_usage":true}"#),
        ),
        (
            r#"{"include_usage":true,"Include_Usage":false}"#,
            Some(r#"{"include_usage":true}"#),
        ),
        ("[]", Some(r#"{"include_usage":true}"#)),
        (r#"{"include_usage":true}"#, None),
    ];
    for (options, expected) in cases {
        let body = format!(r#"{{"stream":true,"stream_options":{options}}}"#);
        let asking = buffered(post("/v1/chat/completions", body))
            .await
            .asking_for_usage();
        let sent = asking
            .as_ref()
            .map(|it| it.json().unwrap().value("stream_options").json());
        assert_eq!(sent, expected);
    }
}

#[tokio::test]
async fn every_stream_reports_its_tokens_unless_the_route_rejects_the_option() {
    let ask = async |mock: &Mock, step: &StreamUsage| {
        let service = Layered::new(mock.clone(), step.clone());
        Seen::of(service.oneshot(llm_mock::chat_stream("Hi")).await.unwrap()).await
    };
    let seen = ask(&Mock::new([Reply::text("Hi")]), &StreamUsage::default()).await;
    assert_eq!(
        (
            seen.report.usage().total(),
            text(&seen.bytes).contains("usage")
        ),
        (20, false)
    );

    let strict = Mock::from_fn(
        |request| match request.json().unwrap().raw("stream_options") {
            Some(_) => whole(
                422,
                json!({ "detail": [{ "loc": ["body", "stream_options"], "msg": "Extra" }] }),
            ),
            None => Reply::text("Hi"),
        },
    );
    let step = StreamUsage::default();
    for calls in [2, 3] {
        assert_eq!(
            (ask(&strict, &step).await.verdict(), strict.calls()),
            ("ok", calls)
        );
    }

    let wrong = Mock::new([Reply::error(Kind::InvalidRequest)]);
    assert_eq!(
        (
            ask(&wrong, &StreamUsage::default()).await.verdict(),
            wrong.calls()
        ),
        ("invalid_request", 1)
    );
}

#[test]
fn an_output_cap_is_read_and_lowered_however_it_is_written() {
    let cases = [
        (
            OpenAiChat,
            json!({ "max_tokens": "16000", "max_completion_tokens": 10 }),
            Some(16_000),
            json!({ "max_tokens": 8000, "max_completion_tokens": 10 }),
        ),
        (
            OpenAiChat,
            json!({ "max_tokens": 1.6e4, "n": 2 }),
            Some(32_000),
            json!({ "max_tokens": 4000, "n": 2 }),
        ),
        (
            OpenAiChat,
            json!({ "n_predict": -1 }),
            None,
            json!({ "n_predict": 8000 }),
        ),
        (OpenAiResponses, json!({}), None, json!({})),
        (
            AnthropicMessages,
            json!({ "max_tokens": 9000, "thinking": { "budget_tokens": 8500 } }),
            Some(9000),
            json!({ "max_tokens": 8000, "thinking": { "budget_tokens": 6000 } }),
        ),
        (
            Gemini,
            json!({ "generationConfig": { "maxOutputTokens": 9000, "thinkingConfig": { "thinkingBudget": -1 } } }),
            Some(9000),
            json!({ "generationConfig": { "maxOutputTokens": 8000, "thinkingConfig": { "thinkingBudget": -1 } } }),
        ),
    ];
    for (wire, request, cap, lowered) in cases {
        let mut object = Object::parse(&request.to_string().into()).unwrap();
        assert_eq!(wire.format().max_output_tokens(&object), cap, "{request}");
        assert_eq!(wire.lower_output_cap(&mut object, 8000), request != lowered);
        assert_eq!(
            serde_json::from_slice::<Value>(&object.to_bytes()).unwrap(),
            lowered
        );
    }
}

#[tokio::test]
async fn a_token_count_is_free_and_a_compaction_is_billed() {
    let reply = json!({ "input_tokens": 9, "usage": { "input_tokens": 3, "output_tokens": 4 } });
    for (wire, total) in [
        (OpenAiCompaction, 7),
        (OpenAiTokenCount, 0),
        (AnthropicTokenCount, 0),
        (GeminiTokenCount, 0),
    ] {
        assert_eq!(Wire::of_path(&wire.path("m", false)), Some(wire));
        let seen = see(wire, false, whole(200, reply.clone())).await;
        assert_eq!(
            (seen.verdict(), seen.answer.usage.map(|it| it.total())),
            ("ok", Some(total))
        );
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
