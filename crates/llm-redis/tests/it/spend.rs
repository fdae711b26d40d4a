//! Spend is neither lost nor doubled, whatever happens to the server.

use std::time::Duration;

use futures_util::future::join_all;
use llm_breaker::State;
use llm_core::{Kind, Layer};
use llm_limit::{Budget, Owner, Per, QuotaLayer};
use llm_mock::{Mock, Reply, chat};
use llm_redis::RedisOptions;

use crate::{rig::*, server::RedisServer};

async fn spend_20(instance: &Instance) {
    assert_eq!(failure(instance.budget(1000).layer(provider())).await, None);
    instance.redis.flush().await;
}

async fn restart_empty(server: &mut RedisServer, instances: &[&Instance]) {
    server.kill();
    eventually(async || instances.iter().all(|it| !it.redis.is_up())).await;
    server.revive();
    eventually(async || instances.iter().all(|it| it.redis.is_up())).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_empty_restart_keeps_calls_in_flight_and_the_most_that_anyone_saw() {
    let mut server = RedisServer::start();
    let (behind, ahead) = (Instance::on(&server).await, Instance::on(&server).await);
    let open = send(behind.budget(1000).layer(provider()), request(true)).await;
    for _ in 0..3 {
        spend_20(&ahead).await;
    }
    restart_empty(&mut server, &[&behind, &ahead]).await;
    eventually(async || behind.used().await == 60 + 223).await;
    open.into_body().bytes().await.unwrap();
    assert_eq!(behind.used().await, 60 + 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_empty_restart_keeps_the_spend_of_an_instance_that_has_exited() {
    let mut server = RedisServer::start();
    let exited = Instance::on(&server).await;
    spend_20(&exited).await;
    drop(exited);
    eventually(async || server.ask(&["CLIENT", "LIST"]).lines().count() == 1).await;

    server.ask(&["CONFIG", "RESETSTAT"]);
    let successor = Instance::on(&server).await;
    // Only the budget's script runs this command.
    eventually(async || {
        server
            .ask(&["INFO", "commandstats"])
            .contains("cmdstat_persist")
    })
    .await;
    restart_empty(&mut server, &[&successor]).await;
    assert_eq!(successor.used().await, 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_that_outlasts_its_lease_in_an_outage_is_charged_once() {
    let server = RedisServer::start();
    let options = RedisOptions::new(&server.url()).unwrap();
    let instance = Instance::with(options.lease(secs(1)).unwrap()).await;
    eventually(async || instance.redis.is_up()).await;
    let open = send(instance.budget(1000).layer(provider()), request(true)).await;
    server.freeze();
    tokio::time::sleep(secs(2)).await;
    open.into_body().bytes().await.unwrap();
    server.thaw();
    eventually(async || instance.redis.is_up()).await;
    assert_eq!(instance.used().await, 20);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_correction_outranks_what_other_instances_remember() {
    let mut server = RedisServer::start();
    let (spender, operator) = (Instance::on(&server).await, Instance::on(&server).await);
    spend_20(&spender).await;
    let budget = Budget::tokens(1000, Per::Day);
    let counters = &operator.counters;
    counters
        .set_spent(Owner::Policy("p"), budget, 5.0)
        .await
        .unwrap();
    restart_empty(&mut server, &[&spender, &operator]).await;
    assert_eq!(operator.used().await, 5);
    spend_20(&spender).await;
    assert_eq!(operator.used().await, 25);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_spend_file_is_carried_over_once() {
    let server = RedisServer::start();
    let file = tempfile::NamedTempFile::new().unwrap();
    let before_redis = QuotaLayer::new().sharing(&calendar().spend_file(&file).unwrap(), "p");
    let before_redis = before_redis.budget(Budget::tokens(1000, Per::Day)).unwrap();
    assert_eq!(failure(before_redis.layer(provider())).await, None);

    let without_file = Instance::on(&server).await;
    spend_20(&without_file).await;
    for _restart in 0..2 {
        let instance = Instance::on(&server).await;
        let _counters = instance.counters.clone().spend_file(&file).unwrap();
        instance.redis.flush().await;
        assert_eq!(without_file.used().await, 40);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn unchecked_spend_is_added_afterwards() {
    let mut server = RedisServer::start();
    let mut instance = Instance::on(&server).await;
    instance.counters = instance.counters.spend_unchecked(true);
    spend_20(&instance).await;
    server.kill();
    spend_20(&instance).await;
    server.revive();
    eventually(async || instance.redis.is_up()).await;
    assert_eq!(instance.used().await, 40);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn budgets_have_no_expiry_and_those_of_past_periods_are_deleted() {
    let server = RedisServer::start();
    server.ask(&["HSET", "llm:1:budget:0:1000", "spent", "1"]);
    let instance = Instance::on(&server).await;
    let _open = send(instance.budget(1000).layer(provider()), request(true)).await;
    eventually(async || server.ask(&["EXISTS", "llm:1:budget:0:1000"]) == "0").await;
    let keys = server.ask(&["KEYS", "*:budget:*"]);
    let expiries: Vec<_> = keys.lines().map(|key| server.ask(&["TTL", key])).collect();
    assert_eq!(expiries, ["-1", "-1"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_burst_of_large_hits_does_not_cost_budgets_their_connection() {
    let limit = ["--client-output-buffer-limit", "pubsub 2mb 0 0"];
    let server = RedisServer::with(&[&["--port", "PORT"][..], &limit].concat());
    let (writer, reader) = (Instance::on(&server).await, Instance::on(&server).await);
    let large = Mock::new([Reply::text(&"x".repeat(200_000))]);
    let ask = |instance: &Instance, number: usize| {
        send(
            instance.cache.layer(large.clone()),
            chat(&number.to_string()),
        )
    };
    for number in 0..30 {
        ask(&writer, number).await;
        let stored = || server.ask(&["KEYS", "*:answer:*"]).lines().count();
        eventually(async || stored() > number).await;
    }
    let subscribers = || {
        let clients = server.ask(&["CLIENT", "LIST", "TYPE", "pubsub"]);
        let ids = clients.lines().filter_map(|line| line.split(' ').next());
        ids.map(String::from).collect::<Vec<_>>()
    };
    let before = subscribers();
    tokio::join!(
        join_all((0..30).map(|number| ask(&reader, number))),
        spend_20(&reader)
    );
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(subscribers(), before);
}

/// The first release's gateway wrote `format-1.redis`, for one answer of 1,000 and 4,000 tokens to `acme` through
/// `support` on 1 February 2104, with the route `a/down` forced open.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_the_first_release_stored_still_binds() {
    let server = RedisServer::start();
    server.load(include_str!("format-1.redis"));
    let instance = Instance::on(&server).await;
    let layer = QuotaLayer::new().sharing(&instance.counters, "support");
    let layer = layer.budget(Budget::tokens(5000, Per::Day)).unwrap();
    assert_eq!(
        failure(layer.layer(provider())).await,
        Some(Kind::OverBudget)
    );

    // Its keys lose their expiry even if nobody uses them, so that they cannot be evicted.
    let expires = |key: &str| server.ask(&["TTL", key]) != "-1";
    eventually(async || !server.ask(&["KEYS", "*:budget:*"]).lines().any(expires)).await;
    let monthly = Budget::usd(1.0, Per::Month);
    let balance = instance.counters.balance(Owner::Tenant("acme"), monthly);
    assert_eq!(balance.await.unwrap().spent, 0.034);
    eventually(async || instance.circuits.status("a/down").state == State::ForcedOpen).await;
}
