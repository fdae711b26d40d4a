use std::time::Duration;

use llm_core::{Kind, Usage};
use llm_gateway::{Config, Gateway};
use llm_mock::Reply;
use tokio::net::TcpStream;

use crate::rig::{
    ACME, CHAIN, CHAT, CLIENTS, Client, Got, Providers, Rig, chat, chat_stream, env, eventually,
    skip,
};

const BUDGET: &str =
    "policies.paid = { chain = ['b/m'], budget = { tokens = 100, per = 'month' } }\n";

fn costly() -> Reply {
    Reply::text("Hi").usage(Usage {
        output: 100,
        ..Usage::default()
    })
}

#[tokio::test]
async fn a_reload_keeps_circuits_cache_and_spend() {
    let before = format!(
        "{BUDGET}routes.'a/m'.breaker = {{ failures = 1 }}
        policies.p = {{ chain = ['a/m', 'b/m'], retry = {{ max_retries = 0 }} }}
        policies.kept = {{ chain = ['b/m'], cache = {{ ttl = '1h' }} }}\n"
    );
    let rig = Rig::start(&before).await;
    rig.providers.a.play([Reply::error(Kind::ServerError)]);
    rig.providers.b.play([costly()]);
    for policy in ["p", "kept", "paid"] {
        assert_eq!(rig.data.ask(policy, &[]).await.status, 200);
    }

    rig.reload(&format!("{before}policies.new.chain = ['b/m']"))
        .unwrap();
    assert_eq!(rig.data.ask("new", &[]).await.status, 200);
    assert_eq!(
        rig.data.ask("p", &[]).await.headers["x-llm-trail"],
        "a/m=circuit_open, b/m=ok"
    );
    assert_eq!(rig.data.ask("kept", &[]).await.served(), "cache");
    assert_eq!(rig.data.ask("paid", &[]).await.status, 429);
}

#[tokio::test]
async fn a_request_in_flight_outlives_its_policy_and_its_key() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    rig.providers
        .a
        .play([Reply::text("one two three").every(Duration::from_millis(50))]);
    let stream = rig
        .data
        .open("POST", CHAT, &[ACME], chat_stream("p", "Hi"))
        .await;
    rig.reload("policies.q.chain = ['b/m']\nclients.zenith.key_env = 'ZENITH'")
        .unwrap();
    assert_eq!(rig.data.ask("q", &[ACME]).await.status, 401);
    assert!(Got::read(stream).await.text.ends_with("data: [DONE]\n\n"));
}

#[tokio::test]
async fn a_refused_configuration_changes_nothing_and_is_shown() {
    let rig = Rig::start(CHAIN).await;
    assert!(
        rig.reload("policies.p.chain = ['nobody/m']")
            .unwrap_err()
            .contains("nobody")
    );
    assert_eq!(rig.data.ask("p", &[]).await.status, 200);
    assert!(rig.admin.get("/status", &[]).await.json()["reload_error"].is_string());

    let moved = Config::parse(&rig.providers.toml(CHAIN).replacen(":0", ":1", 1)).unwrap();
    assert_eq!(
        rig.gateway.reload(moved).unwrap_err().to_string(),
        "listen: changes only with a restart"
    );
    rig.reload(CHAIN).unwrap();
    assert!(rig.admin.get("/status", &[]).await.json()["reload_error"].is_null());
}

#[tokio::test]
async fn spend_outlives_a_restart_by_default() {
    let (providers, directory) = (Providers::start(), tempfile::tempdir().unwrap());
    providers.b.play([costly()]);
    let file = directory.path().join("gateway.toml");
    std::fs::write(&file, providers.toml(BUDGET)).unwrap();
    for status in [200, 429] {
        let gateway = Gateway::start(Config::read(&file).unwrap(), env)
            .await
            .unwrap();
        assert_eq!(
            Client(gateway.address())
                .post(CHAT, &[], chat("paid", "Hi"))
                .await
                .status,
            status
        );
        gateway.shutdown().await;
    }
}

#[tokio::test]
async fn shutdown_lets_a_stream_end_and_takes_no_more() {
    let Rig {
        providers,
        gateway,
        data,
        admin,
    } = Rig::start(CHAIN).await;
    providers
        .a
        .play([Reply::text("one two").every(Duration::from_secs(20))]);
    let stream = data.open("POST", CHAT, &[], chat_stream("p", "Hi")).await;
    let shutdown = tokio::spawn(gateway.shutdown());
    eventually(async || TcpStream::connect(data.0).await.is_err()).await;
    // Elsewhere the admin port closes too, since it cannot be handed to a new process.
    if cfg!(target_os = "linux") {
        assert_eq!(admin.get("/healthz", &[]).await.status, 503);
    }

    let reading = tokio::spawn(Got::read(stream));
    eventually(async || {
        skip(5).await;
        shutdown.is_finished()
    })
    .await;
    assert!(reading.await.unwrap().text.ends_with("data: [DONE]\n\n"));
}

#[tokio::test]
async fn a_stream_past_the_drain_timeout_breaks_rather_than_looks_whole() {
    let Rig {
        providers,
        gateway,
        data,
        ..
    } = Rig::start(&format!("drain_timeout = '50ms'\n{CHAIN}")).await;
    providers
        .a
        .play([Reply::text("one two three").stall_after(2)]);
    let stream = data.open("POST", CHAT, &[], chat_stream("p", "Hi")).await;
    gateway.shutdown().await;
    assert!(stream.into_body().bytes().await.is_err());
}
