use std::{sync::mpsc, time::Duration};

use llm_http::ResponseExt;
use llm_mock::{Reply, chat, chat_stream};
use tokio::time::{Instant, sleep};

use crate::fakes::{Behaviour, QUESTION, REWORDED, Rig};

async fn settle() {
    sleep(Duration::from_secs(10)).await;
}

#[tokio::test(start_paused = true)]
async fn a_share_of_hits_is_audited_without_the_caller_waiting_or_knowing() {
    let rig = Rig::with(|cache| cache.audit(0.25));
    rig.ask(chat(QUESTION)).await;
    rig.provider
        .play([Reply::text("In other words.").after(Duration::from_secs(1))]);
    let start = Instant::now();
    let mut reports = Vec::new();
    for _ in 0..9 {
        reports.push(
            rig.send(chat_stream(REWORDED))
                .await
                .report()
                .unwrap()
                .clone(),
        );
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(rig.cache.stats().safe_hit_ratio(), None);

    settle().await;
    assert!(reports.iter().all(|report| report.attempts().is_empty()));
    assert_eq!(
        rig.provider.requests()[1].last_question().unwrap().0,
        REWORDED
    );
    let stats = rig.cache.stats();
    assert_eq!((rig.provider.calls(), stats.agreed), (3, 2));
    assert_eq!(
        (stats.hit_ratio(), stats.safe_hit_ratio()),
        (Some(0.9), Some(1.0))
    );
}

#[tokio::test(start_paused = true)]
async fn an_entry_is_evicted_if_the_provider_says_otherwise_but_not_if_it_fails() {
    for (reply, verifier, expected) in [
        (Reply::text("answer 1"), Behaviour::Disagrees, (1, 0, 0)),
        (
            Reply::text("Something else."),
            Behaviour::Disagrees,
            (0, 1, 0),
        ),
        (Reply::refusal(), Behaviour::Agrees, (0, 1, 0)),
        (
            Reply::tool_call("search", "{}"),
            Behaviour::Agrees,
            (0, 1, 0),
        ),
        (Reply::text("Something else."), Behaviour::Fails, (0, 0, 1)),
        (Reply::status(503), Behaviour::Disagrees, (0, 0, 1)),
    ] {
        let rig = Rig::with(|cache| cache.audit(1.0));
        rig.ask(chat(QUESTION)).await;
        rig.provider.play([reply]);
        assert_eq!(rig.ask(chat(REWORDED)).await, "answer 1");
        rig.verifier.set(verifier);
        settle().await;
        let stats = rig.cache.stats();
        assert_eq!(
            (stats.agreed, stats.disagreed, stats.inconclusive),
            expected
        );
        assert_eq!(stats.entries as u64, 1 - stats.disagreed);
    }
}

#[tokio::test(start_paused = true)]
async fn audits_of_a_silent_provider_are_capped_in_number_and_time() {
    let rig = Rig::with(|cache| cache.audit(1.0));
    rig.ask(chat(QUESTION)).await;
    rig.provider.play([Reply::hang()]);
    for _ in 0..100 {
        rig.ask(chat(QUESTION)).await;
    }
    sleep(Duration::from_secs(601)).await;
    assert_eq!(
        (
            rig.provider.peak(),
            rig.provider.in_flight(),
            rig.cache.stats().inconclusive
        ),
        (64, 0, 64)
    );
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_reports_and_judges_hits_but_serves_none() {
    let (tell, told) = mpsc::channel();
    let rig = Rig::with(|cache| {
        cache.shadow(true).on_hit(move |hit| {
            tell.send(format!("{} = {}", hit.stored, hit.asked))
                .unwrap()
        })
    });
    rig.ask(chat(QUESTION)).await;
    assert_eq!(rig.ask(chat_stream(REWORDED)).await, "answer 2");
    assert_eq!(
        rig.send(chat(REWORDED)).await.headers()["x-llm-served"],
        "primary"
    );
    settle().await;
    let stats = rig.cache.stats();
    assert_eq!(
        (
            stats.hits,
            stats.shadow_hits,
            stats.agreed,
            rig.provider.calls()
        ),
        (0, 2, 2, 3)
    );
    assert_eq!(told.try_recv().unwrap(), format!("{QUESTION} = {REWORDED}"));
}
