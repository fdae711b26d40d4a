use std::time::Duration;

use llm_mock::{Reply, Server};
use llm_stack::{Api, Client, Failure, Kind, Report, ReqwestBackend, Route, SendThrough, Stack};
use reqwest::{ClientBuilder, RequestBuilder};
use serde_json::{Value, json};

use crate::{clients, cut_streams, quick_retry, serve};

fn backend(builder: ClientBuilder) -> ReqwestBackend {
    ReqwestBackend::new(builder.no_proxy()).unwrap()
}

fn all_clients() -> impl Iterator<Item = Client> {
    clients().into_iter().chain([Client::with_backend(
        quick_retry(),
        backend(ClientBuilder::new()),
    )])
}

fn request(server: &Server, stream: bool) -> RequestBuilder {
    let body = json!({ "model": "m", "stream": stream, "messages": [{ "role": "user", "content": "Hi" }] });
    reqwest::Client::new()
        .post(server.url() + "/v1/chat/completions?key=sk-secret")
        .json(&body)
}

#[tokio::test]
async fn a_response_keeps_its_url_and_gains_a_report() {
    for client in all_clients() {
        let (_, server) = serve([Reply::disconnect(), Reply::text("Hello")]);
        let response = request(&server, false).send_through(&client).await.unwrap();
        assert_eq!(response.url().port(), Some(server.address().port()));
        assert_eq!(
            response.extensions().get::<Report>().unwrap().trail(),
            "backend=network, backend=ok"
        );
        assert_eq!(
            response.json::<Value>().await.unwrap()["choices"][0]["message"]["content"],
            "Hello"
        );
    }
}

#[tokio::test]
async fn a_cut_stream_ends_in_an_error_event() {
    for (client, reply) in
        all_clients().flat_map(|client| cut_streams().map(|reply| (client.clone(), reply)))
    {
        let (_, server) = serve([reply]);
        let events = request(&server, true)
            .send_through(&client)
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let last = events.trim_end().rsplit("data: ").next().unwrap();
        assert!(
            serde_json::from_str::<Value>(last).unwrap()["error"].is_object(),
            "{events}"
        );
        assert!(
            events.contains("two ") && !events.contains("[DONE]") && !events.contains("sk-secret")
        );
    }
}

#[tokio::test]
async fn a_passing_failure_is_retried_and_no_error_shows_the_url() {
    for client in all_clients() {
        let (provider, server) = serve([Reply::disconnect()]);
        let response = request(&server, false).send_through(&client).await.unwrap();
        assert_eq!(provider.calls(), 3);
        assert!(!response.headers().contains_key("x-should-retry"));
        assert!(!response.text().await.unwrap().contains("sk-secret"));
    }
}

#[tokio::test]
async fn a_requests_timeout_is_its_deadline() {
    for client in all_clients() {
        let (_, server) = serve([Reply::hang()]);
        let response = request(&server, false)
            .timeout(Duration::from_millis(20))
            .send_through(&client)
            .await;
        assert_eq!(
            response.unwrap().extensions().get().map(Failure::kind),
            Some(Kind::Timeout)
        );
    }
}

#[tokio::test]
async fn the_backend_follows_no_redirect() {
    let (elsewhere, target) = serve([Reply::text("Hello")]);
    let (_, server) =
        serve([Reply::status(307).header("location", &(target.url() + "/v1/chat/completions"))]);
    let client = Client::with_backend(quick_retry(), backend(ClientBuilder::new()));
    let response = request(&server, false)
        .header("x-api-key", "k")
        .send_through(&client)
        .await
        .unwrap();
    assert!(response.error_for_status().is_err());
    assert_eq!(elsewhere.calls(), 0);
}

#[tokio::test]
async fn a_key_among_the_default_headers_reaches_no_route() {
    let (provider, server) = serve([Reply::text("Hello")]);
    let key = [(
        http::header::AUTHORIZATION,
        "Bearer sk-openai".parse().unwrap(),
    )];
    let backend = backend(ClientBuilder::new().default_headers(key.into_iter().collect()));
    let route = Route::new("other/claude")
        .api(Api::Anthropic)
        .base_url(server.url())
        .api_key("its-own");
    let routed = Client::with_backend(
        Stack::builder().route(route).build().unwrap(),
        backend.clone(),
    );
    assert!(
        routed
            .ask("Hi")
            .await
            .unwrap_err()
            .to_string()
            .contains("default header `authorization`")
    );
    assert_eq!(provider.calls(), 0);

    // With no route, the request goes where the caller aimed both it and the key.
    request(&server, false)
        .send_through(&Client::with_backend(quick_retry(), backend))
        .await
        .unwrap();
    assert_eq!(
        provider.requests()[0].headers()["authorization"],
        "Bearer sk-openai"
    );
}
