//! A conversation that is taken to any other API and back says the same.

use llm_http::Wire::{self, OpenAiChat};
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::trip::*;

fn text() -> impl Strategy<Value = String> {
    r#"[a-z][ -~\n\t"\\é환😀]{0,12}"#
}

fn question() -> impl Strategy<Value = Value> {
    let image =
        json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AA+/" } });
    let pdf = json!({ "type": "file", "file": { "filename": "document.pdf", "file_data": "data:application/pdf;base64,AAAA" } });
    let file = option::of(prop::sample::select(vec![image, pdf]));
    (text(), file).prop_map(|(text, file)| match file {
        Some(file) => user(json!([{ "type": "text", "text": text }, file])),
        None => user(text),
    })
}

/// An answer of the model's, and either the results of its calls or the user's next question.
type Round = (String, Vec<(usize, String, String)>, Value);

fn messages_of(at: usize, (said, calls, question): Round) -> Vec<Value> {
    let mut answer = json!({ "role": "assistant", "content": said });
    if calls.is_empty() {
        return vec![answer, question];
    }
    let mut made = Vec::new();
    let mut results = Vec::new();
    for (position, (tool, argument, result)) in calls.into_iter().enumerate() {
        let id = format!("call_{at}_{position}");
        let function = json!({ "name": format!("tool_{tool}"), "arguments": json!({ "a": argument }).to_string() });
        made.push(json!({ "id": id, "type": "function", "function": function }));
        results.push(json!({ "role": "tool", "tool_call_id": id, "content": result }));
    }
    answer["tool_calls"] = made.into();
    [vec![answer], results].concat()
}

prop_compose! {
    /// A chat request in the form in which translation writes one.
    fn conversation()(
        system in option::of(text()),
        first in question(),
        rounds in vec((text(), vec((0..2_usize, text(), text()), 0..3), question()), 0..4),
        about in text(),
        choice in option::of(prop::sample::select(vec![
            json!("none"), json!("required"), json!({ "type": "function", "function": { "name": "tool_1" } }),
        ])),
        has_schema: bool,
        cap in 16..4000_u32,
    ) -> Value {
        let mut messages = Vec::from_iter(system.map(|it| json!({ "role": "system", "content": it })));
        messages.push(first);
        messages.extend(rounds.into_iter().enumerate().flat_map(|(at, it)| messages_of(at, it)));
        let properties = json!({ "a": { "type": "string", "description": about } });
        let schema = json!({ "type": "object", "properties": properties, "required": ["a"], "additionalProperties": false });
        let tool = |name| json!({ "type": "function", "function": { "name": name, "description": about, "parameters": schema } });
        let mut body = json!({
            "model": "gpt-4.1", "messages": messages, "tools": [tool("tool_0"), tool("tool_1")], "max_completion_tokens": cap,
        });
        if let Some(choice) = choice {
            body["tool_choice"] = choice;
        }
        if has_schema {
            let format = json!({ "name": "answer", "schema": schema, "strict": true });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        body
    }
}

async fn taken(body: &Value, from: Wire, to: Wire) -> Value {
    trip(from, body, route_on(to)).await.sent()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn there_and_back_says_the_same(chat in conversation()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        for home in WIRES {
            let original = runtime.block_on(taken(&chat, OpenAiChat, home));
            for abroad in WIRES.into_iter().filter(|wire| *wire != home) {
                let there = runtime.block_on(taken(&original, home, abroad));
                let back = runtime.block_on(taken(&there, abroad, home));
                prop_assert_eq!(&back, &original, "{:?} through {:?}", home, abroad);
            }
        }
    }
}
