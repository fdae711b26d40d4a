use std::time::Duration;

use llm_mock::chat;
use tokio::time::{Instant, advance};

use crate::fakes::{Behaviour, QUESTION, REWORDED, Rig, with_header};

const HANGS: Behaviour = Behaviour::Takes(Duration::from_secs(3600));

/// How many milliseconds the request took. Its answer is not kept, so that the next one is verified too.
async fn time(rig: &Rig, deadline_ms: &str) -> u128 {
    let request = with_header(
        with_header(chat(REWORDED), "cache-control", "ttl=0"),
        "x-llm-deadline-ms",
        deadline_ms,
    );
    let start = Instant::now();
    assert_ne!(rig.ask(request).await, "answer 1");
    start.elapsed().as_millis()
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_broken_model_is_a_quick_miss_and_is_left_alone_until_it_recovers() {
    for (behaviour, wait) in [(HANGS, 1000), (Behaviour::Fails, 0)] {
        for is_embedder in [true, false] {
            let rig = Rig::new();
            let model = if is_embedder {
                &rig.embedder
            } else {
                &rig.verifier
            };
            rig.ask(chat(QUESTION)).await;
            model.set(behaviour);
            let before = model.calls();
            for expected in [wait, wait, wait, 0, 0] {
                assert_eq!(time(&rig, "60000").await, expected);
            }
            advance(Duration::from_secs(5)).await;
            assert_eq!(
                (time(&rig, "60000").await, time(&rig, "60000").await),
                (wait, 0)
            );
            assert_eq!(
                (model.calls() - before, rig.cache.stats().unavailable),
                (4, 7)
            );

            model.set(Behaviour::Agrees);
            advance(Duration::from_secs(5)).await;
            for _ in 0..2 {
                assert_eq!(rig.ask(chat(REWORDED)).await, "answer 1");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_deadline_shortens_the_lookup_without_pausing_the_model_for_others() {
    let rig = Rig::new();
    rig.ask(chat(QUESTION)).await;
    rig.verifier
        .set(Behaviour::Takes(Duration::from_millis(200)));
    for _ in 0..5 {
        assert_eq!(time(&rig, "400").await, 100);
    }
    assert_eq!(rig.ask(chat(REWORDED)).await, "answer 1");
}
