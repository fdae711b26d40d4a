use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use llm_cache::Failure;
use tower::ServiceExt;

use super::*;

#[derive(Clone)]
struct Question {
    tenant: &'static str,
    text: &'static str,
}

#[tokio::test(start_paused = true)]
async fn own_types_get_hits_single_flight_stale_answers_and_invalidation() {
    let calls = Arc::new(AtomicU32::new(0));
    let backend = tower::service_fn(move |_: Question| {
        let call = calls.fetch_add(1, Ordering::Relaxed) + 1;
        async move {
            sleep(secs(1)).await;
            if call < 4 {
                Ok(call)
            } else {
                Err(Failure::from(Kind::Overloaded))
            }
        }
    });
    let layer = CacheLayer::custom(secs(60), |question: &Question| question.text)
        .store_if(|call: &u32| *call != 2)
        .stale_if_error(secs(60));
    let invalidator = layer.invalidator();
    let service = layer
        .classify(|result: &Result<u32, Failure>| result.clone().err())
        .scope(|question| Scope::new().tenant(question.tenant))
        .layer(backend);
    let ask = async |tenant| {
        service
            .clone()
            .oneshot(Question { tenant, text: "Hi" })
            .await
            .ok()
    };

    assert_eq!(tokio::join!(ask("acme"), ask("acme")), (Some(1), Some(1)));
    assert_eq!(
        [
            ask("zenith").await,
            ask("zenith").await,
            ask("zenith").await
        ],
        [Some(2), Some(3), Some(3)]
    );
    sleep(secs(60)).await;
    invalidator
        .invalidate(Selector::all().tenant("zenith"))
        .await
        .unwrap();
    assert_eq!([ask("acme").await, ask("zenith").await], [Some(1), None]);
}
