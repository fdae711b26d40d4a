//! Undoing what was done to a request: an answer restored event by event is the answer restored whole.
//! The text is the data of one event on each line.
#![no_main]

use std::sync::Arc;

use bytes::Bytes;
use llm_http::{Answer, Wire};
use llm_stack_fuzz::{WIRES, pick};
use llm_wire::{CallerTool, Restore, StreamReader, ToolInput};

llm_stack_fuzz::target!(check);

fn restore(bits: u8) -> Restore {
    let tool = CallerTool {
        name: "long".into(),
        namespace: Some("space".into()),
        input: pick(
            &[ToolInput::Json, ToolInput::FreeText, ToolInput::ToolSearch],
            bits >> 3,
        ),
    };
    Restore {
        tools: [("f".into(), tool)].into(),
        unfence: bits & 1 != 0,
        one_call: bits & 2 != 0,
        stop: Vec::from_iter((bits & 4 != 0).then(|| "END".into())),
    }
}

fn read(wire: Wire, events: &str, restore: &Restore) -> Option<Arc<Answer>> {
    let mut reader = StreamReader::new(wire, None);
    reader.restore(restore).ok()?;
    for data in events.lines() {
        if reader.read("message", data).ok()?.is_last {
            break;
        }
    }
    reader.finish().ok()?;
    Some(reader.answer().clone())
}

async fn check(wire: u8, bits: u8, bytes: Bytes) {
    let wire = pick(&WIRES[..4], wire);
    let events = String::from_utf8_lossy(&bytes);
    let restore = restore(bits);
    let whole = read(wire, &events, &Restore::default()).and_then(|it| restore.apply(&it).ok());
    let Some((streamed, whole)) = read(wire, &events, &restore).zip(whole) else {
        return;
    };
    // A stream that is cut short may have passed on the start of a part that the whole answer leaves out.
    if !whole.is_truncated() && !whole.choices[0].is_refusal() {
        assert_eq!(streamed.text(), whole.text());
        assert!(streamed.tool_calls().eq(whole.tool_calls()), "{events}");
    }
}
