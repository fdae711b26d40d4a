//! Which stacks share cached answers.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use llm_core::{Contract, Failure, Kind};
use llm_http::{Body, Http, Request};
use llm_mock::{Mock, Reply, ask, chat};
use llm_stack::{CacheLayer, Namespace, Selector, Shared, Stack, StackBuilder};
use tower::Layer;

fn cache() -> CacheLayer {
    CacheLayer::new(Duration::from_secs(600))
}

/// What a new stack on `shared` answers, in front of a provider that says `text`.
async fn answer(builder: StackBuilder, shared: &Shared, text: &str) -> String {
    let stack = builder.route("a/m").sharing(shared).build().unwrap();
    let service = stack.layer(Mock::new([Reply::text(text)]));
    ask(&service, chat("Hi")).await.text.unwrap()
}

#[tokio::test]
async fn only_a_name_makes_two_stacks_share_answers() {
    let shared = Shared::new();
    let unnamed = || Stack::builder().cache(cache());
    assert_eq!(answer(unnamed(), &shared, "1").await, "1");
    assert_eq!(answer(unnamed(), &shared, "2").await, "2");
    assert_eq!(answer(unnamed().name("p"), &shared, "3").await, "3");
    assert_eq!(answer(unnamed().name("p"), &shared, "4").await, "3");
}

#[tokio::test]
async fn a_cache_keeps_its_own_namespace() {
    let shared = Shared::new();
    let version = |version| {
        let namespace = Namespace::new("docs", version);
        Stack::builder()
            .name("p")
            .cache(cache().namespace(namespace))
    };
    assert_eq!(answer(version("v1"), &shared, "1").await, "1");
    assert_eq!(answer(version("v2"), &shared, "2").await, "2");
    assert_eq!(answer(version("v1"), &shared, "3").await, "1");
    shared
        .invalidator()
        .invalidate(Selector::all().policy("docs"))
        .await
        .unwrap();
    assert_eq!(answer(version("v1"), &shared, "4").await, "4");
}

#[tokio::test]
async fn a_cache_keeps_its_own_contract() {
    struct Never;
    impl Contract<Http> for Never {
        fn check(
            &self,
            _: &Request,
            _: &http::Response<Body>,
        ) -> BoxFuture<'static, Result<(), Failure>> {
            async { Err(Kind::InvalidOutput.into()) }.boxed()
        }
    }
    let shared = Shared::new();
    let named = |cache| Stack::builder().name("p").cache(cache);
    assert_eq!(answer(named(cache()), &shared, "1").await, "1");
    assert_eq!(
        answer(named(cache().contract(Arc::new(Never))), &shared, "2").await,
        "2"
    );
}
