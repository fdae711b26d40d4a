//! An answer as a stream of typed events.

use std::time::Duration;

use futures_util::StreamExt;
use llm_core::Kind;
use llm_http::{AnswerEvent, AnswerEvents, Finish, Part, ToolCall, Wire};
use llm_mock::{Mock, Reply};

use crate::{
    calls,
    rig::{TALKING_WIRES, ask, send},
};

async fn events(wire: Wire, streams: bool, mock: Mock) -> AnswerEvents {
    send(mock, ask(wire, streams))
        .await
        .into_body()
        .into_events()
}

/// The events as lines, gathered in a task of their own as a server would.
async fn lines(wire: Wire, streams: bool, reply: Reply) -> Vec<String> {
    let lines = events(wire, streams, Mock::new([reply]))
        .await
        .map(|event| match event {
            Ok(AnswerEvent::Text(text)) => format!("text {text}"),
            Ok(AnswerEvent::Reasoning(text)) => format!("reasoning {text}"),
            Ok(AnswerEvent::ToolCall(call)) => {
                format!("call {} {}", call.name, call.arguments_json())
            }
            Ok(AnswerEvent::End(answer)) => format!("end {:?}", answer.choices[0].finish.unwrap()),
            Ok(other) => format!("{other:?}"),
            Err(failure) => failure.kind().to_string(),
        });
    tokio::spawn(lines.collect()).await.unwrap()
}

#[tokio::test]
async fn the_events_are_the_same_on_every_wire_whole_and_streamed() {
    let parts = [
        Part::Reasoning("Hm".into()),
        Part::Text("Hi".into()),
        Part::ToolCall(ToolCall::new("a", "f", r#"{"a":1}"#)),
        Part::ToolCall(ToolCall::new("b", "g", "")),
    ];
    let expected = [
        "reasoning Hm",
        "text Hi",
        r#"call f {"a":1}"#,
        "call g {}",
        "end ToolCalls",
    ];
    for wire in TALKING_WIRES {
        for streams in [false, true] {
            let reply = Reply::parts(parts.clone(), Finish::ToolCalls);
            assert_eq!(lines(wire, streams, reply).await, expected, "{wire:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn text_comes_as_it_arrives_and_a_cut_is_the_last_item() {
    let reply = Reply::text("a b c")
        .every(Duration::from_secs(1))
        .cut_after(2);
    assert_eq!(
        lines(Wire::Gemini, true, reply).await,
        ["text a ", "text b ", Kind::Interrupted.as_str()]
    );
}

#[tokio::test]
async fn a_broken_call_is_never_an_event() {
    let cases = [
        (r#"{"a":"#, "tool_calls", "invalid_output"),
        (r#"{"a":"#, "length", "end Truncated"),
        ("{}", "length", "end Truncated"),
    ];
    for (arguments, finish, last) in cases {
        let reply = calls::stream(&[(Some(0), "a", "f", arguments)], finish);
        assert_eq!(lines(Wire::OpenAiChat, true, reply).await, [last]);
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_events_stops_the_call() {
    let mock = Mock::new([Reply::text("a b c").stall_after(1)]);
    let mut events = events(Wire::OpenAiChat, true, mock.clone()).await;
    assert_eq!(
        events.next().await.unwrap().unwrap(),
        AnswerEvent::Text("a ".into())
    );
    drop(events);
    assert_eq!(mock.in_flight(), 0);
}
