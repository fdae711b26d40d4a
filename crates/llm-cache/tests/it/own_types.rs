use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use futures_util::StreamExt;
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

fn failure_of<T>(result: &Result<T, Failure>) -> Option<Failure> {
    result.as_ref().err().cloned()
}

#[tokio::test]
async fn a_response_with_a_stream_variant_is_cached_in_its_other_variants() {
    enum Response {
        Whole(u32),
        Stream(futures_util::stream::BoxStream<'static, u32>),
    }
    let calls = Arc::new(AtomicU32::new(0));
    let backend = tower::service_fn(move |streams: bool| {
        let call = calls.fetch_add(1, Ordering::Relaxed) + 1;
        let stream = Response::Stream(futures_util::stream::iter([call]).boxed());
        std::future::ready(Ok(if streams {
            stream
        } else {
            Response::Whole(call)
        }))
    });
    let save = |response: &Response| match response {
        Response::Whole(call) => Some(*call),
        Response::Stream(_) => None,
    };
    let service =
        CacheLayer::custom_with(secs(60), bool::clone, save, |call| Response::Whole(*call))
            .classify(failure_of)
            .unscoped()
            .layer(backend);
    let mut seen = Vec::new();
    for streams in [false, false, true, true] {
        seen.push(match service.clone().oneshot(streams).await.unwrap() {
            Response::Whole(call) => call,
            Response::Stream(mut stream) => stream.next().await.unwrap(),
        });
    }
    assert_eq!(seen, [1, 1, 2, 3]);
}

/// The answers to two requests with the keys that `key` gives for 0 and 1.
async fn answers_by<K: serde::Serialize + 'static>(
    key: fn(&u32) -> K,
) -> Result<[u32; 2], Failure> {
    let service = CacheLayer::custom(secs(60), key)
        .classify(failure_of)
        .unscoped()
        .layer(tower::service_fn(async |number: u32| Ok(number)));
    Ok([service.clone().oneshot(0).await?, service.oneshot(1).await?])
}

#[tokio::test]
async fn a_key_that_cannot_be_the_same_twice_is_an_error() {
    #[derive(serde::Serialize)]
    struct Nested {
        tags: Option<HashSet<u32>>,
    }
    let failures = [
        answers_by(|_| HashMap::from([(1, 2)])).await,
        answers_by(|_| Nested { tags: None }).await,
        answers_by(|_| fastrand::u64(..)).await,
    ];
    for failure in failures.map(Result::unwrap_err) {
        assert_eq!(failure.kind(), Kind::InvalidRequest);
        assert!(failure.message().contains("the cache's key"), "{failure}");
    }
}

#[tokio::test]
async fn keys_that_json_would_confuse_or_refuse_work() {
    let nan_or_none = answers_by(|number| (*number == 0).then_some(f32::NAN));
    assert_eq!(nan_or_none.await.unwrap(), [0, 1]);
    let same_pairs = answers_by(|_| BTreeMap::from([((1, 2), 3)]));
    assert_eq!(same_pairs.await.unwrap(), [0, 0]);
}
