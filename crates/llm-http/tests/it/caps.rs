//! The limits on what an answer may hold.

use llm_core::Kind;
use llm_http::{MemoryBudget, Wire::*};
use llm_mock::Mock;
use serde_json::json;

use crate::rig::{chat, send, whole};

#[test]
fn the_objects_of_all_an_answers_lists_count_against_one_cap() {
    let candidate = json!({ "content": { "parts": vec![json!({}); 20_000] } });
    let kind = |count| {
        let answer = json!({ "candidates": vec![&candidate; count] }).to_string();
        Gemini
            .read(answer.as_bytes())
            .err()
            .map(|failure| failure.kind())
    };
    assert_eq!([kind(1), kind(2)], [None, Some(Kind::InvalidOutput)]);
}

#[tokio::test]
async fn an_answer_counts_against_its_room_in_whatever_form_it_is_held() {
    let answer = chat(json!({ "content": "x".repeat(100_000) }));
    for request in [llm_mock::chat, llm_mock::chat_stream] {
        let (room, provider) = (
            MemoryBudget::new(100_000),
            Mock::new([whole(200, answer.clone())]),
        );
        let ask = async || {
            let mut request = request("Hi");
            request.extensions_mut().insert(room.clone());
            send(provider.clone(), request).await
        };
        let held = ask().await;
        assert_eq!([held.status(), ask().await.status()], [200, 503]);
        drop(held);
        assert_eq!(room.taken(), 0);
    }
}
