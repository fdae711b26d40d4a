//! Sentinel and Cluster, on real servers.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use llm_cache::Selector;
use llm_core::{Kind, Layer};
use llm_limit::Limit;
use llm_mock::{Mock, Reply, chat};
use llm_redis::RedisOptions;
use tokio::time::sleep;

use crate::{
    rig::*,
    server::{Cluster, Sentinels},
};

async fn two_instances(options: RedisOptions) -> [Instance; 2] {
    let options = options.timeout(secs(2)).unwrap();
    let instances = [
        Instance::with(options.clone()).await,
        Instance::with(options).await,
    ];
    eventually(async || instances.iter().all(|it| it.redis.is_up())).await;
    instances
}

/// Calls `fail` under a load from both instances, which must charge exactly what the provider bills. With
/// `--nocapture`, it prints how many requests were refused.
async fn fail_over_under_load(instances: &[Instance; 2], fail: impl FnOnce()) {
    let provider = Mock::new([Reply::text("Hello").after(Duration::from_millis(50))]);
    let answered = [Cell::new(0), Cell::new(0)];
    let refused = Cell::new(0);
    let is_over = Cell::new(false);
    let caller = async |number: usize| {
        let instance = &instances[number % 2];
        let limit = instance.limit(Limit::new().max_in_flight(100));
        let service = instance
            .budget(1_000_000)
            .layer(limit.layer(provider.clone()));
        while !is_over.get() {
            match failure(service.clone()).await {
                None => answered[number % 2].update(|count| count + 1),
                Some(kind) => {
                    assert_eq!(kind, Kind::OverBudget);
                    refused.update(|count| count + 1);
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    };
    let until_both_answer = async || {
        let before = answered.each_ref().map(Cell::get);
        eventually(async || (0..2).all(|at| answered[at].get() >= before[at] + 40)).await;
    };
    let script = async {
        until_both_answer().await;
        assert_eq!(refused.get(), 0);
        fail();
        until_both_answer().await;
        is_over.set(true);
    };
    tokio::join!(join_all((0..8).map(caller)), script);

    println!("{} answered, {} refused", provider.calls(), refused.get());
    instances[1].redis.flush().await;
    assert_eq!(instances[0].spent().await, 20 * provider.calls() as u64);
}

async fn served(instance: &Instance, question: &str) -> String {
    let response = send(instance.cache.layer(provider()), chat(question)).await;
    response.headers()["x-llm-served"].to_str().unwrap().into()
}

async fn share_answers_and_invalidations(instances: &[Instance; 2]) {
    let mut question = String::new();
    eventually(async || {
        question.push('?');
        served(&instances[0], &question).await;
        sleep(Duration::from_millis(100)).await;
        served(&instances[1], &question).await == "cache"
    })
    .await;
    let invalidator = instances[0].cache.invalidator();
    invalidator.invalidate(Selector::all()).await.unwrap();
    eventually(async || served(&instances[1], &question).await == "primary").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn sentinel_fails_over_under_load_and_no_spend_is_lost() {
    let mut servers = Sentinels::start();
    let options = RedisOptions::new(&format!("redis://{}", Sentinels::NAME)).unwrap();
    let instances = two_instances(options.sentinels(servers.urls()).unwrap()).await;
    fail_over_under_load(&instances, || servers.kill_primary()).await;
    share_answers_and_invalidations(&instances).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_fails_over_under_load_and_no_spend_is_lost() {
    let mut servers = Cluster::start();
    let instances = two_instances(RedisOptions::cluster(&servers.urls()[..1]).unwrap()).await;
    fail_over_under_load(&instances, || servers.kill_primary_of("llm:1:budget:*")).await;
    share_answers_and_invalidations(&instances).await;

    instances[0].circuits.force_open("a/m");
    let state = || instances[1].circuits.status("a/m").state;
    eventually(async || state() == llm_breaker::State::ForcedOpen).await;
}
