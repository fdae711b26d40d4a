use std::time::Duration;

use futures_util::future::join_all;
use llm_core::{Kind, Layer, Usage};
use llm_limit::Limit;
use llm_mock::{Mock, Reply};
use llm_redis::RedisOptions;
use tokio::time::{sleep, timeout};

use crate::{rig::*, server::RedisServer};

fn slow(output: u64) -> Mock {
    let usage = Usage {
        input: 23,
        output,
        ..Usage::default()
    };
    Mock::new([Reply::text("one two")
        .usage(usage)
        .after(Duration::from_millis(30))])
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn instances_share_each_kind_of_limit() {
    let at_once = Limit::new().max_wait(secs(0));
    for (limit, expected) in [
        (at_once.rpm(5).burst(secs(60)), 5),
        (at_once.tpm(700), 3),
        (Limit::new().max_in_flight(3), 20),
    ] {
        let (server, provider) = (RedisServer::start(), slow(200));
        let instances = [Instance::on(&server).await, Instance::on(&server).await];
        let requests =
            (0..20).map(|at| failure(instances[at % 2].limit(limit).layer(provider.clone())));
        let answered = join_all(requests)
            .await
            .iter()
            .filter(|failure| failure.is_none())
            .count();
        assert_eq!(answered, expected, "{limit:?}");
        assert!(provider.peak() <= if expected == 20 { 3 } else { expected });
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shared_bucket_refills_and_takes_back_unused_tokens() {
    let (server, provider) = (RedisServer::start(), slow(1));
    let instances = [Instance::on(&server).await, Instance::on(&server).await];
    // One fits at a time, and without the refund the third would wait half a minute.
    let limit = Limit::new()
        .rpm(600)
        .burst(secs(0))
        .tpm(440)
        .max_wait(secs(10));
    let failures =
        join_all((0..6).map(|at| failure(instances[at % 2].limit(limit).layer(provider.clone()))))
            .await;
    assert_eq!((failures, provider.peak()), (vec![None; 6], 1));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn instances_cannot_overspend_one_budget() {
    let (server, provider) = (RedisServer::start(), slow(200));
    let instances = [Instance::on(&server).await, Instance::on(&server).await];
    let failures =
        join_all((0..40).map(|at| failure(instances[at % 2].budget(1000).layer(provider.clone()))))
            .await;
    assert_eq!(
        failures
            .iter()
            .filter(|failure| **failure == Some(Kind::OverBudget))
            .count(),
        36
    );
    assert_eq!((provider.calls(), instances[0].used().await), (4, 4 * 223));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn callers_who_leave_at_any_point_leave_nothing_held() {
    let (server, provider) = (RedisServer::start(), slow(200));
    let instance = Instance::on(&server).await;
    let limited = instance
        .limit(Limit::new().max_in_flight(8))
        .layer(provider.clone());
    let service = instance.budget(1_000_000).layer(limited);
    join_all(
        (0..200).map(|at| timeout(Duration::from_micros(at * at * 5), failure(service.clone()))),
    )
    .await;
    let calls = provider.calls() as u64;
    assert!((23 * calls..=223 * calls).contains(&instance.spent().await));
    assert_eq!(instance.used().await, instance.spent().await);
    assert_eq!(server.ask(&["KEYS", "*:leases"]), "");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lease_lasts_while_its_instance_lives_and_no_longer() {
    let server = RedisServer::start();
    let options = RedisOptions::new(&server.url())
        .unwrap()
        .lease(secs(2))
        .unwrap()
        .timeout(secs(2))
        .unwrap();
    let (doomed, survivor) = (
        Instance::with(options.clone()).await,
        Instance::with(options).await,
    );

    let service = |instance: &Instance, provider: Mock| {
        let limit = instance.limit(Limit::new().max_in_flight(1).max_wait(secs(0)));
        instance.budget(1000).layer(limit.layer(provider))
    };
    let stalling = Mock::new([Reply::text("one two").stall_after(1)]);
    let open = send(service(&doomed, stalling), request(true)).await;
    sleep(secs(3)).await;
    assert_eq!(
        failure(service(&survivor, provider())).await,
        Some(Kind::Throttled)
    );

    // Like a crash: its background work stops before it can settle anything.
    drop((open, doomed));
    eventually(async || failure(service(&survivor, provider())).await.is_none()).await;
    assert_eq!(survivor.used().await, 223 + 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_key_but_a_budget_expires() {
    let server = RedisServer::start();
    let instance = Instance::on(&server).await;
    let limited = instance
        .limit(Limit::new().rpm(60).tpm(1000))
        .layer(provider());
    let _open = send(
        instance.cache.layer(instance.budget(1000).layer(limited)),
        request(true),
    )
    .await;
    let keys = server.ask(&["KEYS", "*"]);
    assert!(keys.lines().count() >= 5, "{keys}");
    assert!(
        keys.lines()
            .filter(|key| !key.starts_with("llm:1:budget:"))
            .all(|key| key.starts_with("llm:1:") && server.ask(&["PTTL", key]) != "-1"),
        "{keys}"
    );
}
