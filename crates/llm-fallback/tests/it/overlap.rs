use std::time::Duration;

use llm_core::{Call, Next, Outcome, Step};
use llm_fallback::{FallbackLayer, Hedge, Kind};
use llm_http::{Http, Layered};
use llm_mock::{Mock, Reply, ask, chat};
use tower::Layer;

use crate::{chain, secs, unused};

/// Sets a policy's deadline of 8 s without enforcing it.
#[derive(Clone)]
struct EightSeconds;

impl Step<Http> for EightSeconds {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        call.cx.limit_to(secs(8));
        next.run(call).await
    }
}

fn under_deadline(layer: FallbackLayer) -> Layered<Mock, (EightSeconds, FallbackLayer)> {
    Layered::new(unused(), (EightSeconds, layer))
}

fn says(text: &str, after: u64) -> Reply {
    Reply::text(text).after(secs(after))
}

#[tokio::test(start_paused = true)]
async fn the_next_route_starts_at_half_time_and_the_first_good_answer_wins() {
    let cases = [
        (Reply::hang(), says("B", 1), "B", 5, "a/m=timeout, b/m=ok"),
        (says("A", 5), says("B", 3), "A", 5, "a/m=ok, b/m=cancelled"),
        (
            says("A", 7),
            Reply::status(503),
            "A",
            7,
            "a/m=ok, b/m=overloaded",
        ),
        (
            Reply::status(503).after(secs(5)),
            says("B", 3),
            "B",
            7,
            "a/m=overloaded, b/m=ok",
        ),
    ];
    for (a, b, text, elapsed, trail) in cases {
        let (layer, [a, b]) = chain([a, b]);
        let seen = ask(&under_deadline(layer), chat("Hi")).await;
        assert_eq!(
            (seen.outcome(), seen.elapsed, seen.header("x-llm-trail")),
            (Ok(text), secs(elapsed), trail)
        );
        assert_eq!(
            seen.header("x-llm-route"),
            format!("{}/m", text.to_lowercase())
        );
        assert_eq!(a.in_flight() + b.in_flight(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn each_route_gets_half_of_what_is_left() {
    let (layer, [_, b, c]) = chain([Reply::hang(), Reply::hang(), says("C", 1)]);
    let seen = ask(&under_deadline(layer), chat("Hi")).await;
    assert_eq!(
        (seen.elapsed, c.arrivals()[0] - b.arrivals()[0]),
        (secs(7), secs(2))
    );
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_short_deadline_is_not_the_routes_fault() {
    let mut request = chat("Hi");
    request
        .headers_mut()
        .insert("x-llm-deadline-ms", 1000.into());
    let seen = ask(
        &under_deadline(chain([says("A", 2), says("B", 0)]).0),
        request,
    )
    .await;
    assert_eq!(seen.header("x-llm-trail"), "a/m=cancelled, b/m=ok");
}

#[tokio::test(start_paused = true)]
async fn slow_answers_are_not_cancelled_and_cost_one_extra_call() {
    let (layer, [a, b]) = chain([says("A", 5), says("B", 5)]);
    let service = under_deadline(layer);
    let calls: Vec<_> = (0..50)
        .map(|_| tokio::spawn(ask(&service, chat("Hi"))))
        .collect();
    for call in calls {
        assert_eq!(call.await.unwrap().outcome(), Ok("A"));
    }
    assert_eq!((a.calls(), b.calls()), (50, 1));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_goes_to_the_next_route_or_else_the_same_one() {
    let hedge = Hedge::After(secs(1));
    let seen = ask(
        &chain([says("A", 9), says("B", 1)])
            .0
            .hedge(hedge)
            .layer(unused()),
        chat("Hi"),
    )
    .await;
    assert_eq!(
        (seen.elapsed, seen.header("x-llm-trail")),
        (secs(2), "a/m=cancelled, b/m=ok")
    );
    assert_eq!(seen.header("x-llm-notes"), "hedged");

    let (layer, [a]) = chain([Reply::hang()]);
    a.play([Reply::hang(), says("A", 1)]);
    let seen = ask(&layer.hedge(hedge).layer(unused()), chat("Hi")).await;
    assert_eq!(
        (seen.header("x-llm-trail"), seen.header("x-llm-served")),
        ("a/m=cancelled, a/m=ok", "primary")
    );
}

#[tokio::test(start_paused = true)]
async fn hedging_at_p95_learns_the_routes_pace() {
    let (layer, [a, b]) = chain([Reply::hang(), says("B", 0)]);
    let service = layer.hedge(Hedge::Percentile(95)).layer(unused());
    for millis in (1..=96).rev() {
        a.play([Reply::text("A").after(Duration::from_millis(10 * millis))]);
        ask(&service, chat("Hi")).await;
    }
    assert_eq!(b.calls(), 0);
    a.play([Reply::hang()]);
    assert_eq!(
        ask(&service, chat("Hi")).await.elapsed,
        Duration::from_millis(920)
    );
}

#[tokio::test(start_paused = true)]
async fn every_service_of_a_layer_draws_on_one_hedge_budget() {
    let (layer, [_, b]) = chain([says("A", 2), says("B", 5)]);
    let layer = layer.hedge(Hedge::After(secs(1)));
    let start = || tokio::spawn(ask(&layer.clone().layer(unused()), chat("Hi")));
    for call in [(); 50].map(|()| start()) {
        call.await.unwrap();
    }
    // The 20 that were saved up, and the one a second that is always allowed.
    assert_eq!(b.calls(), 21);
}

#[tokio::test(start_paused = true)]
async fn an_overflow_is_not_lost_to_a_silent_spare() {
    let (layer, _) = chain([Reply::error(Kind::ContextTooLong), Reply::hang()]);
    let seen = ask(&under_deadline(layer), chat("Hi")).await;
    assert_eq!(seen.outcome(), Err(Kind::ContextTooLong));
}
