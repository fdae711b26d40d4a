//! Keep-alives to a streaming caller, before and after the first content.

use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use llm_gateway::{Config, GatewayService};
use llm_mock::Reply;
use llm_stack::{Body, Kind};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::rig::{CHAIN, CHAT, Providers, Rig, chat, chat_stream, env, eventually};

const QUICK: &str = "keep_alive = '20ms'\n";
const CHAINS: &str = "policies.p = { chain = ['a/m', 'a/spare'], retry.max_retries = 0 }
    policies.g = { chain = ['gemini/m', 'gemini/spare'], retry.max_retries = 0 }";
const LATE: Duration = Duration::from_millis(300);

/// A request for a stream on each wire, with the keep-alive that its SDKs skip.
fn streams() -> [(&'static str, Value, &'static str); 4] {
    [
        (CHAT, chat_stream("p", "Hi"), ": keep-alive\n\n"),
        (
            "/v1/responses",
            json!({ "model": "p", "input": "Hi", "stream": true }),
            ": keep-alive\n\n",
        ),
        ("/v1/messages", chat_stream("p", "Hi"), "event: ping\n"),
        (
            "/v1beta/models/g:streamGenerateContent?alt=sse",
            json!({ "contents": [{ "parts": [{ "text": "Hi" }] }] }),
            "\n\n",
        ),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_gets_a_keep_alive_every_fifteen_seconds() {
    let providers = Providers::start();
    providers.a.play([Reply::hang()]);
    let toml = providers.toml("policies.p.chain = ['a/m']");
    let gateway = GatewayService::new(Config::parse(&toml).unwrap(), env)
        .await
        .unwrap();
    let request = Request::post(CHAT)
        .body(Body::from(chat_stream("p", "Hi")))
        .unwrap();

    let start = tokio::time::Instant::now();
    let Ok(mut response) = gateway.oneshot(request).await;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    for seconds in [15, 30, 45] {
        let frame = response.body_mut().frame().await.unwrap().unwrap();
        assert_eq!(frame.into_data().unwrap(), ": keep-alive\n\n");
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}

#[tokio::test]
async fn the_stack_still_falls_back_behind_keep_alives() {
    for (path, request, keep_alive) in streams() {
        let rig = Rig::start(&[QUICK, CHAINS].concat()).await;
        rig.providers.a.play([
            Reply::error(Kind::Overloaded).after(LATE),
            Reply::text("Hello"),
        ]);
        let got = rig.data.post(path, &[], request).await;
        assert!(got.text.starts_with(keep_alive), "{got:?}");
        assert!(
            got.text.contains("Hello") && !got.text.contains("verloaded"),
            "{got:?}"
        );
        assert_eq!(got.headers["x-accel-buffering"], "no");
    }
}

#[tokio::test]
async fn a_failure_after_a_keep_alive_is_the_wires_error_event() {
    let rig = Rig::start(&[QUICK, CHAINS].concat()).await;
    let refusal = r#"{"error":{"message":"No such tool.","type":"invalid_request_error"}}"#;
    rig.providers
        .a
        .play([Reply::raw(400, "application/json", refusal).after(LATE)]);
    for (path, request, keep_alive) in streams() {
        let got = rig.data.post(path, &[], request).await;
        assert!(
            got.status == 200 && got.text.starts_with(keep_alive),
            "{got:?}"
        );
        let last = got.text.trim_end().lines().last().unwrap();
        assert!(
            last.contains("error") && last.contains("No such tool."),
            "{got:?}"
        );
    }
}

#[tokio::test]
async fn a_pause_inside_a_stream_gets_keep_alives() {
    let rig = Rig::start(&[QUICK, CHAIN].concat()).await;
    rig.providers
        .a
        .play([Reply::text("one two three").stall_after(1)]);
    let mut response = rig
        .data
        .open("POST", CHAT, &[], chat_stream("p", "Hi"))
        .await;
    let mut text = String::new();
    while !text
        .split_once("one")
        .is_some_and(|(_, rest)| rest.contains("\n\n: keep-alive\n\n"))
    {
        let frame = response.body_mut().frame().await.unwrap().unwrap();
        text.push_str(str::from_utf8(frame.data_ref().unwrap()).unwrap());
    }
    assert_eq!(rig.providers.a.calls(), 1);
}

#[tokio::test]
async fn a_caller_who_wants_a_whole_answer_gets_its_status_however_late() {
    let rig = Rig::start(&format!("{QUICK}policies.p.chain = ['a/m']")).await;
    rig.providers
        .a
        .play([Reply::error(Kind::InvalidRequest).after(LATE)]);
    let got = rig.data.post(CHAT, &[], chat("p", "Hi")).await;
    assert_eq!(got.status, 400);
}

#[tokio::test]
async fn a_caller_who_leaves_during_keep_alives_stops_the_provider() {
    let rig = Rig::start(&[QUICK, CHAIN].concat()).await;
    rig.providers.a.play([Reply::hang()]);
    let response = rig
        .data
        .open("POST", CHAT, &[], chat_stream("p", "Hi"))
        .await;
    eventually(async || rig.providers.a.in_flight() == 1).await;
    drop(response);
    eventually(async || rig.providers.a.in_flight() == 0).await;
}
