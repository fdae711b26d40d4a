//! Streams on a user's own types get what HTTP streams get.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream, stream::BoxStream};
use llm_stack::*;
use tokio::time::{Instant, sleep};
use tower::{ServiceExt, service_fn};

type Words = BoxStream<'static, Result<&'static str, Failure>>;

const SECOND: Duration = Duration::from_secs(1);

fn classify(result: &Result<Words, Failure>) -> Option<Failure> {
    result.as_ref().err().cloned()
}

fn usage(word: &&str) -> Option<Usage> {
    (*word == "end").then(|| Usage {
        output: 500,
        ..Usage::default()
    })
}

/// A word a second. `cut` is an error, and `stall` never comes.
fn words(script: &'static str) -> Words {
    let next = async |word| {
        sleep(SECOND).await;
        match word {
            "cut" => Err(Kind::Interrupted.into()),
            "stall" => std::future::pending().await,
            word => Ok(word),
        }
    };
    stream::iter(script.split_whitespace()).then(next).boxed()
}

/// `stack` around a backend that plays `scripts` in turn, and the last from then on.
fn serve(
    stack: StackBuilder<Custom<(), Words, Failure>>,
    scripts: &'static [&'static str],
) -> Typed<(), Words, Failure> {
    let calls = Arc::new(AtomicUsize::new(0));
    let backend = service_fn(move |()| {
        let at = calls.fetch_add(1, Relaxed).min(scripts.len() - 1);
        std::future::ready(Ok(words(scripts[at])))
    });
    let layer = stack.build().unwrap().classify(classify).unscoped();
    layer.stream(|words| Some(words), usage).layer(backend)
}

async fn read(service: &Typed<(), Words, Failure>) -> Vec<Result<&'static str, Kind>> {
    match service.clone().oneshot(()).await {
        Ok(words) => {
            words
                .map(|word| word.map_err(|failure| failure.kind()))
                .collect()
                .await
        }
        Err(failure) => vec![Err(failure.kind())],
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_before_the_first_item_is_unseen_and_one_after_it_is_not() {
    let service = serve(Stack::custom(), &["cut", "one cut three", "never"]);
    assert_eq!(read(&service).await, [Ok("one"), Err(Kind::Interrupted)]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_stream_falls_back_and_stands_if_no_route_does_better() {
    let chain = || Stack::custom().route("a").route("b");
    assert_eq!(read(&serve(chain(), &["", "one"])).await, [Ok("one")]);
    assert_eq!(read(&serve(chain(), &[""])).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_a_timeout_but_a_slow_reader_is_not() {
    let stack = Stack::custom().timeout(TimeoutLayer::new().idle(5 * SECOND));
    let mut words = serve(stack, &["one two stall"]).oneshot(()).await.unwrap();
    assert_eq!(words.next().await.unwrap().unwrap(), "one");
    sleep(60 * SECOND).await;
    assert_eq!(words.next().await.unwrap().unwrap(), "two");
    let waiting = Instant::now();
    assert_eq!(
        words.next().await.unwrap().unwrap_err().kind(),
        Kind::Timeout
    );
    assert_eq!(waiting.elapsed(), 5 * SECOND);
    assert!(words.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn broken_streams_open_the_circuit() {
    let breaker = BreakerLayer::new();
    let service = serve(Stack::custom().breaker(breaker.clone()), &["one cut"]);
    for _ in 0..5 {
        read(&service).await;
    }
    assert_eq!(breaker.circuits().health("backend"), Health::Unhealthy);
}

#[tokio::test(start_paused = true)]
async fn a_stream_holds_its_permit_until_it_ends_or_is_dropped() {
    let one_at_a_time = Limit::new().max_in_flight(1).max_wait(Duration::ZERO);
    let limit = LimitLayer::custom(|_| Estimate::default(), |_| None).limit(one_at_a_time);
    let service = serve(Stack::custom().limit(limit.unwrap()), &["one two"]);
    let open = service.clone().oneshot(()).await.unwrap();
    assert_eq!(read(&service).await, [Err(Kind::Throttled)]);
    drop(open);
    for _ in 0..2 {
        assert_eq!(read(&service).await, [Ok("one"), Ok("two")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_charged_the_usage_of_the_last_item() {
    let quota = QuotaLayer::custom(|_| Estimate::default(), |_| None);
    let quota = quota.budget(Budget::tokens(100_000, Per::Month)).unwrap();
    read(&serve(Stack::custom().quota(quota.clone()), &["one end"])).await;
    assert_eq!(quota.balances().await.unwrap()[0].used, 500.0);
}

/// A lifetime in the response's type once kept this future from being `Send`.
#[tokio::test(start_paused = true)]
async fn a_layered_stream_can_be_read_in_a_spawned_task() {
    let task = tokio::spawn(async {
        let retry = RetryLayer::new()
            .classify(|result: &Result<Words, Failure>| result.as_ref().err().cloned());
        let service = retry.layer(service_fn(async |_: String| Ok(words("one two"))));
        service.oneshot("Hi".into()).await.unwrap().count().await
    });
    assert_eq!(task.await.unwrap(), 2);
}
