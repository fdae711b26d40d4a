//! What the canonical order guarantees.

use llm_mock::{Mock, Reply, ask, chat, chat_stream, chat_with};
use llm_stack::*;
use serde_json::json;
use tokio::time::sleep;

use crate::secs;

/// A stack over the routes `a/m` and `b/m`, whose providers repeat one reply each.
fn two(
    a: Reply,
    b: Reply,
    more: impl FnOnce(StackBuilder) -> StackBuilder,
) -> (StackService<Mock>, Mock, Mock) {
    let (a, b) = (Mock::new([a]), Mock::new([b]));
    let priced = |name| Route::new(name).priced(Price::new(1e6, 1e6));
    let builder = Stack::builder().route(Link::with_service(priced("a/m"), a.clone()));
    let builder = builder.route(Link::with_service(priced("b/m"), b.clone()));
    (more(builder).build().unwrap().layer(Mock::new([])), a, b)
}

fn within(millis: u32, mut request: http::Request<Body>) -> http::Request<Body> {
    request
        .headers_mut()
        .insert("x-llm-deadline-ms", millis.into());
    request
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_ends_the_retries() {
    let (service, a, _) = two(Reply::status(503), Reply::text("B"), |stack| stack);
    for expected in [
        "overloaded, a/m=overloaded, a/m=overloaded",
        "overloaded, a/m=overloaded",
        "circuit_open",
    ] {
        assert_eq!(
            ask(&service, chat("Hi")).await.header("x-llm-trail"),
            format!("a/m={expected}, b/m=ok")
        );
    }
    assert_eq!(a.calls(), 5);
}

#[cfg(feature = "validate")]
#[tokio::test(start_paused = true)]
async fn json_that_the_cap_cut_short_stands_unless_another_route_does_better() {
    let cut = || Reply::text("{\"a").truncated();
    let json_mode = || {
        chat_with(
            "Hi",
            json!({ "response_format": { "type": "json_object" } }),
        )
    };
    for (spare, request, route, calls) in [
        (Reply::text("{}"), json_mode(), "b/m", 1),
        (cut(), json_mode(), "a/m", 1),
        (Reply::error(Kind::QuotaExhausted), json_mode(), "a/m", 1),
        // Prose that is cut short is still of use, so no second answer is paid for.
        (Reply::text("{}"), chat("Hi"), "a/m", 0),
    ] {
        let (service, _, b) = two(cut(), spare, |stack| stack);
        let seen = ask(&service, request).await;
        assert_eq!((seen.header("x-llm-route"), b.calls()), (route, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hanging_primary_opens_its_circuit_but_callers_short_deadlines_do_not() {
    let (service, ..) = two(Reply::hang(), Reply::text("B"), |stack| {
        stack.deadline(secs(8))
    });
    for _ in 0..10 {
        assert_eq!(
            ask(&service, within(100, chat("Hi")))
                .await
                .header("x-llm-trail"),
            "a/m=cancelled, b/m=ok"
        );
    }
    for elapsed in [6, 6, 6, 6, 6, 0] {
        let seen = ask(&service, chat("Hi")).await;
        assert_eq!((seen.outcome(), seen.elapsed), (Ok("B"), secs(elapsed)));
    }
}

#[tokio::test(start_paused = true)]
async fn with_every_circuit_open_requests_fail_soon_and_either_route_can_come_back() {
    for back in 0..2 {
        let (service, a, b) = two(Reply::status(503), Reply::status(503), |stack| stack);
        for _ in 0..5 {
            ask(&service, chat("Hi")).await;
        }
        let seen = ask(&service, chat("Hi")).await;
        assert_eq!((seen.status, seen.header("x-should-retry")), (503, ""));
        assert!(seen.elapsed < secs(5));
        [a, b][back].play([Reply::text("Back")]);
        sleep(secs(1)).await;
        assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("Back"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_route_that_comes_back_answers_those_whom_an_sdk_would_have() {
    // Wherever in the circuit's rest the request arrives, and whatever the jitter.
    for tenths in 0..20 {
        let provider = Mock::new([Reply::status(503)]);
        let service = Stack::builder().build().unwrap().layer(provider.clone());
        for _ in 0..3 {
            ask(&service, chat("Hi")).await;
        }
        sleep(secs(tenths) / 10).await;
        let waiting = tokio::spawn(ask(&service, chat("Hi")));
        sleep(secs(1) / 2).await;
        provider.play([Reply::text("Back")]);
        assert_eq!(waiting.await.unwrap().outcome(), Ok("Back"), "{tenths}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hit_costs_no_budget_and_every_billed_attempt_does() {
    let quota = QuotaLayer::new()
        .budget(Budget::tokens(100_000, Per::Month))
        .unwrap();
    let (service, ..) = two(Reply::refusal(), Reply::text("B"), |it| {
        it.cache(CacheLayer::new(secs(60))).quota(quota)
    });
    let miss = ask(&service, chat("Hi")).await.report.unwrap();
    assert_eq!(
        (miss.usage().total(), miss.cost(), miss.served()),
        (40, Some(40.0), Some(Served::Fallback))
    );
    let hit = ask(&service, chat("Hi")).await.report.unwrap();
    assert_eq!(
        (hit.cost(), hit.served(), hit.route()),
        (Some(0.0), Some(Served::Cache), Some("b/m".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn an_invalid_answer_is_neither_served_nor_stored_and_prose_does_not_stand_in_for_json() {
    let schema = json!({ "type": "json_schema", "json_schema": { "name": "n", "schema": { "type": "array" } } });
    let request = || chat_with("Hi", json!({ "response_format": schema }));
    let layers = |stack: StackBuilder| {
        stack
            .cache(CacheLayer::new(secs(60)))
            .degrade(DegradeLayer::text("Soon."))
    };
    let (service, a, _) = two(Reply::text("{}"), Reply::text("prose"), layers);
    let seen = ask(&service, request()).await;
    assert_eq!(
        (seen.status, seen.header("x-llm-trail")),
        (502, "a/m=invalid_output, b/m=invalid_output")
    );
    a.play([Reply::text("[]")]);
    assert_eq!(
        ask(&service, request()).await.header("x-llm-served"),
        "primary"
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_in_the_cache_keeps_its_own_deadline_and_takes_over() {
    let provider = Mock::new([Reply::text("A").after(secs(5))]);
    let service = Stack::builder()
        .cache(CacheLayer::new(secs(60)))
        .build()
        .unwrap()
        .layer(provider.clone());
    let calls =
        [3000, 1000, 20_000].map(|millis| tokio::spawn(ask(&service, within(millis, chat("Hi")))));
    for (call, expected) in calls.into_iter().zip([(504, 3), (504, 1), (200, 8)]) {
        let seen = call.await.unwrap();
        assert_eq!((seen.status, seen.elapsed.as_secs()), expected);
    }
    assert_eq!(provider.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_cut_stream_gives_its_partial_text_and_a_request_to_go_on() {
    let (service, a, b) = two(
        Reply::text("Once upon a time").cut_after(2),
        Reply::text("B"),
        |stack| stack,
    );
    let failure = ask(&service, chat_stream("Tell a story"))
        .await
        .report
        .unwrap()
        .failure()
        .unwrap();
    assert_eq!(
        (failure.kind(), failure.partial_text(), b.calls()),
        (Kind::Interrupted, Some("Once upon "), 0)
    );
    let next = a.requests()[0]
        .continuing(failure.partial_text().unwrap())
        .unwrap();
    assert!(String::from_utf8_lossy(next.bytes().unwrap()).contains("Once upon"));
}

#[tokio::test(start_paused = true)]
async fn a_route_has_its_own_retries_and_timeout() {
    let own = RouteLayers::new()
        .retry(RetryLayer::new().max_retries(0))
        .timeout(TimeoutLayer::new().attempt(secs(1)));
    let (service, ..) = two(Reply::hang(), Reply::status(500), |stack| {
        stack.for_route("a/m", own)
    });
    let trail = "a/m=timeout, b/m=server_error, b/m=server_error, b/m=server_error";
    assert_eq!(ask(&service, chat("Hi")).await.header("x-llm-trail"), trail);
}

#[tokio::test]
async fn a_malformed_or_oversized_request_is_refused_before_any_call() {
    let limits = SizeLimits {
        request_bytes: 200,
        ..SizeLimits::DEFAULT
    };
    let (service, a, b) = two(Reply::text("A"), Reply::text("B"), |it| {
        it.size_limits(limits).degrade(DegradeLayer::text("Soon."))
    });
    assert_eq!(
        ask(
            &service,
            llm_mock::post("/v1/chat/completions", "{\"model\":")
        )
        .await
        .status,
        400
    );
    assert_eq!(ask(&service, chat(&"long ".repeat(50))).await.status, 413);
    assert_eq!(a.calls() + b.calls(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_priced_stream_reports_its_cost_though_the_caller_asked_for_no_usage() {
    let (service, ..) = two(Reply::text("A"), Reply::text("B"), |stack| stack);
    let (parts, body) = tower::ServiceExt::oneshot(service, chat_stream("Hi"))
        .await
        .unwrap()
        .into_parts();
    assert!(!String::from_utf8_lossy(&body.bytes().await.unwrap()).contains("prompt_tokens"));
    assert_eq!(parts.extensions.get::<Report>().unwrap().cost(), Some(20.0));
}

#[tokio::test(start_paused = true)]
async fn calls_that_queued_until_near_the_deadline_do_not_count_against_their_route() {
    let limit = LimitLayer::new()
        .limit(Limit::new().max_in_flight(5))
        .unwrap();
    let stack = Stack::builder()
        .deadline(secs(8))
        .limit(limit)
        .build()
        .unwrap();
    let service = stack.layer(Mock::new([Reply::text("A").after(secs(7))]));
    let seen = futures_util::future::join_all((0..20).map(|_| ask(&service, chat("Hi")))).await;
    assert_eq!(seen.iter().filter(|seen| seen.status == 200).count(), 5);
    assert_eq!(stack.circuits().health(RouteInfo::UNNAMED), Health::Healthy);
}

#[tokio::test(start_paused = true)]
async fn a_route_that_asked_for_a_long_wait_is_come_back_to_when_the_others_fail() {
    let (service, a, _) = two(Reply::hang(), Reply::status(401), |stack| stack);
    a.play([Reply::rate_limited(secs(20)), Reply::text("A")]);
    let first = tokio::spawn(ask(&service, chat("Hi")));
    sleep(secs(1)).await;
    let paused = ask(&service, chat("Hi")).await;
    assert_eq!(
        paused.header("x-llm-trail"),
        "a/m=throttled, b/m=auth, a/m=ok"
    );
    let first = first.await.unwrap();
    assert_eq!(
        first.header("x-llm-trail"),
        "a/m=rate_limited, b/m=auth, a/m=ok"
    );
    assert_eq!(
        (first.header("x-llm-served"), first.elapsed),
        ("primary", secs(20))
    );
}

#[tokio::test(start_paused = true)]
async fn coming_back_to_a_route_adds_no_retries_and_outlasts_no_deadline() {
    for (retries, deadline, calls) in [(2, 600, 3), (0, 600, 1), (2, 15, 1)] {
        let (service, a, _) = two(Reply::rate_limited(secs(20)), Reply::status(401), |stack| {
            stack
                .retry(RetryLayer::new().max_retries(retries))
                .deadline(secs(deadline))
        });
        let seen = ask(&service, chat("Hi")).await;
        assert_eq!(
            (seen.status, a.calls(), seen.elapsed.as_secs()),
            (429, calls, 20 * (calls as u64 - 1))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_route_is_waited_for_when_the_others_fail() {
    let one = LimitLayer::new()
        .limit(Limit::new().max_in_flight(1))
        .unwrap();
    let (service, ..) = two(
        Reply::text("A").after(secs(5)),
        Reply::status(401),
        |stack| stack.limit(one),
    );
    let (_, second) = tokio::join!(ask(&service, chat("Hi")), ask(&service, chat("Hi")));
    assert_eq!(
        second.header("x-llm-trail"),
        "a/m=throttled, b/m=auth, a/m=ok"
    );
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_is_probed_like_a_last_routes_when_the_others_fail() {
    let (service, a, _) = two(Reply::status(503), Reply::status(401), |stack| stack);
    for _ in 0..2 {
        ask(&service, chat("Hi")).await;
    }
    a.play([Reply::text("A")]);
    let seen = ask(&service, chat("Hi")).await;
    assert_eq!(
        seen.header("x-llm-trail"),
        "a/m=circuit_open, b/m=auth, a/m=circuit_open, a/m=ok"
    );
    assert!(seen.elapsed <= secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_poor_answer_is_not_lost_to_a_silent_spare() {
    let (service, ..) = two(Reply::refusal(), Reply::hang(), |stack| {
        stack.deadline(secs(8))
    });
    let seen = ask(&service, chat("Hi")).await;
    assert_eq!(
        (seen.status, seen.header("x-llm-trail")),
        (200, "a/m=refused, b/m=timeout")
    );
    assert!(seen.elapsed > secs(7));
}

#[tokio::test(start_paused = true)]
async fn the_caller_is_told_the_soonest_time_to_come_back() {
    for (a, b) in [(300, 90), (90, 300)] {
        let (service, ..) = two(
            Reply::rate_limited(secs(a)),
            Reply::rate_limited(secs(b)),
            |stack| stack,
        );
        assert_eq!(ask(&service, chat("Hi")).await.header("retry-after"), "90");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_leave_a_circuit_that_was_forced_open_alone() {
    let provider = Mock::new([Reply::text("A")]);
    let stack = Stack::builder().build().unwrap();
    stack.circuits().force_open("backend");
    let seen = ask(&stack.layer(provider.clone()), chat("Hi")).await;
    assert_eq!(seen.header("x-llm-trail"), "backend=circuit_open");
    assert_eq!(seen.header("x-should-retry"), "false");
    assert_eq!((seen.elapsed, provider.calls()), (secs(0), 0));
}

#[tokio::test(start_paused = true)]
async fn two_requests_that_always_fail_do_not_take_a_route_from_the_others() {
    let (service, a, _) = two(Reply::text("A"), Reply::text("B"), |stack| stack);
    ask(&service, chat("Hi")).await;
    a.play([Reply::status(500)]);
    for _ in 0..2 {
        assert_eq!(ask(&service, chat("Poison")).await.outcome(), Ok("B"));
    }
    a.play([Reply::text("A")]);
    assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("A"));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_stops_working_is_rested() {
    let (service, a, _) = two(Reply::text("A"), Reply::text("B"), |stack| stack);
    ask(&service, chat("Hi")).await;
    a.play([Reply::status(401)]);
    for _ in 0..20 {
        assert_eq!(ask(&service, chat("Hi")).await.outcome(), Ok("B"));
    }
    assert_eq!(a.calls(), 6);
}
