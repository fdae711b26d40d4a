use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use llm_retry::{Classified, Failure, Jitter, Kind, Layer, RetryLayer, TimeoutLayer};
use tokio::time::Instant;
use tower::{ServiceBuilder, ServiceExt};

use crate::secs;

#[derive(Debug, PartialEq)]
enum Error {
    Busy,
    Malformed,
    Layer(Kind),
}

fn classify(result: &Result<u32, Error>) -> Option<Failure> {
    match result {
        Err(Error::Busy) => Some(Failure::from(Kind::RateLimited).with_wait(secs(3))),
        Err(Error::Layer(kind)) => Some((*kind).into()),
        _ => None,
    }
}

#[tokio::test(start_paused = true)]
async fn a_closure_decides_what_is_retried() {
    let refuse = |failure: Failure| Error::Layer(failure.kind());
    for (word, expected, elapsed) in [
        ("busy", Ok(2), 3),
        ("malformed", Err(Error::Malformed), 0),
        ("hang", Err(Error::Layer(Kind::Timeout)), 3),
    ] {
        let (calls, started) = (Arc::new(AtomicU32::new(0)), Instant::now());
        let service = ServiceBuilder::new()
            .layer(
                RetryLayer::new()
                    .base(secs(0))
                    .classify(classify)
                    .refuse_with(refuse),
            )
            .layer(
                TimeoutLayer::new()
                    .attempt(secs(1))
                    .classify(classify)
                    .refuse_with(refuse),
            )
            .service_fn(move |word: &'static str| {
                let call = calls.fetch_add(1, Relaxed) + 1;
                async move {
                    match (word, call) {
                        ("hang", _) => std::future::pending().await,
                        ("busy", 1) => Err(Error::Busy),
                        ("malformed", 1) => Err(Error::Malformed),
                        _ => Ok(call),
                    }
                }
            });
        assert_eq!(
            (service.oneshot(word).await, started.elapsed()),
            (expected, secs(elapsed))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_times_out_waiting_for_readiness_leaves_the_queue() {
    let backend = ServiceBuilder::new()
        .concurrency_limit(1)
        .service_fn(async |seconds| {
            tokio::time::sleep(secs(seconds)).await;
            Ok::<_, Failure>(())
        });
    let steps = (
        RetryLayer::new().base(secs(5)).jitter(Jitter::None),
        TimeoutLayer::new().attempt(secs(1)),
    );
    let patient = Classified::new(steps, |result: &Result<(), Failure>| result.clone().err())
        .layer(backend.clone());
    let started = Instant::now();
    let (_, retried, third) = tokio::join!(
        biased;
        backend.clone().oneshot(2),
        async { patient.oneshot(0).await.map(|()| started.elapsed()) },
        async { backend.oneshot(0).await.map(|()| started.elapsed()) },
    );
    assert_eq!((retried.unwrap(), third.unwrap()), (secs(6), secs(2)));
}
