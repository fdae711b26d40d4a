use llm_breaker::BreakerLayer;
use llm_http::{HttpService, Layered};
use llm_limit::Limit;
use llm_mock::{Mock, Reply};
use llm_retry::{DeadlineLayer, Jitter, RetryLayer};

use crate::rig::*;

/// Admits 200 calls a second and turns the rest away with `refusal`, after 50 ms.
fn crowded(seed: u64, refusal: Reply) -> Mock {
    let (mut bucket, mut random) = (Bucket::new(200.0, 200.0), fastrand::Rng::with_seed(seed));
    fastrand::seed(seed);
    Mock::from_fn(move |_| match bucket.take(1.0) {
        true => ok().after(latency(&mut random)),
        false => refusal.clone().after(ms(50)),
    })
}

fn batch(provider: &Mock, retry: RetryLayer, adaptive: bool) -> impl HttpService {
    let ours = adaptive.then(|| (BreakerLayer::new(), limited(Limit::new().adaptive(true))));
    Layered::new(
        provider.clone(),
        (DeadlineLayer::new(secs(60)), (retry, ours)),
    )
}

#[tokio::test(start_paused = true)]
async fn a_thousand_at_once_succeed_with_half_the_calls_of_plain_backoff() {
    for seed in 0..5 {
        let (ours, theirs) = (
            crowded(seed, Reply::status(503)),
            crowded(seed, Reply::status(503)),
        );
        assert_eq!(
            answered(
                &batch(&ours, RetryLayer::batch(), true),
                (0..1000).map(|_| hi())
            )
            .await,
            1000
        );
        answered(
            &batch(&theirs, RetryLayer::batch().jitter(Jitter::None), false),
            (0..1000).map(|_| hi()),
        )
        .await;
        println!("{} calls against {}", ours.calls(), theirs.calls());
        assert!(2 * ours.calls() <= theirs.calls());
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_job_settles_near_the_providers_limit() {
    for refusal in [Reply::status(503), Reply::status(429)] {
        let provider = crowded(1, refusal);
        let answered = answered(
            &batch(&provider, RetryLayer::batch(), true),
            (0..5000).map(|_| hi()),
        )
        .await;
        assert!(
            answered >= 4995 && provider.calls() < 6250,
            "{answered} with {} calls",
            provider.calls()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_random_failures_do_not_choke_a_job() {
    let mut random = fastrand::Rng::with_seed(1);
    fastrand::seed(1);
    let provider = Mock::from_fn(move |_| match random.f64() < 0.1 {
        true => Reply::status(503).after(ms(50)),
        false => ok().after(latency(&mut random)),
    });
    assert_eq!(
        answered(
            &batch(&provider, RetryLayer::batch(), true),
            (0..1000).map(|_| hi())
        )
        .await,
        1000
    );
}
