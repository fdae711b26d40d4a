use llm_mock::{Mock, Reply, ask, chat_with};
use llm_retry::{Kind, ShrinkLayer};
use serde_json::{Value, json};
use tower::Layer;

fn long_chat() -> http::Request<llm_retry::Body> {
    let turn = |n: usize| json!({ "role": (["user", "assistant"][n % 2]), "content": format!("turn {n}") });
    let system = json!({ "role": "system", "content": "Be brief." });
    chat_with(
        "",
        json!({ "messages": std::iter::once(system).chain((0..21).map(turn)).collect::<Vec<_>>() }),
    )
}

#[tokio::test]
async fn a_long_chat_is_answered_without_its_oldest_turns_and_says_so() {
    let provider = Mock::from_fn(|request| {
        let turns: Vec<Value> = request.json().unwrap().get("messages").unwrap();
        let ends = format!(
            "{} {}",
            turns[0]["content"],
            turns[turns.len() - 1]["content"]
        );
        if turns.len() > 8 {
            Reply::error(Kind::ContextTooLong)
        } else {
            Reply::text(&ends)
        }
    });
    let seen = ask(
        &ShrinkLayer::drop_oldest_turns().layer(provider),
        long_chat(),
    )
    .await;
    assert_eq!(
        (seen.outcome(), seen.header("x-llm-notes")),
        (Ok(r#""Be brief." "turn 20""#), "shrunk")
    );
}

#[tokio::test]
async fn a_hook_that_never_helps_is_given_up() {
    let provider = Mock::new([Reply::error(Kind::ContextTooLong)]);
    let seen = ask(
        &ShrinkLayer::new(|request| Some(request.clone())).layer(provider.clone()),
        long_chat(),
    )
    .await;
    assert_eq!(
        (seen.outcome(), seen.header("x-llm-notes"), provider.calls()),
        (Err(Kind::ContextTooLong), "", 5)
    );
}
