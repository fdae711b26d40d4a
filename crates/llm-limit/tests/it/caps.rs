//! What is reserved for an answer, and the cap that is sent.

use futures_util::future::join_all;
use http::Request;
use llm_core::{Kind, Layer};
use llm_fallback::FallbackLayer;
use llm_http::{Body, Layered, Route};
use llm_limit::{Limit, LimitLayer};
use llm_mock::{Mock, Reply, chat_with};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::rig::*;

fn capped(cap: u64) -> Request<Body> {
    sized(cap + 20)
}

fn sent_caps(provider: &Mock) -> Vec<u64> {
    let requests = provider.requests();
    let caps = requests.iter().map(|it| it.max_output_tokens().unwrap());
    caps.collect()
}

/// With `--nocapture`, it prints the overshoot of each case.
#[tokio::test(start_paused = true)]
async fn a_hundred_callers_exceed_a_budget_by_at_most_a_tenth_and_one_answer() {
    for (name, cap, set_cap) in [
        ("no cap", None, None),
        ("a generous cap", Some(128_000), None),
        ("a cap that the route raises", Some(16), Some(32_000)),
    ] {
        for (budget, longest) in [(20_000, 16_000), (200_000, 16_000), (2_000_000, 30_000)] {
            let mut random = fastrand::Rng::with_seed(budget);
            let provider = Mock::from_fn(move |request| {
                let cap = request.max_output_tokens().unwrap_or(u64::MAX);
                let output = random.u64(longest / 10..=longest).min(cap);
                using(20, output).after(ms(output))
            });
            let route = match set_cap {
                Some(cap) => Route::new("a/m").set("max_tokens", cap),
                None => Route::new("a/m"),
            };
            let layer = tokens(budget);
            let chain = (FallbackLayer::new([route]).unwrap(), LimitLayer::new());
            let service = Layered::new(provider, (layer.clone(), chain));
            let caller = async |_| {
                let request = || chat_with("Hi", json!({ "max_tokens": cap }));
                while failure(&service, request()).await.is_none() {}
            };
            join_all((0..100).map(caller)).await;

            let billed = used(&layer).await;
            let share = billed / budget as f64;
            println!("{name}, {budget} tokens: {share:.3} of the budget");
            assert!(billed <= 1.1 * budget as f64 + longest as f64, "{name}");
            assert!(share > 0.85, "{name}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cap_that_the_budget_cannot_cover_is_lowered_with_a_note() {
    let provider = Mock::new([using(20, 5000)]);
    let service = tokens(12_000).layer(provider.clone());
    let whole = send(&service, capped(8000)).await;
    assert!(!whole.headers().contains_key("x-llm-notes"));
    let lowered = send(&service, capped(8000)).await;
    assert_eq!(lowered.headers()["x-llm-notes"], "cap_lowered");
    assert_eq!(sent_caps(&provider), [8000, 12_000 - 5020 - 20]);

    // Less than some thousands of tokens are of no use to a request that asks for more.
    assert_eq!(
        failure(&service, capped(8000)).await,
        Some(Kind::OverBudget)
    );
    assert_eq!(failure(&service, capped(1000)).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_cap_that_the_route_sets_is_lowered_too() {
    let provider = Mock::new([ok()]);
    let route = Route::new("a/m").set("max_tokens", 16_000);
    let chain = (FallbackLayer::new([route]).unwrap(), LimitLayer::new());
    let service = Layered::new(provider.clone(), (tokens(10_000), chain));
    assert_eq!(failure(&service, capped(100)).await, None);
    assert_eq!(sent_caps(&provider), [9980]);
}

#[tokio::test(start_paused = true)]
async fn generous_caps_run_side_by_side_under_a_smaller_budget_and_tpm() {
    let provider = Mock::new([ok().after(secs(60))]);
    let route = limited(Limit::new().tpm(10_000)).layer(provider.clone());
    let service = tokens(120_000).layer(route);
    assert_eq!(answered(&service, (0..3).map(|_| capped(128_000))).await, 3);
    assert_eq!(provider.peak(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_absurd_cap_does_not_tie_up_a_shared_budget() {
    let provider = Mock::new([Reply::hang(), ok()]);
    let service = tokens(5_000_000).layer(provider.clone());
    let other_tenant = async {
        sleep(secs(1)).await;
        failure(&service, of("other", capped(128_000))).await
    };
    let start = Instant::now();
    tokio::select! {
        _ = send(&service, capped(4_999_900)) => unreachable!("it hangs"),
        failure = other_tenant => assert_eq!(failure, None),
    }
    assert_eq!(
        (start.elapsed(), sent_caps(&provider)[1]),
        (secs(1), 128_000)
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_reserved_without_a_cap_follows_the_answers() {
    let layer = tokens(100_000_000);
    let provider = Mock::new([ok()]);
    let service = layer.layer(provider.clone());
    for (output, reserved) in [(8, 1024.0), (50_000, 50_000.0)] {
        provider.play([using(20, output)]);
        assert_eq!(answered(&service, (0..80).map(|_| hi())).await, 80);
        provider.play([ok().stall_after(1)]);
        let _open = send(&service, llm_mock::chat_stream("Hi")).await;
        assert_eq!(layer.balances().await.unwrap()[0].reserved, 16.0 + reserved);
    }
}
