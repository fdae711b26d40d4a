//! What would take all of the gateway's memory, time or stack is refused with its cause, and other requests go on.

use bytes::Bytes;
use llm_mock::Reply;
use serde_json::{Map, Value, json};

use crate::rig::{CHAT, Got, Rig, chat, chat_stream, eventually};

const SETTINGS: &str = "max_answer_bytes = 100_000
    policies.p = { chain = ['a/m'], validate = {} }
    policies.translated.chain = ['claude/m']
    policies.other.chain = ['b/m']";
const TOO_LARGE: &str = "100000 bytes";

/// Four gigabytes of `piece`, and no end.
fn endless(piece: &str) -> Reply {
    let chunk = Bytes::from(piece.repeat(40_000 / piece.len()));
    Reply::chunks(vec![chunk; 100_000]).stall_after(usize::MAX)
}

async fn beside_another(reply: Reply, request: impl ToString) -> (Got, usize) {
    let rig = Rig::start(SETTINGS).await;
    rig.providers.a.play([reply]);
    let (got, other) = tokio::join!(
        rig.data.post(CHAT, &[], request.to_string()),
        rig.data.ask("other", &[])
    );
    assert_eq!(
        (other.status, rig.data.ask("other", &[]).await.status),
        (200, 200)
    );
    eventually(async || rig.providers.a.in_flight() == 0).await;
    (got, rig.providers.a.calls())
}

#[tokio::test]
async fn an_endless_stream_ends_in_an_error_event() {
    let token = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
    let (got, _) = beside_another(endless(token), chat_stream("p", "Hi")).await;
    let last = got.text.trim_end().lines().last().unwrap();
    assert!(
        got.status == 200 && last.contains("invalid_output") && last.contains(TOO_LARGE),
        "{last}"
    );
}

#[tokio::test]
async fn an_endless_line_or_a_huge_answer_is_refused_and_not_asked_for_again() {
    let cases = [
        (endless("data: a"), chat_stream("p", "Hi")),
        (
            endless("a").header("content-type", "application/json"),
            chat("p", "Hi"),
        ),
        (Reply::text(&"a".repeat(200_000)), chat("translated", "Hi")),
    ];
    for (reply, request) in cases {
        let (got, calls) = beside_another(reply, request).await;
        assert_eq!((got.status, calls), (502, 1), "{got:?}");
        assert!(got.text.contains(TOO_LARGE), "{got:?}");
    }
}

#[tokio::test]
async fn a_deeply_nested_answer_is_refused_and_not_asked_for_again() {
    let deep = "[".repeat(20_000) + &"]".repeat(20_000);
    let answer = format!(
        r#"{{"choices":[{{"message":{{"content":"Hi","x":{deep}}},"finish_reason":"stop"}}]}}"#
    );
    let whole =
        Reply::chunks([Bytes::from(answer.clone())]).header("content-type", "application/json");
    let streamed = Reply::chunks([Bytes::from(format!("data: {answer}\n\n"))]);
    for (reply, request) in [(whole, chat("p", "Hi")), (streamed, chat_stream("p", "Hi"))] {
        let (got, calls) = beside_another(reply, request).await;
        assert_eq!((got.status, calls), (502, 1), "{got:?}");
        assert!(got.text.contains("nested more than 128 levels"), "{got:?}");
    }
}

#[tokio::test]
async fn a_deeply_nested_request_is_refused_unsent() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for policy in ["p", "translated"] {
        let request = chat(policy, "HERE").to_string().replace("\"HERE\"", &deep);
        let (got, calls) = beside_another(Reply::text("Hi"), request).await;
        assert_eq!((got.status, calls), (400, 0), "{got:?}");
        assert!(got.text.contains("nested more than 128 levels"), "{got:?}");
    }
}

#[tokio::test]
async fn a_schema_that_doubles_at_each_reference_goes_to_the_provider_unchecked() {
    let level = |at: u32| {
        let next = json!({ "$ref": format!("#/$defs/{}", at + 1) });
        (
            at.to_string(),
            if at < 40 {
                json!({ "properties": { "a": next, "b": next } })
            } else {
                json!({})
            },
        )
    };
    let schema = json!({ "$ref": "#/$defs/0", "$defs": (0..=40).map(level).collect::<Map<String, Value>>() });
    let mut request = chat("p", "Hi");
    request["response_format"] =
        json!({ "type": "json_schema", "json_schema": { "name": "n", "schema": schema } });
    let (got, calls) = beside_another(Reply::text("{}"), request).await;
    assert_eq!((got.status, calls), (200, 1), "{got:?}");
}
