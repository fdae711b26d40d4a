//! One client cannot take what the others need.

use llm_mock::Reply;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{ACME, CHAT, CLIENTS, Rig, ZENITH, chat, chat_stream, eventually, read_all};

const POLICIES: &str = "policies.slow.chain = ['a/m']\npolicies.quick.chain = ['b/m']\n";
const SMALL_BUFFER: &str = "max_request_bytes = 300_000\nmax_buffered_bytes = 1_200_000\n";

fn head(length: usize) -> String {
    let (name, value) = ACME;
    format!(
        "POST {CHAT} HTTP/1.1\r\nhost: localhost\r\n{name}: {value}\r\ncontent-length: {length}\r\n\r\n"
    )
}

async fn is_refused(rig: &Rig, key: (&str, &str), bytes: usize) -> bool {
    let request = chat("quick", &"x".repeat(bytes));
    rig.data.post(CHAT, &[key], request).await.status == 503
}

#[tokio::test]
async fn queued_requests_and_unfinished_uploads_leave_room_for_others_across_reloads() {
    let settings = format!("{SMALL_BUFFER}{POLICIES}{CLIENTS}clients.acme.max_in_flight = 1");
    let body = chat("slow", &"x".repeat(200_000)).to_string();
    for missing_bytes in [0, 1] {
        let rig = Rig::start(&settings).await;
        rig.providers.a.play([Reply::hang()]);
        let mut held = Vec::new();
        for _ in 0..12 {
            let mut connection = rig.data.raw(head(body.len() + missing_bytes)).await;
            // The gateway may have refused and closed already.
            drop(connection.write_all(body.as_bytes()).await);
            held.push(connection);
            rig.data.get("/healthz", &[]).await;
            rig.reload(&settings).unwrap();
        }
        eventually(async || is_refused(&rig, ACME, 290_000).await).await;
        assert!(!is_refused(&rig, ZENITH, 290_000).await);
        drop(held);
        eventually(async || !is_refused(&rig, ACME, 290_000).await).await;
    }
}

#[tokio::test]
async fn one_clients_answers_leave_room_for_others() {
    let limits = "max_answer_bytes = 300_000\nmax_buffered_answer_bytes = 1_500_000\n";
    let rig = Rig::start(&[limits, POLICIES, CLIENTS].concat()).await;
    let large = "x".repeat(200_000);
    rig.providers
        .a
        .play([Reply::text(&format!("{large} more")).stall_after(1)]);
    rig.providers.b.play([Reply::text(&large)]);
    let mut held = Vec::new();
    for _ in 0..12 {
        held.push(
            rig.data
                .open("POST", CHAT, &[ACME], chat_stream("slow", "Hi"))
                .await,
        );
    }
    assert!(held.iter().any(|response| response.status() == 503));
    assert!(rig.data.ask("quick", &[ZENITH]).await.text.contains(&large));
}

#[tokio::test]
async fn one_clients_requests_leave_connections_for_others() {
    let rig = Rig::start(&format!("max_connections = 6\n{POLICIES}{CLIENTS}")).await;
    rig.providers
        .a
        .play([Reply::text("one two three").stall_after(1)]);
    let mut held = Vec::new();
    for _ in 0..8 {
        held.push(
            rig.data
                .open("POST", CHAT, &[ACME], chat_stream("slow", "Hi"))
                .await,
        );
    }
    let statuses: Vec<_> = held.iter().map(|response| response.status()).collect();
    assert_eq!(statuses, [200, 200, 200, 429, 429, 429, 429, 429]);
    assert_eq!(rig.data.ask("quick", &[ZENITH]).await.status, 200);
    assert_eq!(rig.providers.a.in_flight(), 3);
}

#[tokio::test]
async fn idle_connections_make_way_on_a_full_port() {
    let limits = "max_connections = 2\nclient_timeout = '1h'\n";
    let rig = Rig::start(&[limits, POLICIES, CLIENTS].concat()).await;
    let silent = rig.data.raw("").await;
    let _unfinished = [
        rig.data.raw("POST /v1").await,
        rig.data.raw("POST /v1").await,
    ];
    assert_eq!(rig.data.ask("quick", &[ZENITH]).await.status, 200);
    assert_eq!(read_all(silent).await, "");
}

#[tokio::test]
async fn a_reload_does_not_turn_protections_off() {
    let rig = Rig::start(&format!("admin_key_env = 'ADMIN'\n{POLICIES}{CLIENTS}")).await;
    let error = rig
        .reload(&format!("admin_key_env = 'ADMIN'\n{POLICIES}"))
        .unwrap_err();
    assert!(error.starts_with("clients: is gone"), "{error}");
    let error = rig.reload(&[POLICIES, CLIENTS].concat()).unwrap_err();
    assert!(error.starts_with("admin_key_env: is gone"), "{error}");
    assert_eq!(rig.data.ask("quick", &[]).await.status, 401);
    assert_eq!(rig.admin.get("/status", &[]).await.status, 401);
}

#[tokio::test]
async fn a_client_that_is_removed_during_its_upload_is_refused() {
    let rig = Rig::start(&[POLICIES, CLIENTS].concat()).await;
    let body = chat("quick", "Hi").to_string();
    let head = head(body.len()).replace(
        "host:",
        "expect: 100-continue\r\nconnection: close\r\nhost:",
    );
    let mut connection = rig.data.raw(head).await;
    let mut go_ahead = *b"HTTP/1.1 100 Continue\r\n\r\n";
    connection.read_exact(&mut go_ahead).await.unwrap();

    rig.reload(&format!("{POLICIES}clients.zenith.key_env = 'ZENITH'"))
        .unwrap();
    connection.write_all(body.as_bytes()).await.unwrap();
    assert!(read_all(connection).await.starts_with("HTTP/1.1 401"));
}

#[tokio::test]
async fn the_client_that_a_reload_leaves_does_not_inherit_the_others_data() {
    let rig = Rig::start(&[POLICIES, CLIENTS].concat()).await;
    rig.reload(&format!("{POLICIES}clients.acme.key_env = 'ACME'"))
        .unwrap();
    let request =
        serde_json::json!({ "model": "quick", "input": "Hi", "previous_response_id": "resp_1" });
    assert_eq!(
        rig.data
            .post("/v1/responses", &[ACME], request)
            .await
            .status,
        403
    );
}
