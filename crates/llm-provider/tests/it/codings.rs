//! A response that is compressed against the request's wish is read all the same.

use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use http::Response;
use llm_core::{Kind, SizeLimits};
use llm_fallback::FallbackLayer;
use llm_http::{Body, ResponseExt, Route};
use llm_mock::{Mock, Reply, Server, chat, chat_stream};
use llm_provider::HttpBackend;
use tower::{Layer, ServiceExt};

const ANSWER: &str = r#"{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}"#;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn deflate(text: &str) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn server(status: u16, coding: &str, body: Vec<u8>) -> Server {
    let reply = Reply::raw(status, "application/json", body).header("content-encoding", coding);
    Mock::new([reply]).serve().unwrap()
}

fn backend() -> HttpBackend {
    HttpBackend::new().proxy(None).unwrap()
}

async fn send(server: &Server, request: http::Request<Body>) -> Response<Body> {
    let route = Route::new("p/m").base_url(server.url() + "/v1");
    let service = FallbackLayer::new([route]).unwrap().layer(backend());
    let Ok(response) = service.oneshot(request).await;
    response
}

#[tokio::test]
async fn a_compressed_answer_is_decoded() {
    let (start, end) = ANSWER.split_at(20);
    for (coding, body) in [
        ("gzip", gzip(ANSWER)),
        ("X-Gzip", [gzip(start), gzip(end)].concat()),
        ("deflate", deflate(ANSWER)),
    ] {
        let server = server(200, coding, body);
        let response = send(&server, chat("Hi")).await;
        assert!(!response.headers().contains_key("content-encoding"));
        assert_eq!(response.into_answer().await.unwrap().text(), "Hello");
    }
}

#[tokio::test]
async fn a_compressed_stream_flows_before_it_ends() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let event = b"data: {\"choices\":[{\"delta\":{\"content\":\"Hello\"}}]}\n\n";
    encoder.write_all(event).unwrap();
    encoder.flush().unwrap();
    let reply = Reply::chunks([encoder.get_ref().clone(), Vec::new()]).stall_after(1);
    let server = Mock::new([reply.header("content-encoding", "gzip")])
        .serve()
        .unwrap();
    let mut body = send(&server, chat_stream("Hi")).await.into_body();
    assert_eq!(body.next_text().await.unwrap().unwrap(), "Hello");
}

#[tokio::test]
async fn a_compressed_failure_has_its_kind() {
    let spent = gzip(r#"{"error":{"code":"insufficient_quota"}}"#);
    let mut cut = gzip(ANSWER);
    cut.truncate(cut.len() - 12);
    let too_large = gzip(&ANSWER.replace("Hello", &"a".repeat(1 << 20)));
    for (status, body, kind) in [
        (429, spent, Kind::QuotaExhausted),
        (200, cut, Kind::Interrupted),
        (200, too_large, Kind::InvalidOutput),
    ] {
        let mut limits = SizeLimits::DEFAULT;
        limits.answer_bytes = 100_000;
        let mut request = chat("Hi");
        request.extensions_mut().insert(limits);
        let server = server(status, "gzip", body);
        let response = send(&server, request).await;
        assert_eq!(response.error_for_failure().unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_caller_who_asks_for_a_coding_gets_it() {
    let server = server(200, "gzip", gzip(ANSWER));
    let request = http::Request::get(server.url() + "/file").header("accept-encoding", "gzip");
    let Ok(response) = backend()
        .oneshot(request.body(Body::default()).unwrap())
        .await;
    assert_eq!(response.headers()["content-encoding"], "gzip");
    assert_eq!(response.into_body().bytes().await.unwrap(), gzip(ANSWER));
}
