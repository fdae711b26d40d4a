use std::time::Duration;

use llm_cache::reuse::{Invalidator, Namespace, Selector};
use llm_core::Scope;
use llm_mock::{Reply, chat, chat_stream};
use tokio::time::sleep;

use crate::fakes::{Behaviour, QUESTION, REWORDED, Rig, with_scope};

const MOMENT: Duration = Duration::from_millis(100);

fn rig() -> (Rig, Invalidator) {
    let invalidator = Invalidator::new();
    (
        Rig::with(|cache| {
            cache
                .sharing(&invalidator)
                .namespace(Namespace::new("help", ""))
        }),
        invalidator,
    )
}

#[tokio::test]
async fn an_invalidation_frees_the_answers_that_it_selects_and_no_others() {
    let scope = || Scope::new().tenant("acme").snapshot("42");
    for (selector, is_selected) in [
        (Selector::all().tenant("acme"), true),
        (Selector::all().policy("help"), true),
        (Selector::all().label("snapshot", "42"), true),
        (Selector::all().tenant("other"), false),
        (Selector::all().policy("other"), false),
        (Selector::all().label("snapshot", "43"), false),
    ] {
        let (rig, invalidator) = rig();
        rig.ask(with_scope(chat(QUESTION), scope())).await;
        invalidator.invalidate(selector).await.unwrap();
        assert_eq!(rig.cache.stats().bytes == 0, is_selected);
        assert_eq!(
            rig.ask(with_scope(chat(REWORDED), scope())).await == "answer 2",
            is_selected
        );
    }
}

async fn invalidate_soon(invalidator: &Invalidator) {
    sleep(MOMENT / 2).await;
    invalidator.invalidate(Selector::all()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_answer_in_flight_cannot_bring_back_what_was_invalidated() {
    let text = || Reply::text("old news");
    for (embedder, reply) in [
        (Behaviour::Takes(MOMENT), text()),
        (Behaviour::Agrees, text().after(MOMENT)),
        (Behaviour::Agrees, text().every(MOMENT)),
    ] {
        let (rig, invalidator) = rig();
        rig.embedder.set(embedder);
        rig.provider.play([reply]);
        tokio::join!(
            rig.ask(chat_stream(QUESTION)),
            invalidate_soon(&invalidator)
        );
        assert_eq!(rig.cache.stats().entries, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_invalidated_while_it_is_being_verified_is_not_served() {
    let (rig, invalidator) = rig();
    rig.ask(chat(QUESTION)).await;
    rig.verifier.set(Behaviour::Takes(MOMENT));
    let (answer, ()) = tokio::join!(rig.ask(chat(REWORDED)), invalidate_soon(&invalidator));
    assert_eq!(answer, "answer 2");
}
