//! Seeded runs in which callers leave at random moments.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use futures_util::future::join_all;
use llm_http::{HttpService, Layered};
use llm_limit::{Budget, Limit, Per, Quota, QuotaLayer};
use llm_mock::{Mock, Reply, chat_with};
use llm_retry::RetryLayer;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::rig::*;

const TENANTS: [&str; 3] = ["a", "b", "c"];

fn request(streams: bool) -> http::Request<llm_http::Body> {
    chat_with(
        "Hi!!!!!!!!",
        json!({ "stream": streams, "max_tokens": 200 }),
    )
}

fn stack(quota: &QuotaLayer, route: Limit, provider: &Mock) -> impl HttpService {
    Layered::new(
        provider.clone(),
        (quota.clone(), (RetryLayer::new(), limited(route))),
    )
}

/// Sends 200 requests over 20 s, of which half are given up at some point.
async fn storm(service: &impl HttpService, seed: u64, streams: bool) {
    let mut random = fastrand::Rng::with_seed(seed);
    fastrand::seed(seed);
    join_all((0..200).map(|_| {
        let (start, stay) = (
            ms(random.u64(..20_000)),
            ms(if random.bool() {
                random.u64(..3000)
            } else {
                600_000
            }),
        );
        let request = of(
            TENANTS[random.usize(..3)],
            request(streams && random.bool()),
        );
        async move {
            sleep(start).await;
            timeout(stay, failure(service, request)).await
        }
    }))
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_limit_or_budget_is_exceeded_and_nothing_leaks() {
    for seed in 0..20 {
        let (mut random, billed) = (fastrand::Rng::with_seed(seed), Arc::new(AtomicU64::new(0)));
        let (cap, budget) = (random.u32(1..8), random.u64(2000..30_000));
        let bill = billed.clone();
        let (mut requests, mut tokens) = (Bucket::new(20.0, 5.0), Bucket::new(6000.0, 100.0));
        let provider = Mock::from_fn(move |_| {
            assert!(requests.take(1.0), "seed {seed} passed the rpm");
            if random.u8(..5) == 0 {
                return Reply::status(503).after(ms(50));
            }
            // What a stream that is left early has used is known only from its text.
            assert!(tokens.take(23.0), "seed {seed} passed the tpm");
            bill.fetch_add(23, Relaxed);
            let reply = using(23, random.u64(..=200))
                .after(ms(random.u64(..900)))
                .every(ms(200));
            if random.u8(..8) == 0 {
                reply.cut_after(random.usize(..3))
            } else {
                reply
            }
        });
        let each = Quota::new().limit(Limit::new().max_in_flight(4).tpm(9000));
        let each = each.budget(Budget::tokens(budget / 2, Per::Day));
        let layer = quota()
            .budget(Budget::tokens(budget, Per::Day))
            .unwrap()
            .each_tenant(each)
            .unwrap();
        let service = stack(
            &layer,
            Limit::new().max_in_flight(cap).rpm(300).tpm(6000),
            &provider,
        );
        storm(&service, seed, true).await;

        assert!(provider.peak() <= cap as usize, "seed {seed}");
        let mut by_tenants = 0.0;
        for tenant in TENANTS {
            let used = layer.tenant_balances(tenant).await.unwrap()[0].used;
            assert!(used <= (budget / 2) as f64, "seed {seed}");
            by_tenants += used;
        }
        assert_eq!(by_tenants, used(&layer).await, "seed {seed}");
        assert!(
            (billed.load(Relaxed)..=budget).contains(&(by_tenants as u64)),
            "seed {seed}"
        );

        // On a new day every place is free again.
        sleep(secs(86_400)).await;
        provider.play([ok().after(secs(10))]);
        let (start, at_once) = (
            Instant::now(),
            (0..cap as usize).map(|at| of(TENANTS[at % 3], request(false))),
        );
        assert_eq!(
            answered(&service, at_once).await,
            cap as usize,
            "seed {seed}"
        );
        assert!(start.elapsed() < secs(12), "seed {seed} leaked a place");
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_is_charged_exactly_once() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let provider = Mock::from_fn(move |_| using(23, 1_000_000).after(ms(random.u64(..2000))));
        let layer = quota()
            .budget(Budget::tokens(1_000_000_000, Per::Day))
            .unwrap();
        storm(
            &stack(&layer, Limit::new().max_in_flight(6), &provider),
            seed,
            false,
        )
        .await;
        // The millions count the answers, and the rest is what the dropped calls cost: 23 to 223 tokens each.
        let charged = used(&layer).await as usize;
        let dropped = provider.calls() - charged / 1_000_000;
        let bounds = 23 * provider.calls()..=23 * provider.calls() + 200 * dropped;
        assert!(bounds.contains(&(charged % 1_000_000)), "seed {seed}");
        assert_eq!(layer.balances().await.unwrap()[0].reserved, 0.0);
    }
}
