//! Whole answers: what one wire's reader takes, every wire's writer writes as JSON that says the same, or refuses.
#![no_main]

use bytes::Bytes;
use llm_http::{Answer, Part, ToolCall};
use llm_stack_fuzz::{WIRES, assert_json, pick, plain_request};
use llm_wire::{Origin, signed};

llm_stack_fuzz::target!(check);

/// The text that a caller is shown, in whichever kind of part its wire puts it.
fn shown(answer: &Answer) -> String {
    let parts = answer.choices.iter().flat_map(|choice| &choice.parts);
    let texts = parts.filter_map(|part| match part {
        Part::Text(text) | Part::Commentary(text) => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

async fn check(wire: u8, caller: u8, bytes: Bytes) {
    let _ = signed::open_thought_signature(&String::from_utf8_lossy(&bytes));
    let Ok(answer) = pick(&WIRES, wire).read(&bytes) else {
        return;
    };
    let _ = (answer.estimated_output(), answer.is_plain());
    let caller = pick(&WIRES[..4], caller);
    let request = plain_request(caller, false).await;
    let Ok(written) = request
        .view()
        .unwrap()
        .write_whole(&answer, Origin::Translated)
    else {
        return;
    };
    assert_json(&written);
    let heard = caller.read(&written).unwrap();
    // The chat reader takes these words for a missing name.
    let is_named_nothing =
        |call: &ToolCall| ["null", "None", "undefined"].contains(&call.name.trim());
    if !answer.tool_calls().any(is_named_nothing) {
        heard.check_calls().unwrap();
    }
    // Some wires give the words of a refusal as text.
    if !answer.choices[0].is_refusal() {
        assert_eq!(shown(&heard), shown(&answer));
    }
}
