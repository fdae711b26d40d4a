use llm_mock::Reply;
use tokio::io::AsyncWriteExt;

use crate::rig::{
    ACME, CHAIN, CHAT, CLIENTS, Rig, ZENITH, chat, chat_stream, eventually, read_all, skip,
};

fn head(framing: &str) -> String {
    format!("POST {CHAT} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{framing}\r\n\r\n")
}

#[tokio::test]
async fn an_oversized_request_is_refused_whether_or_not_it_says_its_size() {
    let rig = Rig::start(&format!("max_request_bytes = 1000\n{CHAIN}")).await;
    assert_eq!(
        rig.data
            .post(CHAT, &[], chat("p", &"x".repeat(8 << 20)))
            .await
            .status,
        413
    );
    let chunks = format!("258\r\n{}\r\n", "x".repeat(600)).repeat(2);
    let chunked = rig
        .data
        .raw(head("transfer-encoding: chunked") + &chunks + "0\r\n\r\n")
        .await;
    assert!(read_all(chunked).await.starts_with("HTTP/1.1 413"));
    assert_eq!(rig.data.ask("p", &[]).await.status, 200);
}

#[tokio::test]
async fn a_sender_who_stalls_or_trickles_is_cut_off() {
    let rig = Rig::start(&format!("client_timeout = '200ms'\n{CHAIN}")).await;
    assert_eq!(read_all(rig.data.raw("POST /v1/chat").await).await, "");
    assert!(
        read_all(rig.data.raw(head("content-length: 100") + "{").await)
            .await
            .starts_with("HTTP/1.1 408")
    );

    // The writes never pause for `client_timeout`, and never finish the body.
    let mut trickle = rig.data.raw(head("content-length: 100000")).await;
    eventually(async || trickle.write_all(b" ").await.is_err()).await;
}

#[tokio::test]
async fn large_bodies_share_a_bounded_room_while_small_ones_go_on() {
    let rig = Rig::start(&format!(
        "max_request_bytes = 300_000\nmax_buffered_bytes = 300_000\n{CHAIN}"
    ))
    .await;
    let large = chat("p", &"x".repeat(250_000));
    rig.providers.a.play([Reply::hang(), Reply::text("Hi")]);
    let (client, body) = (rig.data, large.clone());
    let holder = tokio::spawn(async move { client.post(CHAT, &[], body).await });
    eventually(async || rig.providers.a.calls() == 1).await;

    let refused = rig.data.post(CHAT, &[], large.clone()).await;
    assert_eq!(
        (refused.status, refused.headers["retry-after"].as_bytes()),
        (503, &b"1"[..])
    );
    assert_eq!(rig.data.ask("p", &[]).await.status, 200);
    holder.abort();
    eventually(async || rig.data.post(CHAT, &[], large.clone()).await.status == 200).await;
}

#[tokio::test]
async fn large_answers_share_a_bounded_room_while_small_ones_and_long_streams_go_on() {
    let rig = Rig::start(
        "max_answer_bytes = 300_000\nmax_buffered_answer_bytes = 300_000\npolicies.p.chain = ['a/m']",
    )
    .await;
    let large = "x".repeat(250_000);
    rig.providers
        .a
        .play([Reply::text(&format!("{large} more")).stall_after(1)]);
    let holder = rig
        .data
        .open("POST", CHAT, &[], chat_stream("p", "Hi"))
        .await;

    rig.providers.a.play([Reply::text(&large)]);
    for request in [chat("p", "Hi"), chat_stream("p", "Hi")] {
        let refused = rig.data.post(CHAT, &[], request).await;
        assert!(
            refused.text.contains("too many large answers"),
            "{refused:?}"
        );
        assert_eq!(
            (refused.status, refused.headers["retry-after"].as_bytes()),
            (503, &b"1"[..])
        );
    }
    // Far more bytes than there is room for pass through, but few are held.
    rig.providers.a.play([Reply::text(&"word ".repeat(1000))]);
    let long = rig.data.post(CHAT, &[], chat_stream("p", "Hi")).await;
    assert!(long.text.len() > 150_000 && long.text.ends_with("[DONE]\n\n"));

    drop(holder);
    rig.providers.a.play([Reply::text(&large)]);
    eventually(async || rig.data.ask("p", &[]).await.text.contains(&large)).await;
}

#[tokio::test]
async fn a_streams_request_counts_for_as_long_as_it_is_held() {
    let cached = "policies.cached = { chain = ['a/m'], cache = { ttl = '1h' } }";
    let rig = Rig::start(&format!(
        "max_request_bytes = 300_000\nmax_buffered_bytes = 300_000\n{CHAIN}{cached}"
    ))
    .await;
    rig.providers
        .a
        .play([Reply::text("one two three").stall_after(2)]);
    let open = async |policy| {
        rig.data
            .open("POST", CHAT, &[], chat_stream(policy, &"x".repeat(250_000)))
            .await
    };
    let (plain, kept_by_the_cache) = (open("p").await, open("cached").await);
    assert_eq!(
        [
            plain.status(),
            kept_by_the_cache.status(),
            open("p").await.status()
        ],
        [200, 200, 503]
    );
    drop(kept_by_the_cache);
    eventually(async || open("p").await.status() == 200).await;
}

#[tokio::test]
async fn a_reader_who_stalls_loses_the_stream() {
    let rig = Rig::start(CHAIN).await;
    let chunk = format!(
        "data: {{\"choices\":[{{\"delta\":{{\"content\":\"{}\"}}}}]}}\n\n",
        "x".repeat(1 << 18)
    );
    rig.providers
        .a
        .play([Reply::chunks(vec![bytes::Bytes::from(chunk); 400]).stall_after(399)]);
    let body = chat_stream("p", "Hi").to_string();
    let _unread = rig
        .data
        .raw(head(&format!("content-length: {}", body.len())) + &body)
        .await;
    eventually(async || rig.providers.a.in_flight() == 1).await;
    eventually(async || {
        skip(1).await;
        rig.providers.a.in_flight() == 0
    })
    .await;
    assert_eq!(
        rig.admin.get("/status", &[]).await.json()["trails"][0]["outcome"],
        "cancelled"
    );
}

#[tokio::test]
async fn a_connection_past_the_cap_waits_while_none_is_idle() {
    let rig = Rig::start(&format!("max_connections = 1\n{CHAIN}")).await;
    rig.providers.a.play([
        Reply::text("one two three").stall_after(2),
        Reply::text("Hi"),
    ]);
    let busy = rig
        .data
        .open("POST", CHAT, &[], chat_stream("p", "Hi"))
        .await;
    let client = rig.data;
    let waiting = tokio::spawn(async move { client.ask("p", &[]).await });
    for _ in 0..5 {
        rig.admin.get("/healthz", &[]).await;
        skip(1).await;
    }
    assert_eq!(
        (rig.providers.a.calls(), rig.providers.a.in_flight()),
        (1, 1)
    );
    drop(busy);
    assert_eq!(waiting.await.unwrap().status, 200);
}

#[tokio::test]
async fn a_client_with_no_quota_of_its_own_has_the_policys_default() {
    let more = "policies.p = { chain = ['a/m'], each_tenant.budget = { tokens = 0, per = 'week' } }
        clients.acme.rpm = 100";
    let rig = Rig::start(&[CLIENTS, more].concat()).await;
    assert_eq!(rig.data.ask("p", &[ACME]).await.status, 200);
    assert_eq!(rig.data.ask("p", &[ZENITH]).await.status, 429);
}
