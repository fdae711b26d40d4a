use bytes::Bytes;
use http::Response;
use llm_core::{Failure, Kind};
use llm_fallback::FallbackLayer;
use llm_http::{Api, Body, Request, Route, Wire};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const MESSAGES: &str = "/v1/messages";

pub(crate) fn openai() -> Route {
    Route::openai("gpt-4.1").wire(Wire::OpenAiChat)
}

pub(crate) fn claude() -> Route {
    Route::anthropic("claude-sonnet-4-6")
}

pub(crate) fn gemini() -> Route {
    Route::gemini("gemini-3-flash")
}

pub(crate) fn compatible(name: &str) -> Route {
    Route::new(name).api(Api::OpenAi)
}

/// A request with one user turn, and the members of `more` added or replaced.
pub(crate) fn ask(path: &str, more: Value) -> http::Request<Body> {
    let mut body = json!({ "model": "policy", "messages": [{ "role": "user", "content": "Hi" }] });
    body.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    llm_mock::post(path, body)
}

pub(crate) async fn send(
    route: Route,
    mock: &Mock,
    request: http::Request<Body>,
) -> Response<Body> {
    let layers = ServiceBuilder::new()
        .layer(FallbackLayer::new([route]).unwrap())
        .layer(TranslateLayer::new());
    layers.service(mock.clone()).oneshot(request).await.unwrap()
}

/// The request as the provider gets it.
pub(crate) async fn arrival(route: Route, request: http::Request<Body>) -> Request {
    let mock = Mock::new([Reply::text("Hello")]);
    let response = send(route, &mock, request).await;
    assert!(
        response.status().is_success(),
        "{:?}",
        response.extensions().get::<Failure>()
    );
    mock.requests().remove(0)
}

pub(crate) fn text_of(request: &Request) -> &str {
    str::from_utf8(request.bytes().unwrap()).unwrap()
}

pub(crate) async fn sent(route: Route, path: &str, more: Value) -> Value {
    serde_json::from_str(text_of(&arrival(route, ask(path, more)).await)).unwrap()
}

/// Asserts that the request is refused with no call, for a cause that holds `named`.
pub(crate) async fn assert_unsupported(route: Route, path: &str, more: Value, named: &str) {
    let mock = Mock::new([Reply::text("Hello")]);
    let response = send(route, &mock, ask(path, more)).await;
    let failure = response
        .extensions()
        .get::<Failure>()
        .unwrap_or_else(|| panic!("{named} went through"));
    assert_eq!(
        (failure.kind(), mock.calls()),
        (Kind::Unsupported, 0),
        "{failure}"
    );
    assert!(
        failure.to_string().contains(named),
        "{failure} should name {named}"
    );
    assert!(
        response.headers()["x-llm-trail"]
            .to_str()
            .unwrap()
            .ends_with("=unsupported")
    );
}

pub(crate) async fn body_of(response: Response<Body>) -> String {
    String::from_utf8(Bytes::into(response.into_body().bytes().await.unwrap())).unwrap()
}

pub(crate) async fn json_of(response: Response<Body>) -> Value {
    serde_json::from_str(&body_of(response).await).unwrap()
}
