//! The view of a request: it agrees with serde_json, and every edit leaves JSON.
#![no_main]

use bytes::Bytes;
use llm_cache::reuse::{content, stream_form};
use llm_http::{Answer, Finish, Part};
use llm_stack_fuzz::{WIRES, assert_json, pick, request};
use serde_json::Value;

llm_stack_fuzz::target!(check);

async fn check(wire: u8, streams: u8, body: Bytes) {
    let request = request(pick(&WIRES, wire), streams % 2 == 1, body.clone()).await;
    let _ = (
        request.model(),
        request.streams(),
        request.max_output_tokens(),
        request.shape(),
        request.estimate(),
    );
    let _ = (
        request.uses_stored_state(),
        request.uses_live_data(),
        request.may_be_empty(),
        request.follows_tool_result(),
        stream_form(&request),
    );
    let key = content(&request);

    let Ok(object) = request.json() else { return };
    assert_json(&body);
    assert_eq!(
        key,
        content(&request.with_json(object.clone())),
        "spacing changed the cache key"
    );
    if let Ok(value) = serde_json::from_slice::<Value>(&body) {
        assert_eq!(
            serde_json::from_slice::<Value>(&object.to_bytes()).unwrap(),
            value
        );
        let respelt = format!("{value:#}").replace('/', "\\/");
        assert_eq!(
            content(&request.with_body(value.to_string())),
            content(&request.with_body(respelt)),
            "spelling changed the cache key"
        );
    }

    let mut lowered = object.clone();
    pick(&WIRES, wire).lower_output_cap(&mut lowered, 2000);
    let edits = [
        Some(request.with_json(lowered)),
        request.asking_for_usage(),
        request.followed_by(
            &Answer::of_parts(vec![Part::Text("a".into())], Finish::Stop),
            "b",
        ),
        request.continuing("a"),
        request.without_oldest_turns(),
        request.last_question().map(|(_, rest)| rest),
        request.map_user_text(str::to_uppercase),
        Some(request.without_stream_flags()),
    ];
    for edited in edits.into_iter().flatten() {
        assert_json(edited.bytes().unwrap());
    }
}
