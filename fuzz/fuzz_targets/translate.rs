//! Translation of requests, and prompt-cache marks: the provider gets JSON on its own API, or the caller a reason.
#![no_main]

use std::{convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use llm_core::{Failure, Kind, SizeLimits};
use llm_http::{Answer, Body, Finish, Layered, Part, Request, Route, Wire};
use llm_provider::{PromptCacheLayer, TranslateLayer};
use llm_stack_fuzz::{Via, WIRES, assert_json, pick, request};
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

async fn check(caller: u8, route: u8, body: Bytes) {
    let request = request(pick(&WIRES[..4], caller), false, body).await;
    let (route, wire) = pick(&*ROUTES, route);
    let streams = request.streams();
    let provider = service_fn(move |sent: http::Request<Body>| async move {
        let (parts, body) = sent.into_parts();
        let sent = Request::read(parts, body, SizeLimits::DEFAULT)
            .await
            .unwrap();
        assert_json(sent.bytes().unwrap());
        assert_eq!((sent.wire(), sent.streams()), (Some(wire), streams));
        Ok::<_, Infallible>(
            sent.respond(Answer::of_parts(
                vec![Part::Text("{}".into())],
                Finish::Stop,
            ))
            .unwrap(),
        )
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
            matches!(failure.kind(), Kind::Unsupported | Kind::InvalidRequest),
            "{failure}"
        );
    }
}
