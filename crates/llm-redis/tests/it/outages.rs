use std::time::Duration;

use futures_util::FutureExt;
use llm_cache::Selector;
use llm_core::{Kind, Layer};
use llm_http::ResponseExt;
use llm_limit::Limit;
use llm_mock::{Mock, Reply, chat};
use llm_redis::RedisOptions;

use crate::{rig::*, server::RedisServer};

async fn served(instance: &Instance, provider: &Mock) -> String {
    let response = send(
        instance.cache.layer(provider.clone()),
        chat("the confidential question"),
    )
    .await;
    response.headers()["x-llm-served"]
        .to_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_redis_is_waited_for_once_and_used_again_when_it_thaws() {
    let server = RedisServer::start();
    let instance = Instance::with(RedisOptions::new(&server.url()).unwrap()).await;
    let service = instance.cache.layer(
        instance
            .limit(Limit::new().max_in_flight(1))
            .layer(provider()),
    );
    assert_eq!(send(service.clone(), chat("before")).await.status(), 200);

    server.freeze();
    assert_eq!(send(service.clone(), chat("first")).await.status(), 200);
    // The next one is answered in a single poll, so it waited for nothing.
    assert_eq!(
        send(service.clone(), chat("second"))
            .now_or_never()
            .unwrap()
            .status(),
        200
    );

    server.thaw();
    eventually(async || instance.redis.is_up()).await;
    assert_eq!(
        send(service, chat("before")).await.headers()["x-llm-served"],
        "cache"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_limits_hold_locally_and_budgets_refuse_unless_allowed() {
    let mut server = RedisServer::start();
    let mut instance = Instance::on(&server).await;
    server.kill();
    let limited = instance
        .limit(Limit::new().rpm(1).max_wait(secs(0)))
        .layer(provider());
    assert_eq!(
        (failure(limited.clone()).await, failure(limited).await),
        (None, Some(Kind::Throttled))
    );

    let refusal = send(instance.budget(240).layer(provider()), request(false))
        .await
        .error_for_failure()
        .unwrap_err();
    assert_eq!(refusal.status(), 503);
    assert!(
        refusal
            .message()
            .ends_with("cannot be checked: Redis is unavailable"),
        "{refusal}"
    );

    instance.counters = instance.counters.spend_unchecked(true);
    let unchecked = instance.budget(240).layer(provider());
    assert_eq!(
        (failure(unchecked.clone()).await, failure(unchecked).await),
        (None, Some(Kind::OverBudget))
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_lost_its_data_hands_out_no_fresh_budget() {
    let mut server = RedisServer::start();
    let instance = Instance::on(&server).await;
    assert_eq!(failure(instance.budget(240).layer(provider())).await, None);
    instance.redis.flush().await;
    server.kill();
    eventually(async || !instance.redis.is_up()).await;
    server.revive();
    eventually(async || instance.redis.is_up()).await;
    assert_eq!(
        failure(instance.budget(240).layer(provider())).await,
        Some(Kind::OverBudget)
    );
    assert_eq!(Instance::on(&server).await.used().await, 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_that_meet_a_freeze_are_charged_right_once_it_is_over() {
    let server = RedisServer::start();
    let instance = Instance::with(
        RedisOptions::new(&server.url())
            .unwrap()
            .timeout(secs(1))
            .unwrap(),
    )
    .await;
    let service = instance.budget(1000).layer(Mock::new([
        Reply::text("one two").every(Duration::from_millis(1))
    ]));
    let open = send(service.clone(), request(true)).await;
    server.freeze();
    // Redis makes this one's reservation later, when nobody waits for it.
    assert_eq!(failure(service).await, Some(Kind::OverBudget));
    open.into_body().bytes().await.unwrap();
    server.thaw();
    eventually(async || instance.redis.is_up()).await;
    assert_eq!(instance.used().await, 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_instance_that_was_cut_off_serves_nothing_that_was_invalidated_meanwhile() {
    let (server, provider) = (RedisServer::start(), provider());
    let cut_off = Instance::on(&server).await;
    assert_eq!(served(&cut_off, &provider).await, "primary");
    eventually(async || !server.ask(&["KEYS", "*:answer:*"]).is_empty()).await;
    assert!(!server.dump().contains("confidential"));

    server.ask(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    let other = Instance::on(&server).await;
    assert_eq!(served(&other, &provider).await, "cache");
    other
        .cache
        .invalidator()
        .invalidate(Selector::all())
        .await
        .unwrap();
    eventually(async || served(&cut_off, &provider).await == "primary").await;
}
