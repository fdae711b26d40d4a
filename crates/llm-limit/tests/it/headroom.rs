use llm_core::Layer;
use llm_fallback::FallbackLayer;
use llm_limit::LimitLayer;
use llm_mock::{Mock, Reply};
use tokio::time::{Instant, sleep};

use crate::rig::*;

/// A provider with `limit` requests or tokens a minute, which says what is left as OpenAI does.
fn telling(unit: &'static str, limit: f64, each: f64) -> Mock {
    let (mut bucket, mut random) = (
        Bucket::new(limit, limit / 60.0),
        fastrand::Rng::with_seed(1),
    );
    Mock::from_fn(move |_| {
        let reply = if bucket.take(each) {
            ok().after(latency(&mut random))
        } else {
            Reply::rate_limited(secs(1))
        };
        let reset = (limit - bucket.level) / limit * 60_000.0;
        reply
            .header(&format!("x-ratelimit-limit-{unit}"), &limit.to_string())
            .header(
                &format!("x-ratelimit-remaining-{unit}"),
                &bucket.level.floor().to_string(),
            )
            .header(
                &format!("x-ratelimit-reset-{unit}"),
                &format!("{reset:.0}ms"),
            )
    })
}

fn used_up(reset: &str) -> Reply {
    ok().header("x-ratelimit-remaining-requests", "0")
        .header("x-ratelimit-reset-requests", reset)
}

#[tokio::test(start_paused = true)]
async fn too_much_load_meets_no_429_and_still_uses_the_whole_limit() {
    for provider in [
        telling("requests", 600.0, 1.0),
        telling("tokens", 300_000.0, 500.0),
    ] {
        let start = Instant::now();
        assert_eq!(
            poisson(&LimitLayer::new().layer(provider), 3000, 20.0, || sized(
                500
            ))
            .await,
            3000
        );
        // The first 600 are in the bucket, and the rest come at 10 a second.
        assert!(start.elapsed() < secs(260), "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_used_up_route_is_skipped_until_its_reset() {
    let provider = Mock::new([used_up("30s"), ok()]);
    let service = FallbackLayer::new(["a/one", "b/two"])
        .unwrap()
        .layer(LimitLayer::new().layer(provider));
    assert_eq!(
        send(&service, hi()).await.headers()["x-llm-trail"],
        "a/one=ok"
    );
    assert_eq!(
        send(&service, hi()).await.headers()["x-llm-trail"],
        "a/one=throttled, b/two=ok"
    );
    sleep(secs(30)).await;
    assert_eq!(
        send(&service, hi()).await.headers()["x-llm-trail"],
        "a/one=ok"
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_route_waits_for_a_near_reset_and_tries_despite_a_far_one() {
    for (reset, waited) in [("3s", 3), ("6h", 0)] {
        let service = LimitLayer::new().layer(Mock::new([used_up(reset), ok()]));
        let start = Instant::now();
        assert_eq!(
            (failure(&service, hi()).await, failure(&service, hi()).await),
            (None, None)
        );
        assert_eq!(start.elapsed(), secs(waited));
    }
}

#[tokio::test(start_paused = true)]
async fn one_callers_key_slows_no_other() {
    let service = LimitLayer::new().layer(Mock::new([used_up("30s"), ok()]));
    let start = Instant::now();
    for (key, elapsed) in [("Bearer one", 0), ("Bearer two", 0), ("Bearer one", 30)] {
        let mut request = hi();
        request
            .headers_mut()
            .insert("authorization", key.parse().unwrap());
        assert_eq!(
            (failure(&service, request).await, start.elapsed()),
            (None, secs(elapsed))
        );
    }
}
