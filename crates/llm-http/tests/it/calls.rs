//! Tool calls as servers really stream them. A call that may be wrong is an error, never a finished call.

use llm_core::Kind;
use llm_http::Wire::*;
use llm_mock::{Mock, Reply};
use llm_wire::Restore;
use serde_json::{Value, json};

use crate::{
    rig::{TALKING_WIRES, ask, buffered, events, parts, see, send, text},
    writers::translated,
};

/// A fragment's index, id, name and arguments.
pub(crate) type Fragment<'a> = (Option<usize>, &'a str, &'a str, &'a str);

pub(crate) fn stream(fragments: &[Fragment<'_>], finish: &str) -> Reply {
    let chunks = fragments.iter().map(|(index, id, name, arguments)| {
        let call = json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
        json!({ "choices": [{ "delta": { "tool_calls": [call] } }] })
    });
    events(chunks.chain([json!({ "choices": [{ "finish_reason": finish }] })]))
}

#[tokio::test]
async fn odd_fragments_add_up_to_the_same_call_on_every_wire() {
    const ALL: &str = r#"{"city":"Oslo"}"#;
    let (start, end) = ALL.split_at(8);
    let streams: [&[Fragment]; 10] = [
        &[
            (Some(0), "a", "weather", ""),
            (Some(0), "null", "null", ALL),
        ],
        &[
            (Some(0), "a", "wea", ""),
            (Some(0), "", "ther", ""),
            (Some(0), "", "", ALL),
        ],
        &[(Some(0), "a", "wea", ""), (Some(0), "a", "weather", ALL)],
        &[
            (Some(0), "a", "", ""),
            (Some(0), "", "weather", start),
            (Some(0), "", "", end),
        ],
        &[(Some(0), "a", "weather", start), (Some(0), "b", "", end)],
        &[
            (Some(0), "a", "weather", start),
            (Some(0), "b", "weather", end),
        ],
        &[(Some(0), "a", "weather", start), (Some(1), "a", "", end)],
        &[(Some(0), "a", "weather", "{}"), (Some(0), "", "", ALL)],
        &[(Some(0), "a", "weather", ALL), (Some(0), "", "", "null")],
        &[
            (None, "a", "weather", start),
            (None, "", "", end),
            (None, "a", "weather", ALL),
        ],
    ];
    for fragments in streams {
        for to in TALKING_WIRES {
            let seen = translated(OpenAiChat, to, true, stream(fragments, "tool_calls")).await;
            let expected = vec![format!("call weather {ALL}")];
            assert_eq!(
                (seen.verdict(), parts(&seen.answer)),
                ("ok", expected),
                "{to:?} {fragments:?}"
            );
        }
    }
}

#[tokio::test]
async fn calls_with_the_same_id_and_index_are_told_apart_by_name() {
    let reply = stream(
        &[(Some(0), "0", "f", "{}"), (Some(0), "0", "g", "")],
        "tool_calls",
    );
    let seen = translated(OpenAiChat, AnthropicMessages, true, reply).await;
    assert_eq!(parts(&seen.answer), ["call f {}", "call g {}"]);
}

#[tokio::test]
async fn null_arguments_are_none() {
    for to in TALKING_WIRES {
        let reply = stream(
            &[(Some(0), "a", "f", "nu"), (Some(0), "", "", "ll")],
            "tool_calls",
        );
        let seen = translated(OpenAiChat, to, true, reply).await;
        assert_eq!(seen.answer.tool_calls().next().unwrap().arguments, "{}");
    }
}

#[tokio::test]
async fn a_call_that_may_be_wrong_is_never_finished() {
    let streams: [&[Fragment]; 4] = [
        &[
            (Some(0), "a", "weather", ""),
            (Some(1), "", "", r#"{"city":"Oslo"}"#),
        ],
        &[(Some(0), "a", "weather", r#"{"city":"Os"#)],
        &[
            (Some(0), "a", "weather", r#"{"a":1}"#),
            (Some(0), "", "", r#"{"a":2}"#),
        ],
        &[(Some(0), "a", "weather", "[1]")],
    ];
    let endings = [
        "content_block_stop",
        "output_item.done",
        "functionCall",
        "\"tool_calls\"}",
    ];
    for fragments in streams {
        let seen = see(OpenAiChat, true, stream(fragments, "tool_calls")).await;
        assert_eq!(seen.kind(), Some(Kind::InvalidOutput), "{fragments:?}");
        for to in TALKING_WIRES {
            let seen = translated(OpenAiChat, to, true, stream(fragments, "tool_calls")).await;
            let bytes = text(&seen.bytes);
            assert_eq!(seen.kind(), Some(Kind::InvalidOutput), "{bytes}");
            assert!(!endings.iter().any(|it| bytes.contains(it)), "{bytes}");
        }
    }
}

#[tokio::test]
async fn a_whole_answer_with_a_malformed_call_is_not_translated() {
    for (from, name, arguments) in [
        (OpenAiChat, "f", r#"{"a":"#),
        (AnthropicMessages, " ", "{}"),
    ] {
        for to in TALKING_WIRES {
            let mock = Mock::new([Reply::tool_call(name, arguments)]);
            let mut response = send(mock, ask(from, false)).await;
            let caller = buffered(ask(to, false)).await;
            let result = caller.translate_response(&mut response, &Restore::default());
            assert_eq!(result.unwrap_err().kind(), Kind::InvalidOutput);
        }
    }
}

#[tokio::test]
async fn a_call_that_the_cap_cut_before_its_arguments_true_as_each_vendor_would() {
    let cases = [
        (OpenAiChat, r#""name":"g","arguments":"""#),
        (
            OpenAiResponses,
            r#""status":"incomplete","call_id":"b","name":"g","arguments":"""#,
        ),
        (AnthropicMessages, r#""name":"g","input":{}"#),
        (Gemini, r#""name":"g"}"#),
    ];
    for (to, call) in cases {
        let reply = stream(
            &[(Some(0), "a", "f", r#"{"a":1}"#), (Some(1), "b", "g", "")],
            "length",
        );
        let seen = translated(OpenAiChat, to, true, reply).await;
        assert_eq!(
            (seen.verdict(), text(&seen.bytes).contains(call)),
            ("truncated", true)
        );
        assert!(
            seen.answer
                .tool_calls()
                .all(|it| it.name == "f" || it.arguments.is_empty())
        );
    }
}

#[tokio::test]
async fn a_responses_stream_may_tell_its_calls_only_at_the_end() {
    let call =
        json!({ "type": "function_call", "call_id": "c", "name": "f", "arguments": "{\"a\":1}" });
    let added = json!({ "type": "response.output_item.added", "output_index": 0, "item": call });
    let completed = json!({ "type": "response.completed", "response": { "output": [call] } });
    let streams: [Vec<Value>; 2] = [vec![completed.clone()], vec![added, completed]];
    for stream in streams {
        let seen = see(OpenAiResponses, true, events(stream)).await;
        assert_eq!(parts(&seen.answer), [r#"call f {"a":1}"#]);
    }
}
