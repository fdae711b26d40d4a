//! Honest answers that owe no text, streams that end in other ways than a finish reason, and progress.

use std::time::Duration;

use llm_core::{Kind, Protocol};
use llm_http::{Http, Wire::*};
use llm_mock::{Mock, Reply};
use serde_json::{Value, json};

use crate::{
    rig::{Seen, ask, ask_with, events, parts, read, see, send, text, whole},
    writers::translated,
};

fn message(text: &str, phase: &str) -> Value {
    json!({ "type": "message", "phase": phase, "content": [{ "type": "output_text", "text": text }] })
}

fn block(index: usize, block: Value) -> Value {
    json!({ "type": "content_block_start", "index": index, "content_block": block })
}

fn stop(reason: &str) -> Value {
    json!({ "type": "message_delta", "delta": { "stop_reason": reason } })
}

fn with_done(chunks: &[Value]) -> Reply {
    let chunks = chunks.iter().map(|chunk| format!("data: {chunk}\n\n"));
    Reply::chunks(chunks.chain(["data: [DONE]\n\n".into()]))
}

#[tokio::test]
async fn only_a_final_answer_owes_text() {
    let shell = json!({ "type": "shell_call", "call_id": "c" });
    let shell_output = json!({ "type": "shell_call_output", "call_id": "c" });
    let output = |items: Value| {
        (
            OpenAiResponses,
            json!({ "status": "completed", "output": items }),
        )
    };
    let stopped = |reason| {
        (
            AnthropicMessages,
            json!({ "content": [], "stop_reason": reason, "stop_sequence": "NO" }),
        )
    };
    // Whether it owes text, calls a tool and is paused.
    let cases = [
        (
            output(json!([
                message("Hm", "commentary"),
                message("{}", "final_answer")
            ])),
            [true, false, false],
        ),
        (
            output(json!([message("Hm", "commentary")])),
            [false, false, true],
        ),
        (output(json!([shell])), [false, true, false]),
        (
            output(json!([{ "type": "mcp_approval_request", "id": "a" }])),
            [false, true, false],
        ),
        (
            output(json!([shell, shell_output, message("{}", "")])),
            [true, false, false],
        ),
        (
            (OpenAiResponses, json!({ "status": "queued", "output": [] })),
            [false, false, true],
        ),
        (stopped("pause_turn"), [false, false, true]),
        (stopped("compaction"), [false, false, true]),
        (stopped("max_tokens"), [false, false, false]),
        (stopped("stop_sequence"), [false, false, false]),
        (
            (
                OpenAiChat,
                json!({ "choices": [{ "message": {}, "finish_reason": "stop", "stop_reason": "NO" }] }),
            ),
            [false, false, false],
        ),
        (
            (
                Gemini,
                json!({ "candidates": [{ "finishReason": "CONTINUATION" }] }),
            ),
            [false, false, true],
        ),
    ];
    for ((wire, body), expected) in cases {
        let seen = see(wire, false, whole(200, body.clone())).await;
        let choice = &seen.answer.choices[0];
        let facts = [choice.owes_text(), choice.calls_tool(), choice.is_paused()];
        assert_eq!((seen.kind(), facts), (None, expected), "{body}");
    }
}

#[tokio::test]
async fn a_prewarm_may_be_empty() {
    let empty = || Mock::new([whole(200, json!({ "status": "completed", "output": [] }))]);
    for (prewarm, verdict) in [(true, "ok"), (false, "empty")] {
        let request = json!({ "prompt_cache_options": { "prewarm": prewarm } });
        let response = send(empty(), ask_with(OpenAiResponses, false, request)).await;
        assert_eq!(Seen::of(response).await.verdict(), verdict);
    }
}

#[tokio::test]
async fn streamed_commentary_is_not_the_answers_text() {
    let item = |event: &str, index: usize, item: Value| json!({ "type": event, "output_index": index, "item": item });
    let stream = events([
        item("response.output_item.added", 0, message("", "commentary")),
        json!({ "type": "response.output_text.delta", "output_index": 0, "delta": "Hm" }),
        item("response.output_item.done", 0, message("Hm", "commentary")),
        item(
            "response.output_item.done",
            1,
            message("{}", "final_answer"),
        ),
        json!({ "type": "response.completed", "response": { "output": [message("Hm", "commentary"), message("{}", "final_answer")] } }),
    ]);
    assert_eq!(
        see(OpenAiResponses, true, stream.clone())
            .await
            .answer
            .text(),
        "{}"
    );
    assert_eq!(
        translated(OpenAiResponses, OpenAiChat, true, stream)
            .await
            .answer
            .text(),
        "Hm{}"
    );
}

#[tokio::test]
async fn a_stream_without_a_finish_reason_is_whole_only_if_its_wire_says_so() {
    let words = json!({ "choices": [{ "delta": { "content": "Hi" } }] });
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 1, "completion_tokens": 1 } });
    let audio = |audio: Value| json!({ "choices": [{ "delta": { "audio": audio } }] });
    let sound = audio(json!({ "data": "AA==" }));
    let hi = block(0, json!({ "type": "text", "text": "Hi" }));
    let closed = json!({ "type": "content_block_stop", "index": 0 });
    let end = json!({ "type": "message_stop" });
    let cases = [
        (OpenAiChat, with_done(&[words.clone(), usage.clone()]), "ok"),
        (
            OpenAiChat,
            with_done(&[usage.clone(), words.clone()]),
            "interrupted",
        ),
        (OpenAiChat, events([words, usage]), "interrupted"),
        (
            OpenAiChat,
            events([sound.clone(), audio(json!({ "expires_at": 9 }))]),
            "ok",
        ),
        (OpenAiChat, with_done(&[sound]), "interrupted"),
        (
            AnthropicMessages,
            events([hi.clone(), closed, end.clone()]),
            "ok",
        ),
        (AnthropicMessages, events([hi, end]), "interrupted"),
    ];
    for (case, (wire, reply, verdict)) in cases.into_iter().enumerate() {
        let seen = see(wire, true, reply).await;
        assert_eq!(seen.verdict(), verdict, "case {case}");
        assert_eq!(
            text(&seen.bytes).contains("error"),
            verdict != "ok",
            "case {case}"
        );
    }
}

#[tokio::test]
async fn a_withdrawn_block_is_no_part_of_the_answer() {
    let withdrawn = json!({ "type": "content_block_stop", "index": 1, "incomplete": true });
    let words = |index, text| block(index, json!({ "type": "text", "text": text }));
    let call = block(
        1,
        json!({ "type": "tool_use", "id": "a", "name": "f", "input": {} }),
    );
    let half = json!({ "type": "content_block_delta", "index": 1, "delta": { "type": "input_json_delta", "partial_json": "{\"a" } });
    let going_on = |block: Vec<Value>| {
        let ending = [withdrawn.clone(), words(1, "c"), stop("end_turn")];
        events([vec![words(0, "a")], block, ending.into()].concat())
    };
    for block in [vec![words(1, "b")], vec![call.clone(), half.clone()]] {
        let seen = see(AnthropicMessages, true, going_on(block.clone())).await;
        assert_eq!(
            (seen.verdict(), parts(&seen.answer)),
            ("ok", vec!["text ac".into()])
        );
        // Another wire has no way to take back what it has passed on.
        let seen = translated(AnthropicMessages, OpenAiChat, true, going_on(block)).await;
        assert_eq!(seen.verdict(), "interrupted");
    }
    let capped = events([words(0, "a"), call, half, withdrawn, stop("max_tokens")]);
    assert_eq!(
        translated(AnthropicMessages, OpenAiChat, true, capped)
            .await
            .verdict(),
        "truncated"
    );
}

#[tokio::test(start_paused = true)]
async fn progress_of_any_kind_resets_the_idle_limit_and_a_ping_does_not() {
    let delta = |delta: Value| json!({ "type": "content_block_delta", "index": 1, "delta": delta });
    let cases = [
        (
            AnthropicMessages,
            delta(json!({ "type": "thinking_delta", "thinking": "", "estimated_tokens": 9 })),
            "ok",
        ),
        (
            AnthropicMessages,
            delta(json!({ "type": "input_json_delta", "partial_json": "x" })),
            "ok",
        ),
        (
            AnthropicMessages,
            delta(json!({ "type": "compaction_delta", "content": "x" })),
            "ok",
        ),
        (AnthropicMessages, json!({ "type": "ping" }), "timeout"),
        (
            OpenAiResponses,
            json!({ "type": "response.shell_call_command.delta", "delta": "x" }),
            "ok",
        ),
        (
            OpenAiResponses,
            json!({ "type": "response.compaction.compacting" }),
            "ok",
        ),
        (OpenAiResponses, json!({ "type": "keepalive" }), "timeout"),
        (
            OpenAiResponses,
            json!({ "type": "response.in_progress", "response": {} }),
            "timeout",
        ),
    ];
    for (wire, event, verdict) in cases {
        let (first, last) = match wire {
            AnthropicMessages => (
                block(0, json!({ "type": "text", "text": "Hi" })),
                stop("end_turn"),
            ),
            _ => (
                json!({ "type": "response.output_text.delta", "delta": "Hi" }),
                json!({ "type": "response.completed", "response": {} }),
            ),
        };
        let stream = events([vec![first], vec![event.clone(); 5], vec![last]].concat());
        let mock = Mock::new([stream.every(Duration::from_secs(1))]);
        let mut response = send(mock, ask(wire, true)).await;
        Http::limit_idle(&mut response, Duration::from_secs(3));
        assert_eq!(Seen::of(response).await.verdict(), verdict, "{event}");
    }
}

#[test]
fn a_member_that_could_not_be_written_again_makes_an_answer_not_plain() {
    let bodies = [
        (
            OpenAiChat,
            json!({ "choices": [{ "message": { "content": "Hi" } }] }),
            &["", "/choices/0", "/choices/0/message"][..],
        ),
        (
            OpenAiResponses,
            json!({ "output": [message("Hi", "")] }),
            &["", "/output/0", "/output/0/content/0"],
        ),
        (
            AnthropicMessages,
            json!({ "content": [{ "type": "text", "text": "Hi" }] }),
            &["", "/content/0"],
        ),
        (
            Gemini,
            json!({ "candidates": [{ "content": { "parts": [{ "text": "Hi" }] } }] }),
            &["", "/candidates/0"],
        ),
    ];
    for (wire, body, places) in bodies {
        for place in places {
            for (verdict, is_plain) in [(json!({ "flagged": false }), false), (Value::Null, true)] {
                let mut body = body.clone();
                body.pointer_mut(place).unwrap()["verdict"] = verdict;
                assert_eq!(read(wire, &body).is_plain(), is_plain, "{body}");
            }
        }
    }
}

#[test]
fn citations_are_annotations_and_a_filters_verdict_is_not() {
    for (member, is_unannotated) in [("citations", false), ("prompt_filter_results", true)] {
        let body = json!({ "choices": [{ "message": { "content": "Hi" } }], member: ["x"] });
        let answer = read(OpenAiChat, &body);
        assert_eq!(
            (answer.is_plain(), answer.is_unannotated()),
            (false, is_unannotated)
        );
    }
}

#[test]
fn blank_members_are_absent() {
    let message = json!({
        "content": "Hi",
        "audio": { "id": "", "data": "", "expires_at": 0 },
        "function_call": { "name": "", "arguments": "" },
    });
    let choice =
        json!({ "message": message, "logprobs": { "content": null }, "finish_reason": "" });
    let answer = read(OpenAiChat, &json!({ "choices": [choice] }));
    assert_eq!(
        (parts(&answer), answer.is_plain()),
        (vec!["text Hi".into()], true)
    );
}

#[tokio::test]
async fn an_answer_in_a_coding_that_we_cannot_read_passes_unread() {
    let packed =
        Reply::raw(200, "application/json", &b"\x1f\x8b"[..]).header("content-encoding", "gzip");
    let seen = see(OpenAiChat, false, packed).await;
    assert_eq!((seen.kind(), &seen.bytes[..]), (None, &b"\x1f\x8b"[..]));
}

#[tokio::test]
async fn an_overflow_in_a_responses_stream_stays_in_the_stream() {
    let error = json!({ "code": "context_length_exceeded", "message": "Too long." });
    let failed =
        json!({ "type": "response.failed", "response": { "status": "failed", "error": error } });
    let seen = see(OpenAiResponses, true, events([failed])).await;
    assert_eq!(
        (seen.status, seen.kind()),
        (200, Some(Kind::ContextTooLong))
    );
    let last = text(&seen.bytes)
        .trim_end()
        .rsplit("data: ")
        .next()
        .unwrap();
    let last: Value = serde_json::from_str(last).unwrap();
    assert_eq!(last["response"]["error"]["code"], "context_length_exceeded");
}
