use llm_core::Kind;
use llm_http::{
    Answer, Api, Finish, Part, Signature, ToolCall,
    Wire::{self, *},
};
use llm_mock::{Mock, Reply};
use llm_wire::Restore;
use serde_json::{Value, json};

use crate::rig::{Seen, TALKING_WIRES, ask, buffered, events, parts, see, send, text};

/// What a caller on wire `to` gets of a provider's `reply` on wire `from`.
pub(crate) async fn translated(from: Wire, to: Wire, streams: bool, reply: Reply) -> Seen {
    let mut response = send(Mock::new([reply]), ask(from, streams)).await;
    buffered(ask(to, streams))
        .await
        .translate_response(&mut response, &Restore::default())
        .unwrap();
    let bytes = response.into_body().bytes().await.unwrap();
    see(
        to,
        streams,
        if streams {
            Reply::chunks([bytes])
        } else {
            Reply::raw(200, "application/json", bytes)
        },
    )
    .await
}

async fn written(wire: Wire, parts: Vec<Part>) -> Value {
    let response = buffered(ask(wire, false))
        .await
        .respond(Answer::of_parts(parts, Finish::Stop))
        .unwrap();
    serde_json::from_slice(response.body().as_bytes().unwrap()).unwrap()
}

pub(crate) fn signed(signer: Api, value: &str, redacted: bool) -> Part {
    Part::Signature(Signature {
        signer,
        value: value.into(),
        redacted,
    })
}

fn call(id: &str, arguments: &str) -> Part {
    Part::ToolCall(ToolCall::new(id, "f", arguments))
}

#[tokio::test]
async fn a_bare_text_gets_an_id_and_the_model_that_was_asked_for() {
    for wire in TALKING_WIRES {
        let body = written(wire, vec![Part::Text("Hi".into())])
            .await
            .to_string();
        let answer = wire.read(body.as_bytes()).unwrap();
        assert_eq!(
            (&*answer.text(), &*answer.model, answer.id.len() >= 24),
            ("Hi", "asked", true)
        );
    }
    let embeddings = buffered(ask(OpenAiEmbeddings, false)).await;
    assert_eq!(
        embeddings
            .respond(Answer::of_text("Hi"))
            .unwrap_err()
            .kind(),
        Kind::Unsupported
    );
}

#[tokio::test]
async fn tool_ids_are_made_acceptable_and_unique() {
    let calls = ["", "functions.f:0", "ok_1", "ok_1"].map(|id| call(id, ""));
    let body = written(AnthropicMessages, calls.to_vec()).await;
    let ids: Vec<_> = body["content"]
        .as_array()
        .unwrap()
        .iter()
        .map(|block| block["id"].as_str().unwrap())
        .collect();
    assert_eq!(
        ids.iter()
            .map(|id| id.starts_with("toolu_"))
            .collect::<Vec<_>>(),
        [true, true, false, true]
    );
    assert_eq!(
        ids.iter().collect::<std::collections::HashSet<_>>().len(),
        4
    );
    assert_eq!(
        (&body["content"][0]["input"], &body["stop_reason"]),
        (&json!({}), &json!("tool_use"))
    );
}

#[tokio::test]
async fn broken_arguments_never_become_another_call() {
    let answer = Answer::of_parts(vec![call("a", "{\"path\":")], Finish::ToolCalls);
    assert!(
        buffered(ask(AnthropicMessages, false))
            .await
            .respond(answer)
            .is_err()
    );
    let body = written(Gemini, vec![call("a", "{\"path\":")]).await;
    assert_eq!(
        body["candidates"][0]["finishReason"],
        "MALFORMED_FUNCTION_CALL"
    );
}

#[tokio::test]
async fn interleaved_calls_become_blocks_in_sequence() {
    let piece = |index, call: Value| json!({ "choices": [{ "delta": { "tool_calls": [{ "index": index, "function": call }] } }] });
    let stream = events([
        piece(0, json!({ "name": "f", "arguments": "{\"a\"" })),
        piece(1, json!({ "name": "g", "arguments": "{\"b\"" })),
        piece(0, json!({ "arguments": ":1}" })),
        piece(1, json!({ "arguments": ":2}" })),
        json!({ "choices": [{ "finish_reason": "tool_calls" }] }),
    ]);
    let seen = translated(OpenAiChat, AnthropicMessages, true, stream).await;
    assert_eq!(
        parts(&seen.answer),
        [r#"call f {"a":1}"#, r#"call g {"b":2}"#]
    );
    let events = text(&seen.bytes)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    assert!(
        events
            .filter_map(|event| event["index"].as_u64())
            .is_sorted()
    );
}

#[tokio::test]
async fn a_chat_caller_gets_signatures_marked_with_their_signer() {
    let reasoning = || Part::Reasoning("Hm".into());
    let body = written(
        OpenAiChat,
        vec![
            reasoning(),
            signed(Api::Anthropic, "s", false),
            signed(Api::Anthropic, "r", true),
        ],
    )
    .await;
    let message = &body["choices"][0]["message"];
    let details = json!([
        { "type": "reasoning.text", "text": "Hm", "signature": "s", "format": "anthropic-claude-v1", "index": 0 },
        { "type": "reasoning.encrypted", "data": "r", "format": "anthropic-claude-v1", "index": 1 },
    ]);
    assert_eq!(
        (&message["reasoning_content"], &message["reasoning_details"]),
        (&json!("Hm"), &details)
    );

    let body = written(
        OpenAiChat,
        vec![
            signed(Api::Gemini, "g", false),
            call("a", ""),
            call("b", ""),
        ],
    )
    .await;
    let message = &body["choices"][0]["message"];
    assert_eq!(
        message["reasoning_details"],
        json!([{ "type": "reasoning.encrypted", "data": "g", "format": "google-gemini-v1", "index": 0 }])
    );
    assert_eq!(
        message["tool_calls"][0]["extra_content"],
        json!({ "google": { "thought_signature": "g" } })
    );
    assert_eq!(message["tool_calls"][1].get("extra_content"), None);
}

#[tokio::test]
async fn an_anthropic_caller_gets_foreign_signatures_marked() {
    let reasoning = || Part::Reasoning("Hm".into());
    let body = written(
        AnthropicMessages,
        vec![reasoning(), signed(Api::Gemini, "g", false), reasoning()],
    )
    .await;
    let thinking =
        |signature| json!({ "type": "thinking", "thinking": "Hm", "signature": signature });
    assert_eq!(
        body["content"],
        json!([thinking("llm-stack:gemini:g"), thinking("llm-stack:none:")])
    );
}

#[tokio::test]
async fn a_cut_stream_ends_in_the_callers_own_error_event() {
    for (from, to) in TALKING_WIRES
        .into_iter()
        .flat_map(|from| TALKING_WIRES.map(|to| (from, to)))
    {
        let seen = translated(from, to, true, Reply::text("a b c").cut_after(2)).await;
        let failure = seen.failure.unwrap();
        assert_eq!(
            (failure.kind(), failure.partial_text()),
            (Kind::Interrupted, Some("a b ")),
            "{from:?} {to:?}"
        );
        assert!(text(&seen.bytes).contains("\"error\""));
    }
}

#[tokio::test]
async fn hidden_usage_reaches_hooks_but_not_the_caller() {
    for from in [OpenAiChat, AnthropicMessages] {
        let caller = buffered(llm_mock::chat_stream("Hi"))
            .await
            .asking_for_usage()
            .unwrap();
        let sent = caller
            .on_wire(from, "asked", caller.json().unwrap().clone())
            .unwrap();
        let mut response = send(Mock::new([Reply::text("a b")]), sent.to_http()).await;
        if from != OpenAiChat {
            caller
                .translate_response(&mut response, &Restore::default())
                .unwrap();
        }
        let seen = Seen::of(response).await;
        assert_eq!(
            (
                text(&seen.bytes).contains("usage"),
                seen.report.usage().total()
            ),
            (false, 20)
        );
        assert!(seen.bytes.ends_with(b"data: [DONE]\n\n"));
    }
}
