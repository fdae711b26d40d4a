use llm_core::{Kind, Layer, Price, Usage};
use llm_fallback::FallbackLayer;
use llm_http::{ResponseExt, Route};
use llm_limit::{Budget, Limit, LimitLayer, Owner, Per, Quota, QuotaLayer};
use llm_mock::{Mock, Reply, chat_stream, chat_with};
use llm_retry::RetryLayer;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceBuilder;

use crate::rig::*;

fn cheap_then_dear() -> [Route; 2] {
    let dear = Price {
        cached_input: Some(1.0),
        ..Price::new(10.0, 100.0)
    };
    [
        Route::new("a/cheap").priced(Price::new(1.0, 2.0)),
        Route::new("b/dear").priced(dear),
    ]
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_cannot_overspend() {
    let (layer, provider) = (tokens(1000), Mock::new([using(20, 280).after(secs(1))]));
    assert_eq!(
        answered(&layer.layer(provider.clone()), (0..20).map(|_| sized(300))).await,
        3
    );
    assert_eq!((provider.calls(), used(&layer).await), (3, 900.0));
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_what_others_reserved_and_did_not_use() {
    let service = tokens(1000).layer(Mock::new([ok().after(ms(500))]));
    assert_eq!(answered(&service, (0..10).map(|_| sized(400))).await, 10);
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_that_reserves_more_than_the_budget_is_still_served() {
    let route = limited(Limit::new().max_in_flight(2)).layer(Mock::new([ok().after(secs(1))]));
    assert_eq!(
        answered(&tokens(10_000).layer(route), (0..200).map(|_| sized(1000))).await,
        200
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_does_not_wait_long_behind_a_call_that_hangs() {
    let service = tokens(1000).layer(Mock::new([Reply::hang()]));
    let waiting = async {
        sleep(secs(1)).await;
        failure(&service, sized(600)).await
    };
    let start = Instant::now();
    tokio::select! {
        _ = send(&service, sized(600)) => unreachable!("it hangs"),
        failure = waiting => assert_eq!(failure, Some(Kind::OverBudget)),
    }
    assert!(start.elapsed() <= secs(31));
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_cap_does_not_block_the_others() {
    let service = tokens(5000).layer(Mock::new([ok().every(secs(60)), ok()]));
    let _open = send(&service, chat_stream("Hi")).await;
    let start = Instant::now();
    assert_eq!(answered(&service, (0..10).map(|_| hi())).await, 10);
    assert_eq!(start.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_says_when_it_renews() {
    for (per, seconds) in [
        (Per::Hour, 3600),
        (Per::Day, 86_400),
        (Per::Week, 3 * 86_400),
        (Per::Month, 29 * 86_400),
    ] {
        let service = quota()
            .budget(Budget::tokens(20, per))
            .unwrap()
            .layer(Mock::new([ok()]));
        assert_eq!(failure(&service, hi()).await, None);
        sleep(secs(seconds - 5)).await;
        let refused = send(&service, hi()).await;
        assert_eq!(refused.status(), 429);
        assert_eq!(refused.headers()["retry-after"], "5");
        assert_eq!(refused.headers()["x-should-retry"], "false");
        sleep(secs(5)).await;
        assert_eq!(failure(&service, hi()).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn every_billed_attempt_is_charged_at_its_own_routes_price() {
    for meters_each_attempt in [true, false] {
        let routes = cheap_then_dear();
        let layer = quota()
            .budget(Budget::usd(1.0, Per::Day))
            .unwrap()
            .routes(&routes)
            .unwrap();
        let refusal = Reply::refusal().usage(Usage {
            input: 1000,
            output: 10,
            ..Usage::default()
        });
        let cached = ok().usage(Usage {
            input: 1000,
            cached_input: 900,
            output: 100,
            ..Usage::default()
        });
        let provider = Mock::new([Reply::status(503), refusal, cached]);
        let inner = (RetryLayer::new(), meters_each_attempt.then(LimitLayer::new));
        let steps = (layer.clone(), (FallbackLayer::new(routes).unwrap(), inner));
        let response = send(&llm_http::Layered::new(provider, steps), hi()).await;
        assert_eq!(
            response.headers()["x-llm-trail"],
            "a/cheap=overloaded, a/cheap=refused, b/dear=ok"
        );
        assert_eq!(
            used(&layer).await,
            (1020.0 + 1000.0 + 900.0 + 10_000.0) / 1e6
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_the_budget_cannot_pay_for_is_skipped() {
    let [cheap, dear] = cheap_then_dear();
    let routes = [dear, cheap];
    let service = ServiceBuilder::new()
        .layer(
            quota()
                .budget(Budget::usd(0.01, Per::Day))
                .unwrap()
                .routes(&routes)
                .unwrap(),
        )
        .layer(FallbackLayer::new(routes).unwrap())
        .layer(LimitLayer::new())
        .service(Mock::new([ok()]));
    assert_eq!(
        send(&service, sized(500)).await.headers()["x-llm-trail"],
        "b/dear=over_budget, a/cheap=ok"
    );
}

#[tokio::test(start_paused = true)]
async fn a_usd_budget_never_runs_without_a_price() {
    let (budget, routes) = (Budget::usd(5.0, Per::Day), [Route::new("local/free")]);
    let message = r#"budget.usd: needs a price for the route "local/free""#;
    assert_eq!(
        quota()
            .budget(budget)
            .unwrap()
            .routes(&routes)
            .unwrap_err()
            .to_string(),
        message
    );
    let of_tenant = quota()
        .routes(&routes)
        .unwrap()
        .tenant("acme", Quota::new().budget(budget));
    assert_eq!(of_tenant.unwrap_err().to_string(), message);

    let service = quota().budget(budget).unwrap().layer(Mock::new([ok()]));
    let refusal = send(&service, hi()).await.error_for_failure().unwrap_err();
    assert_eq!(
        refusal.message(),
        "the policy's budget of 5 USD per day needs a price for the route"
    );
    for usd in [-1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(
            quota()
                .budget(Budget::usd(usd, Per::Day))
                .unwrap_err()
                .key(),
            "budget.usd"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_charged_its_usage_which_only_a_caller_who_asked_sees() {
    let (layer, provider) = (tokens(10_000), Mock::new([using(100, 200)]));
    let service = layer.layer(LimitLayer::new().layer(provider));
    let asking = chat_with(
        "Hi",
        json!({ "stream": true, "stream_options": { "include_usage": true } }),
    );
    for (request, sees_usage, total) in [(chat_stream("Hi"), false, 300.0), (asking, true, 600.0)] {
        let events = send(&service, request)
            .await
            .into_body()
            .bytes()
            .await
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&events).contains("prompt_tokens"),
            sees_usage
        );
        assert_eq!(used(&layer).await, total);
    }
}

#[tokio::test(start_paused = true)]
async fn usage_stays_hidden_in_a_stream_that_is_over_before_it_is_passed_on() {
    let choice = json!({ "message": { "content": "Hello" }, "finish_reason": "stop" });
    let whole =
        json!({ "choices": [choice], "usage": { "prompt_tokens": 12, "completion_tokens": 8 } });
    for reply in [
        Reply::refusal(),
        Reply::raw(200, "application/json", whole.to_string()),
    ] {
        let layer = tokens(10_000);
        let response = send(&layer.layer(Mock::new([reply])), chat_stream("Hi")).await;
        let events = response.into_body().bytes().await.unwrap();
        assert!(!String::from_utf8_lossy(&events).contains("prompt_tokens"));
        assert_eq!(used(&layer).await, 20.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_never_left_the_queue_is_free() {
    let layer = tokens(10_000);
    let service = layer.layer(limited(Limit::new().rpm(1)).layer(Mock::new([ok()])));
    assert_eq!(failure(&service, hi()).await, None);
    assert!(timeout(secs(5), send(&service, sized(500))).await.is_err());
    assert_eq!(
        failure(&service, within(secs(5), sized(500))).await,
        Some(Kind::Throttled)
    );
    assert_eq!(used(&layer).await, 20.0);
}

#[tokio::test(start_paused = true)]
async fn layers_inside_each_other_charge_each_budget_once() {
    let (outer, inner) = (tokens(1000), tokens(2000));
    let service = ServiceBuilder::new()
        .layer(outer.clone())
        .layer(outer.clone())
        .layer(LimitLayer::new())
        .layer(inner.clone())
        .layer(LimitLayer::new())
        .service(Mock::new([ok()]));
    assert_eq!(failure(&service, hi()).await, None);
    assert_eq!((used(&outer).await, used(&inner).await), (20.0, 20.0));
}

#[tokio::test(start_paused = true)]
async fn a_changed_amount_keeps_what_was_spent() {
    let (counters, provider) = (counters(), Mock::new([using(50, 50)]));
    let with = |amount| {
        QuotaLayer::new()
            .sharing(&counters, "p")
            .budget(Budget::tokens(amount, Per::Day))
            .unwrap()
    };
    assert_eq!(
        failure(&with(100).layer(provider.clone()), hi()).await,
        None
    );
    assert_eq!(
        failure(&with(110).layer(provider.clone()), hi()).await,
        Some(Kind::OverBudget)
    );
    assert_eq!(failure(&with(200).layer(provider), hi()).await, None);
}

#[tokio::test(start_paused = true)]
async fn an_operator_reads_and_corrects_a_budget() {
    let counters = counters();
    let budget = Budget::tokens(100, Per::Day);
    let acme = Owner::Tenant("acme");
    let layer = QuotaLayer::new().sharing(&counters, "p");
    let layer = layer.each_tenant(Quota::new().budget(budget)).unwrap();
    let service = layer.layer(Mock::new([using(50, 50)]));
    assert_eq!(failure(&service, of("acme", hi())).await, None);
    let balance = counters.balance(acme, budget).await.unwrap();
    assert_eq!((balance.spent, balance.left), (100.0, 0.0));
    let midnight = std::time::UNIX_EPOCH + secs(4_231_267_200 + 86_400);
    assert_eq!(balance.resets_at, midnight);

    assert!(counters.set_spent(acme, budget, -1.0).await.is_err());
    let corrected = counters.set_spent(acme, budget, 30.0).await.unwrap();
    assert_eq!(corrected.left, 70.0);
    assert_eq!(failure(&service, of("acme", hi())).await, None);
}
