use llm_breaker::{Kind, State};
use llm_core::Position;
use llm_mock::{Mock, Reply, ask, chat, chat_stream, chat_with};
use serde_json::json;

use crate::{Rig, at, secs};

#[tokio::test(start_paused = true)]
async fn five_faults_in_a_row_open_it_even_after_a_clean_record() {
    for successes in [0, 30, 500] {
        let rig = Rig::new(Mock::new([Reply::text("A")]));
        rig.ask_times(successes).await;
        rig.provider.play([Reply::status(500)]);
        rig.ask_times(20).await;
        let seen = rig.ask().await;
        assert_eq!(
            (seen.outcome(), seen.status, seen.header("retry-after")),
            (Err(Kind::CircuitOpen), 503, "1")
        );
        assert_eq!(rig.provider.calls(), successes + 5);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_routes_own_faults_count() {
    let counted = [
        Kind::Overloaded,
        Kind::Timeout,
        Kind::QuotaExhausted,
        Kind::ModelUnavailable,
    ]
    .map(Reply::error);
    let neutral = [Kind::InvalidRequest, Kind::Auth, Kind::ContextTooLong].map(Reply::error);
    let counted = counted
        .into_iter()
        .chain([Reply::disconnect()])
        .map(|reply| (reply, State::Open));
    let neutral = neutral
        .into_iter()
        .chain([Reply::refusal(), Reply::text("")])
        .map(|reply| (reply, State::Closed));
    for (reply, state) in counted.chain(neutral) {
        let rig = Rig::new(Mock::new([reply.clone()]));
        rig.ask_times(10).await;
        assert_eq!(rig.state(), state, "{reply:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn cut_streams_count_and_callers_who_leave_do_not() {
    let rig = Rig::new(Mock::new([Reply::hang()]));
    for _ in 0..10 {
        tokio::time::timeout(secs(1), ask(&rig.service, at(Position::Ahead, chat("Hi"))))
            .await
            .unwrap_err();
    }
    assert_eq!(rig.state(), State::Closed);
    rig.provider.play([Reply::text("a b").cut_after(1)]);
    for _ in 0..5 {
        ask(&rig.service, at(Position::Ahead, chat_stream("Hi"))).await;
    }
    assert_eq!(rig.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_streak_that_is_mere_chance_leaves_it_closed() {
    let mut rng = fastrand::Rng::with_seed(7);
    let rig = Rig::new(Mock::from_fn(move |_| {
        if rng.f64() < 0.3 {
            Reply::status(503)
        } else {
            Reply::text("A")
        }
    }));
    rig.ask_times(5000).await;
    assert_eq!(rig.provider.calls(), 5000);

    rig.provider.play([Reply::status(503)]);
    rig.ask_times(20).await;
    assert_eq!(rig.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn fast_failures_at_a_cold_start_wait_for_the_slower_answers() {
    let mut calls = 0;
    let rig = Rig::new(Mock::from_fn(move |_| {
        calls += 1;
        if calls % 4 == 0 {
            Reply::status(503).after(secs(1))
        } else {
            Reply::text("A").after(secs(2))
        }
    }));
    for call in (0..40)
        .map(|_| rig.start(Position::Ahead))
        .collect::<Vec<_>>()
    {
        call.await.unwrap();
    }
    assert_eq!(rig.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn nearly_all_calls_failing_opens_it_without_a_streak() {
    let mut calls = 0;
    let provider = Mock::from_fn(move |_| {
        calls += 1;
        if calls % 20 == 0 {
            Reply::text("A")
        } else {
            Reply::status(503)
        }
    });
    let rig = Rig::new(provider.clone());
    let service = tower::Layer::layer(&rig.layer.clone().failures(1000), provider);
    for _ in 0..100 {
        ask(&service, at(Position::Ahead, chat("Hi"))).await;
    }
    assert_eq!((rig.state(), rig.provider.calls()), (State::Open, 37));
}

#[tokio::test(start_paused = true)]
async fn each_credential_and_model_has_a_circuit_of_its_own() {
    let rig = Rig::new(Mock::new([Reply::error(Kind::QuotaExhausted)]));
    let send = |key: &str, model: &str| {
        let mut request = chat_with("Hi", json!({ "model": model }));
        request
            .headers_mut()
            .insert("authorization", key.parse().unwrap());
        ask(&rig.service, request)
    };
    for _ in 0..5 {
        send("Bearer one", "large").await;
    }
    rig.provider.play([Reply::text("A")]);
    assert_eq!(
        send("Bearer one", "large").await.outcome(),
        Err(Kind::CircuitOpen)
    );
    assert_eq!(send("Bearer two", "large").await.outcome(), Ok("A"));
    assert_eq!(send("Bearer one", "small").await.outcome(), Ok("A"));
}
