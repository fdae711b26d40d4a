//! One contract, held against every layer.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{Router, routing::post};
use futures_util::future::BoxFuture;
use llm_core::Step;
use llm_http::{Http, Layered};
use llm_mock::{Mock, Reply, ask, chat, chat_stream};
use llm_provider::TranslateLayer;
use llm_retry::DeadlineLayer;
use llm_stack::*;
use tower::{Service, ServiceExt};

use crate::secs;

/// Makes a request's extensions countable, to see that nothing still holds them.
#[derive(Clone, Default)]
struct Witness(Arc<()>);

/// A backend that is ready only on the second poll of each clone, and objects to a call before that.
struct Strict {
    provider: Mock,
    polls: u32,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        strict(&self.provider)
    }
}

fn strict(provider: &Mock) -> Strict {
    Strict {
        provider: provider.clone(),
        polls: 0,
    }
}

impl Service<http::Request<Body>> for Strict {
    type Response = http::Response<Body>;
    type Error = std::io::Error;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.polls += 1;
        cx.waker().wake_by_ref();
        if self.polls < 2 {
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        }
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        assert!(
            std::mem::take(&mut self.polls) >= 2,
            "called before this clone was ready"
        );
        request.extensions_mut().remove::<Witness>();
        Box::pin(self.provider.call(request))
    }
}

async fn respects_readiness(layer: impl Step<Http>) {
    let provider = Mock::new([Reply::status(503), Reply::text("Hello")]);
    let mut service = Layered::new(strict(&provider), layer);
    let readiness =
        poll_fn(|cx| Poll::Ready(Service::<http::Request<Body>>::poll_ready(&mut service, cx)))
            .await;
    assert!(
        readiness.is_ready(),
        "waits belong in the future, under the deadline"
    );
    ask(&service, chat("First")).await;
    assert_eq!(ask(&service, chat("Second")).await.outcome(), Ok("Hello"));
}

/// What a burst of the same question, and then an outage, come to when each request gets its service from `service`.
async fn history<L: Step<Http>>(layer: impl Fn() -> L) -> Vec<(u16, String)> {
    fastrand::seed(1);
    let (provider, mut history) = (Mock::new([Reply::text("Hello").after(secs(1))]), Vec::new());
    for prompts in [
        ["Same"; 3].to_vec(),
        ["a", "b", "c", "d", "e", "f", "g"].to_vec(),
    ] {
        let calls = prompts
            .iter()
            .map(|prompt| ask(&Layered::new(provider.clone(), layer()), chat(prompt)));
        for seen in futures_util::future::join_all(calls).await {
            history.push((
                seen.status,
                format!("{} {:?}", seen.header("x-llm-trail"), seen.elapsed),
            ));
        }
        provider.play([Reply::status(503)]);
    }
    history
}

async fn clones_share_state<L: Step<Http>>(make: impl Fn() -> L, is_stateful: bool) {
    let layer = make();
    let (of_clones, of_strangers) = (history(|| layer.clone()).await, history(&make).await);
    assert_eq!(of_clones != of_strangers, is_stateful, "{of_clones:?}");
}

async fn a_drop_at_any_await_frees_everything<L: Step<Http>>(make: impl Fn() -> L) {
    let answer = Reply::text("a b c").after(secs(1)).every(secs(1));
    for request in [chat, chat_stream] {
        for polls in 1.. {
            let (provider, witness) = (
                Mock::new([Reply::status(503).after(secs(1)), answer.clone()]),
                Witness::default(),
            );
            let service = Layered::new(strict(&provider), make());
            let mut first = request("Hi");
            first.extensions_mut().insert(witness.clone());
            let has_ended = drop_after(polls, ask(&service, first)).await;
            assert_eq!(
                (provider.in_flight(), Arc::strong_count(&witness.0)),
                (0, 1),
                "after {polls} polls"
            );

            provider.play([Reply::text("a b c")]);
            let next = ask(&service, request("Hi")).await;
            assert_eq!(
                (next.outcome(), next.elapsed),
                (Ok("a b c"), secs(0)),
                "after {polls} polls"
            );
            if has_ended {
                break;
            }
        }
    }
}

/// Polls `future` at most `polls` times. Returns whether it ended.
async fn drop_after(mut polls: u32, future: impl Future) -> bool {
    let mut future = pin!(future);
    poll_fn(|cx| match (future.as_mut().poll(cx), polls) {
        (Poll::Ready(_), _) => Poll::Ready(true),
        (Poll::Pending, 1) => Poll::Ready(false),
        (Poll::Pending, _) => {
            polls -= 1;
            Poll::Pending
        }
    })
    .await
}

fn is_send_and_sync<T: Send + Sync + Clone + std::fmt::Debug + 'static>(_: &T) {}

fn router() -> Router {
    let provider = Mock::new([Reply::text("Hello")]);
    let answer =
        |request: axum::extract::Request| async move { provider.oneshot(request).await.unwrap() };
    Router::new().route("/v1/chat/completions", post(answer))
}

macro_rules! contract {
    ($($name:ident, stateful: $stateful:literal, $layer:expr;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test(start_paused = true)]
            async fn keeps_the_contract() {
                is_send_and_sync(&$layer);
                is_send_and_sync(&$layer.layer(Mock::new([])));
                respects_readiness($layer).await;
                clones_share_state(|| $layer, $stateful).await;
                a_drop_at_any_await_frees_everything(|| $layer).await;
            }

            #[tokio::test]
            async fn works_in_an_axum_router() {
                for request in [chat("Hi"), chat_stream("Hi")] {
                    let response: Result<_, Infallible> = router().layer($layer).oneshot(request).await;
                    let (parts, body) = response.unwrap().into_parts();
                    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
                    assert_eq!(parts.headers["x-llm-served"], "primary");
                    assert!(String::from_utf8_lossy(&body).contains("Hello"));
                }
            }
        }
    )*};
}

fn one_at_a_time() -> Limit {
    Limit::new().max_in_flight(1)
}

contract! {
    observe, stateful: false, ObserveLayer::new("test");
    degrade, stateful: false, DegradeLayer::text("Soon.");
    cache, stateful: true, CacheLayer::new(secs(60));
    deadline, stateful: false, DeadlineLayer::new(secs(60));
    quota, stateful: true, QuotaLayer::new().each_tenant(Quota::new().limit(one_at_a_time())).unwrap();
    fallback, stateful: false, FallbackLayer::new(["a/m", "b/m"]).unwrap();
    validate, stateful: false, ValidateLayer::new().min_chars(2).buffer(true);
    shrink, stateful: false, ShrinkLayer::drop_oldest_turns();
    retry, stateful: false, RetryLayer::new().jitter(Jitter::None);
    breaker, stateful: true, BreakerLayer::new();
    limit, stateful: true, LimitLayer::new().limit(one_at_a_time()).unwrap();
    timeout, stateful: false, TimeoutLayer::new().attempt(secs(30));
    translate, stateful: false, TranslateLayer::new();
    prompt_cache, stateful: false, PromptCacheLayer::new();
    stack, stateful: true, Stack::builder()
        .route("a/m")
        .route("b/m")
        .cache(CacheLayer::new(secs(60)))
        .limit(LimitLayer::new().limit(one_at_a_time()).unwrap())
        .degrade(DegradeLayer::text("Soon."))
        .build()
        .unwrap();
}
