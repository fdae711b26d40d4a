//! What a call is charged, however it ends.

use llm_core::{Kind, Layer, Price, Report, Tier, Usage};
use llm_fallback::FallbackLayer;
use llm_http::{Layered, Route};
use llm_limit::{Budget, LimitLayer, Per};
use llm_mock::{Mock, Reply, chat_stream, chat_with};
use llm_retry::{RetryLayer, TimeoutLayer};
use serde_json::json;
use tokio::time::timeout;
use tower::{ServiceBuilder, service_fn};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_error_from_the_provider_is_free_even_if_it_is_a_timeout() {
    for status in [408, 500, 504, 524] {
        let layer = tokens(100_000);
        let service = layer.layer(Mock::new([Reply::status(status).after(secs(60))]));
        assert!(failure(&service, sized(50_000)).await.is_some());
        assert_eq!(used(&layer).await, 0.0, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_left_is_free() {
    let layer = tokens(100_000);
    let unreachable = service_fn(async |_| {
        let failure = llm_core::Failure::from(Kind::Timeout).unsent();
        Err::<http::Response<llm_http::Body>, _>(failure)
    });
    let service = layer.layer(unreachable);
    let _ = tower::ServiceExt::oneshot(service, sized(50_000)).await;
    assert_eq!(used(&layer).await, 0.0);
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_call_costs_its_prompt_and_what_its_time_could_have_produced() {
    for (total, stay, expected) in [
        (900_000, ms(20), 22.0),
        (900_000, secs(10), 1020.0),
        (500, secs(600), 500.0),
    ] {
        let layer = tokens(1_000_000);
        let service = layer.layer(Mock::new([Reply::hang()]));
        assert!(timeout(stay, send(&service, sized(total))).await.is_err());
        assert_eq!(used(&layer).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn every_attempt_is_charged_with_or_without_a_layer_for_attempts() {
    for meters_each_attempt in [true, false] {
        let layer = tokens(10_000);
        let service = ServiceBuilder::new()
            .layer(layer.clone())
            .layer(RetryLayer::new().max_retries(3))
            .option_layer(meters_each_attempt.then(LimitLayer::new))
            .layer(TimeoutLayer::new().attempt(secs(1)))
            .service(Mock::new([Reply::hang(), Reply::status(503), ok()]));
        assert_eq!(failure(&service, sized(500)).await, None);
        assert_eq!(used(&layer).await, (20.0 + 100.0) + 20.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_a_stream_pays_for_what_arrived_and_for_the_silence_before() {
    let layer = tokens(10_000);
    let reply = Reply::text(&format!("{} more", "한".repeat(99)));
    let service = layer.layer(Mock::new([reply.after(secs(5)).stall_after(1)]));
    drop(send(&service, chat_stream("Hi")).await);
    assert_eq!(used(&layer).await, 16.0 + 100.0 + 500.0);
}

#[tokio::test(start_paused = true)]
async fn an_answer_without_usage_is_not_free() {
    let message = json!({ "content": "한".repeat(10) });
    let body = json!({ "choices": [{ "message": message, "finish_reason": "stop" }] });
    let layer = tokens(10_000);
    let reply = Reply::raw(200, "application/json", body.to_string());
    send(&layer.layer(Mock::new([reply])), hi()).await;
    assert_eq!(used(&layer).await, PROMPT as f64 + 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_generation_is_charged_its_usage() {
    let body = json!({
        "choices": [{ "message": { "content": "" }, "finish_reason": "error" }],
        "usage": { "prompt_tokens": 100, "completion_tokens": 7000 },
    });
    let layer = tokens(10_000);
    let reply = Reply::raw(200, "application/json", body.to_string());
    let service = layer.layer(Mock::new([reply]));
    assert!(failure(&service, hi()).await.is_some());
    assert_eq!(used(&layer).await, 7100.0);
}

#[tokio::test(start_paused = true)]
async fn a_tier_with_no_price_has_an_unknown_cost_and_is_charged_the_usual_one() {
    let body = json!({
        "choices": [{ "message": { "content": "Hello" }, "finish_reason": "stop" }],
        "service_tier": "priority",
        "usage": { "prompt_tokens": 1_000_000, "completion_tokens": 0 },
    });
    for (priority_factor, cost, charged) in [(None, None, 2.0), (Some(3.0), Some(3.0), 3.0)] {
        let routes = [Route::new("a/m").priced(Price {
            priority_factor,
            ..Price::new(1.0, 1.0)
        })];
        let layer = quota().budget(Budget::usd(9.0, Per::Day)).unwrap();
        let layer = layer.routes(&routes).unwrap();
        let provider = Mock::new([Reply::raw(200, "application/json", body.to_string())]);
        let steps = (layer.clone(), FallbackLayer::new(routes).unwrap());
        let response = send(&Layered::new(provider, steps), hi()).await;
        let report = response.extensions().get::<Report>().unwrap();
        assert_eq!(report.usage().tier, Tier::Priority);
        assert_eq!((report.cost(), used(&layer).await), (cost, charged));
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_keeps_the_callers_model_is_priced_by_that_model() {
    let mut prices = llm_core::PriceList::default();
    prices.insert("small", Price::new(1.0, 1.0));
    prices.insert("large", Price::new(10.0, 10.0));
    let routes = [Route::new("a/*").price_list(&prices)];
    let layer = quota().budget(Budget::usd(99.0, Per::Day)).unwrap();
    let layer = layer.routes(&routes).unwrap();
    let usage = Usage {
        input: 1_000_000,
        ..Usage::default()
    };
    let chain = (FallbackLayer::new(routes).unwrap(), LimitLayer::new());
    let service = Layered::new(Mock::new([ok().usage(usage)]), (layer.clone(), chain));
    let to = |model: &str| chat_with("Hi", json!({ "model": model }));
    for (model, cost) in [("small", 1.0), ("large", 10.0)] {
        let response = send(&service, to(model)).await;
        let report = response.extensions().get::<Report>().unwrap();
        assert_eq!(report.cost(), Some(cost));
    }
    let unlisted = failure(&service, to("unlisted")).await;
    assert_eq!(
        (unlisted, used(&layer).await),
        (Some(Kind::OverBudget), 11.0)
    );
}
