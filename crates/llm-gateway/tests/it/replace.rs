//! A new process takes the place of a running one.

use llm_mock::Reply;

use crate::{
    process::{Serving, put, run},
    rig::{CHAIN, CHAT, Providers, chat_stream, eventually},
};

#[tokio::test]
async fn a_new_process_starts_on_both_ports_while_the_old_one_drains() {
    let providers = Providers::start();
    providers
        .a
        .play([Reply::text("one two").stall_after(1), Reply::text("Hi")]);
    let (here, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut old = Serving::start(here.path(), &providers.toml(CHAIN)).await;
    let stream = old
        .data
        .open("POST", CHAT, &[], chat_stream("p", "Hi"))
        .await;
    old.signal("TERM").await;
    eventually(async || tokio::net::TcpStream::connect(old.data.0).await.is_err()).await;
    assert_eq!(old.admin.get("/healthz", &[]).await.status, 503);

    let new = Serving::start(
        elsewhere.path(),
        &old.with_addresses(&providers.toml(CHAIN)),
    )
    .await;
    assert_eq!(new.data.ask("p", &[]).await.status, 200);
    for _ in 0..20 {
        assert_eq!(new.admin.get("/healthz", &[]).await.status, 200);
    }
    assert!(old.child.try_wait().unwrap().is_none());
    drop(stream);
    old.logs("stopped").await;
}

#[tokio::test]
async fn only_a_process_that_serves_the_same_file_shares_a_running_gateways_ports() {
    let providers = Providers::start();
    let (here, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut running = Serving::start(here.path(), &providers.toml(CHAIN)).await;
    let toml = running.with_addresses(&providers.toml(CHAIN));

    put(elsewhere.path(), "gateway.toml", &toml);
    let (started, printed) = run(elsewhere.path(), "serve").await;
    assert!(
        !started && printed.contains("cannot listen on"),
        "{printed}"
    );
    assert!(run(elsewhere.path(), "check").await.0);

    for _ in 0..2 {
        let next = Serving::start(here.path(), &toml).await;
        running.signal("TERM").await;
        running.logs("stopped").await;
        assert_eq!(next.data.ask("p", &[]).await.status, 200);
        running = next;
    }
}
