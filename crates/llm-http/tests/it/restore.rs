//! What an answer's translation undoes, and how it carries reasoning and errors.

use llm_core::{Failure, Kind};
use llm_http::{Answer, Api, Finish, Part, ToolCall, Wire, Wire::*};
use llm_mock::{Mock, Reply};
use llm_wire::{CallerTool, Restore, ToolInput, signed};
use serde_json::{Value, json};

use crate::{
    rig::{Seen, TALKING_WIRES, ask, ask_with, buffered, parts, send, text, whole},
    writers,
};

/// What a caller that sent `request` on the wire `to` gets of a chat route's `reply`.
async fn restored(
    to: Wire,
    streams: bool,
    request: Value,
    restore: &Restore,
    reply: Reply,
) -> Seen {
    let mut response = send(Mock::new([reply]), ask(OpenAiChat, streams)).await;
    let caller = buffered(ask_with(to, streams, request)).await;
    caller.translate_response(&mut response, restore).unwrap();
    Seen::of(response).await
}

/// The text that a caller gets, which must be the same whole and streamed a character at a time.
async fn restored_text(restore: &Restore, text: &str) -> String {
    let reply = Reply::parts(text.chars().map(|it| Part::Text(it.into())), Finish::Stop);
    let whole = restored(Gemini, false, json!({}), restore, reply.clone()).await;
    let stream = restored(Gemini, true, json!({}), restore, reply).await;
    assert_eq!(whole.answer.text(), stream.answer.text());
    Gemini.read(&whole.bytes).unwrap().text().into_owned()
}

fn renaming(name: &str, namespace: Option<&str>, input: ToolInput) -> Restore {
    let tool = CallerTool {
        name: name.into(),
        namespace: namespace.map(String::from),
        input,
    };
    Restore {
        tools: [("sent".into(), tool)].into(),
        ..Restore::default()
    }
}

/// The last item of a Responses body, whole or streamed.
fn last_item(seen: &Seen) -> Value {
    let json = text(&seen.bytes)
        .trim_end()
        .rsplit("data: ")
        .next()
        .unwrap();
    let json: Value = serde_json::from_str(json).unwrap();
    let output = &json.get("response").unwrap_or(&json)["output"];
    output.as_array().unwrap().last().unwrap().clone()
}

#[tokio::test]
async fn a_fence_is_removed_only_from_around_json() {
    let restore = Restore {
        unfence: true,
        ..Restore::default()
    };
    let cases = [
        ("```json\n{\"a\":1}\n```", r#"{"a":1}"#),
        ("\n```\r\n[1]\r\n```\r\n", "[1]"),
        ("```json{\"a\":1}```", r#"{"a":1}"#),
        (
            "Here it is:\n```JSON\n{\"a\":\"```\"}\n```\nEnjoy!",
            r#"{"a":"```"}"#,
        ),
        (r#"{"a":"```json [1] ```"}"#, r#"{"a":"```json [1] ```"}"#),
        ("Run ```sh\nls\n``` first.", "Run ```sh\nls\n``` first."),
        ("No.", "No."),
    ];
    for (said, expected) in cases {
        assert_eq!(restored_text(&restore, said).await, expected);
    }
}

#[tokio::test]
async fn text_ends_at_a_stop_sequence_that_the_route_did_not_take() {
    let restore = Restore {
        stop: vec!["끝이다".into(), "END".into(), String::new()],
        ..Restore::default()
    };
    for (said, expected) in [
        ("가 끝 나END다 끝이다", "가 끝 나"),
        ("끝이다", ""),
        ("EN", "EN"),
    ] {
        assert_eq!(restored_text(&restore, said).await, expected);
    }
    let reply = Reply::text("a END b").truncated();
    let seen = restored(AnthropicMessages, false, json!({}), &restore, reply).await;
    let body: Value = serde_json::from_slice(&seen.bytes).unwrap();
    assert_eq!(
        [&body["stop_reason"], &body["stop_sequence"]],
        ["stop_sequence", "END"]
    );
}

#[tokio::test]
async fn tools_get_back_their_names_namespaces_and_kinds() {
    let arguments = "{\"input\":\n\"ls\"}";
    let cases = [
        (
            renaming("long", Some("files"), ToolInput::Json),
            json!({ "type": "function_call", "name": "long", "namespace": "files", "arguments": arguments }),
        ),
        (
            renaming("patch", None, ToolInput::FreeText),
            json!({ "type": "custom_tool_call", "name": "patch", "input": "ls" }),
        ),
        (
            renaming("search", None, ToolInput::ToolSearch),
            json!({ "type": "tool_search_call", "execution": "client", "arguments": { "input": "ls" } }),
        ),
    ];
    for (restore, expected) in cases {
        for streams in [false, true] {
            let reply = Reply::tool_call("sent", arguments);
            let seen = restored(OpenAiResponses, streams, json!({}), &restore, reply).await;
            let item = last_item(&seen);
            for (name, value) in expected.as_object().unwrap() {
                assert_eq!(&item[name], value, "{item}");
            }
            // Layers further out judge the answer under the caller's names.
            assert_eq!(
                seen.answer.tool_calls().next().unwrap().name,
                restore.tools["sent"].name
            );
        }
    }
}

#[tokio::test]
async fn a_free_text_call_without_its_text_is_an_error() {
    let restore = renaming("patch", None, ToolInput::FreeText);
    let reply = Reply::tool_call("sent", r#"{"path":"a","diff":"b"}"#);
    let seen = restored(OpenAiResponses, true, json!({}), &restore, reply).await;
    assert_eq!(seen.kind(), Some(Kind::InvalidOutput));
}

#[tokio::test]
async fn a_caller_of_functions_gets_one_function_call() {
    let restore = Restore {
        one_call: true,
        ..Restore::default()
    };
    let calls = ["f", "g"].map(|name| Part::ToolCall(ToolCall::new(name, name, r#"{"a":1}"#)));
    for streams in [false, true] {
        let request = json!({ "functions": [{ "name": "f" }] });
        let reply = Reply::parts(calls.clone(), Finish::ToolCalls);
        let seen = restored(OpenAiChat, streams, request, &restore, reply).await;
        let bytes = text(&seen.bytes);
        assert!(
            bytes.contains(r#""finish_reason":"function_call""#),
            "{bytes}"
        );
        assert!(
            !bytes.contains("tool_calls") && !bytes.contains("\"g\""),
            "{bytes}"
        );
        assert_eq!(parts(&seen.answer), [r#"call f {"a":1}"#]);
    }
}

#[tokio::test]
async fn commentary_stays_out_of_the_text_of_a_caller_who_wants_json() {
    let said = vec![Part::Commentary("Hm".into()), Part::Text("{}".into())];
    let mut response = send(
        Mock::new([Reply::parts(said, Finish::Stop)]),
        ask(OpenAiResponses, false),
    )
    .await;
    let request = json!({ "response_format": { "type": "json_object" } });
    let caller = buffered(ask_with(OpenAiChat, false, request)).await;
    caller
        .translate_response(&mut response, &Restore::default())
        .unwrap();
    assert_eq!(
        OpenAiChat
            .read(response.body().as_bytes().unwrap())
            .unwrap()
            .text(),
        "{}"
    );
}

#[tokio::test]
async fn hosted_work_is_left_out_and_what_is_meant_for_the_caller_is_not() {
    let hi = json!({ "type": "message", "content": [{ "type": "output_text", "text": "Hi" }] });
    let cases = [
        (json!({ "type": "web_search_call" }), None),
        (
            json!({ "type": "image_generation_call" }),
            Some(Kind::Unsupported),
        ),
        (
            json!({ "type": "computer_call", "call_id": "c" }),
            Some(Kind::Unsupported),
        ),
        (json!({ "type": "hologram" }), Some(Kind::Unsupported)),
    ];
    for (item, kind) in cases {
        let mock = Mock::new([whole(200, json!({ "output": [item, hi] }))]);
        let mut response = send(mock, ask(OpenAiResponses, false)).await;
        let caller = buffered(ask(OpenAiChat, false)).await;
        let result = caller.translate_response(&mut response, &Restore::default());
        assert_eq!(result.err().map(|it| it.kind()), kind, "{item}");
    }
}

#[tokio::test]
async fn a_gemini_caller_carries_another_vendors_reasoning_on_its_first_call() {
    let signature = signed::open("c2ln", Api::Anthropic).unwrap();
    let call = |id| Part::ToolCall(ToolCall::new(id, "f", "{}"));
    let said = [
        Part::Reasoning("음".into()),
        Part::Signature(signature.clone()),
        call("a"),
        call("b"),
    ];
    for shows_thoughts in [false, true] {
        let request = json!({ "generationConfig": { "thinkingConfig": { "includeThoughts": shows_thoughts } } });
        let reply = Reply::parts(said.clone(), Finish::ToolCalls);
        let seen = restored(Gemini, false, request, &Restore::default(), reply).await;
        let body: Value = serde_json::from_slice(&seen.bytes).unwrap();
        let parts = body["candidates"][0]["content"]["parts"]
            .as_array()
            .unwrap();
        let [first, second] = &parts[usize::from(shows_thoughts)..] else {
            panic!("{body}");
        };
        let slot = first["thoughtSignature"].as_str().unwrap();
        assert!(slot.len() % 4 == 0 && slot.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        assert_eq!(
            signed::open_thought_signature(slot),
            Some(vec![(Some(signature.clone()), "음".into())])
        );
        assert_eq!(second.get("thoughtSignature"), None);
    }
}

#[tokio::test]
async fn an_anthropic_caller_gets_no_empty_block_after_the_text() {
    let said = [
        Part::Text("Hi".into()),
        writers::signed(Api::Gemini, "g", false),
    ];
    let answer = Answer::of_parts(said.into(), Finish::Stop);
    let response = buffered(ask(AnthropicMessages, false))
        .await
        .respond(answer)
        .unwrap();
    let answer = AnthropicMessages.read(response.body().as_bytes().unwrap());
    assert_eq!(parts(&answer.unwrap()), ["text Hi"]);
}

#[tokio::test]
async fn an_overflow_is_told_in_the_words_that_the_callers_client_acts_on() {
    let words = [
        "context_length_exceeded",
        "context_length_exceeded",
        "prompt is too long",
        "exceeds the maximum number of tokens",
    ];
    for (wire, words) in TALKING_WIRES.into_iter().zip(words) {
        for streams in [false, true] {
            let failure = Failure::from(Kind::ContextTooLong).with_message("9 > 8");
            let response = buffered(ask(wire, streams)).await.error_response(failure);
            let in_stream = streams && wire == OpenAiResponses;
            assert_eq!(response.status(), if in_stream { 200 } else { 400 });
            let body = text(response.body().as_bytes().unwrap());
            assert!(body.contains(words) && body.contains("9 > 8"), "{body}");
        }
    }
}

#[tokio::test]
async fn a_call_that_is_spoilt_after_the_next_began_is_an_error() {
    let fragments = [
        (Some(0), "a", "sent", r#"{"a":1}"#),
        (Some(1), "b", "sent", r#"{"b":2}"#),
        (Some(0), "", "", r#","c":3}"#),
    ];
    let restore = renaming("f", None, ToolInput::Json);
    for to in TALKING_WIRES {
        let reply = crate::calls::stream(&fragments, "tool_calls");
        let seen = restored(to, true, json!({}), &restore, reply).await;
        assert_eq!(seen.kind(), Some(Kind::InvalidOutput));
    }
}
