//! With no settings, a route's own record decides when a call gets a second one.

use llm_fallback::{FallbackLayer, FallbackService};
use llm_mock::{Mock, Reply, Seen, ask, chat, post};
use tokio::time::{sleep, timeout};
use tower::Layer;

use crate::{chain, secs, unused};

/// A chain whose primary has answered 100 requests in `usual` seconds each.
async fn warmed(
    usual: u64,
    spare: u64,
    set: fn(FallbackLayer) -> FallbackLayer,
) -> (FallbackService<Mock>, Mock, Mock) {
    let (layer, [a, b]) = chain([
        Reply::text("A").after(secs(usual)),
        Reply::text("B").after(secs(spare)),
    ]);
    let service = set(layer).layer(unused());
    for _ in 0..100 {
        ask(&service, chat("Hi")).await;
    }
    (service, a, b)
}

/// Sends a request each second from callers who leave after `patience`, and returns what those saw who stayed.
async fn steady(service: &FallbackService<Mock>, requests: usize, patience: u64) -> Vec<Seen> {
    let mut calls = Vec::new();
    for _ in 0..requests {
        let call = timeout(secs(patience), ask(service, chat("Hi")));
        calls.push(tokio::spawn(call));
        sleep(secs(1)).await;
    }
    let mut seen = Vec::new();
    for call in calls {
        seen.extend(call.await.unwrap());
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn a_late_call_gets_a_second_one() {
    let (service, a, _) = warmed(3, 1, |layer| layer).await;
    a.play([Reply::hang()]);
    let seen = ask(&service, chat("Hi")).await;
    assert_eq!(seen.header("x-llm-trail"), "a/m=timeout, b/m=ok");
    assert_eq!((seen.elapsed, a.in_flight()), (secs(7), 0));
}

#[tokio::test(start_paused = true)]
async fn every_call_on_a_silent_route_is_rescued() {
    let (service, a, _) = warmed(10, 10, |layer| layer).await;
    a.play([Reply::hang()]);
    assert_eq!(steady(&service, 100, 40).await.len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_long_requests_is_not_a_silence() {
    let (service, a, b) = warmed(1, 30, |layer| layer).await;
    a.play([Reply::text("A").after(secs(30))]);
    for call in [(); 100].map(|()| tokio::spawn(ask(&service, chat("Hi")))) {
        assert_eq!(call.await.unwrap().outcome(), Ok("A"));
    }
    // Three on the budget for late calls, and tests after 2, 4, 8 and 16 s.
    assert_eq!(b.calls(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_quick_spare_does_not_take_over_from_a_slow_primary_with_no_record() {
    let (layer, [_, b]) = chain([Reply::text("A").after(secs(40)), Reply::text("B")]);
    let seen = steady(&layer.layer(unused()), 100, 600).await;
    assert_eq!((seen.len(), b.calls()), (100, 1));
}

#[tokio::test(start_paused = true)]
async fn a_route_that_hangs_from_the_start_loses_only_the_first_callers() {
    let (layer, _) = chain([Reply::hang(), Reply::text("B")]);
    let answered = steady(&layer.layer(unused()), 100, 30).await.len();
    assert!(answered >= 96, "{answered}");
}

#[tokio::test(start_paused = true)]
async fn a_request_with_effects_is_never_sent_twice_at_once() {
    let (service, a, b) = warmed(1, 1, |layer| {
        layer.hedge(llm_fallback::Hedge::After(secs(2)))
    })
    .await;
    a.play([Reply::hang()]);
    let search = r#"{"model":"m","input":"Hi","tools":[{"type":"web_search"}]}"#;
    let call = ask(&service, post("/v1/responses", search));
    timeout(secs(300), call).await.unwrap_err();
    assert_eq!(b.calls(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_budget_of_zero_turns_second_calls_off() {
    let (service, a, b) = warmed(1, 1, |layer| layer.hedge_budget(0.0)).await;
    a.play([Reply::hang()]);
    assert_eq!((steady(&service, 10, 30).await.len(), b.calls()), (0, 0));
}
