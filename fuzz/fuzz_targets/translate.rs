//! Translation of requests, and prompt-cache marks: the provider gets JSON on its own API, or the caller a reason.
//! After a NUL, the text may have a message with which the provider rejects its first call.
#![no_main]

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock, Mutex},
};

use bytes::Bytes;
use http::{Response, StatusCode};
use llm_core::{Failure, Kind, SizeLimits};
use llm_http::{Answer, Body, Finish, Layered, Part, Request, Route, Wire};
use llm_provider::{PromptCacheLayer, TranslateLayer};
use llm_stack_fuzz::{Via, WIRES, assert_json, pick, request};
use serde_json::json;
use tower::{ServiceExt, service_fn};

llm_stack_fuzz::target!(check);

static ROUTES: LazyLock<[(Route, Wire); 10]> = LazyLock::new(|| {
    [
        ("openai/gpt-4.1", Wire::OpenAiChat),
        ("openai/gpt-5.5", Wire::OpenAiChat),
        ("mistral/large", Wire::OpenAiChat),
        ("openrouter/claude", Wire::OpenAiChat),
        ("openai/gpt-5.5", Wire::OpenAiResponses),
        ("xai/grok-4", Wire::OpenAiResponses),
        ("anthropic/claude-3-5-haiku", Wire::AnthropicMessages),
        ("anthropic/claude-sonnet-4-6", Wire::AnthropicMessages),
        ("gemini/gemini-2.5-pro", Wire::Gemini),
        ("gemini/gemini-3-flash", Wire::Gemini),
    ]
    .map(|(name, wire)| (Route::new(name).wire(wire), wire))
});

fn reply(sent: &Request, rejection: Option<String>) -> Response<Body> {
    let Some(message) = rejection else {
        let answer = Answer::of_parts(vec![Part::Text("{}".into())], Finish::Stop);
        return sent.respond(answer).unwrap();
    };
    let mut response = Body::from(json!({ "error": { "message": message } })).into_json_response();
    *response.status_mut() = StatusCode::BAD_REQUEST;
    response
}

async fn check(caller: u8, route: u8, text: Bytes) {
    let mut halves = text.splitn(2, |byte| *byte == 0);
    let body = text.slice_ref(halves.next().unwrap_or_default());
    let rejection = halves
        .next()
        .map(|it| String::from_utf8_lossy(it).into_owned());
    let is_rejected = rejection.is_some();
    let rejection = Arc::new(Mutex::new(rejection));

    let request = request(pick(&WIRES[..4], caller), false, body.clone()).await;
    let (route, wire) = pick(&*ROUTES, route);
    let streams = request.streams();
    let provider = service_fn(move |sent: http::Request<Body>| {
        let rejection = rejection.lock().unwrap().take();
        let original = body.clone();
        async move {
            let (parts, body) = sent.into_parts();
            let sent = Request::read(parts, body, SizeLimits::DEFAULT)
                .await
                .unwrap();
            // On its own wire, a body that cannot be read is for the provider to judge.
            if sent.bytes() != Some(&original) {
                assert_json(sent.bytes().unwrap());
            }
            assert_eq!((sent.wire(), sent.streams()), (Some(wire), streams));
            Ok::<_, Infallible>(reply(&sent, rejection))
        }
    });
    let layers = (
        Via(Some(route)),
        (TranslateLayer::new(), PromptCacheLayer::new()),
    );
    let response = Layered::new(provider, layers)
        .oneshot(request.into_http())
        .await
        .unwrap();
    if let Some(failure) = response.extensions().get::<Failure>() {
        assert!(
            is_rejected || matches!(failure.kind(), Kind::Unsupported | Kind::InvalidRequest),
            "{failure}"
        );
    }
}
