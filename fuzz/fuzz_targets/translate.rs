//! Translation of requests, and prompt-cache marks: the provider gets JSON on its own API, or the caller a reason.
#![no_main]

use std::{convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use llm_core::{Failure, Kind, SizeLimits};
use llm_http::{Answer, Api, Body, Finish, Layered, Part, Request, Route};
use llm_provider::{PromptCacheLayer, TranslateLayer};
use llm_stack_fuzz::{Via, WIRES, assert_json, pick, request};
use tower::{ServiceExt, service_fn};

llm_stack_fuzz::target!(check);

static ROUTES: LazyLock<[Route; 8]> = LazyLock::new(|| {
    [
        ("openai/gpt-4.1", Api::OpenAi),
        ("openai/gpt-5.5", Api::OpenAi),
        ("mistral/large", Api::OpenAi),
        ("openrouter/claude", Api::OpenAi),
        ("anthropic/claude-3-5-haiku", Api::Anthropic),
        ("anthropic/claude-sonnet-4-6", Api::Anthropic),
        ("gemini/gemini-2.5-pro", Api::Gemini),
        ("gemini/gemini-3-flash", Api::Gemini),
    ]
    .map(|(name, api)| Route::new(name).api(api))
});

async fn check(wire: u8, route: u8, body: Bytes) {
    let (request, route) = (
        request(pick(&WIRES[..2], wire), false, body).await,
        pick(&*ROUTES, route),
    );
    let (api, streams) = (route.spoken_api(), request.streams());
    let provider = service_fn(move |sent: http::Request<Body>| async move {
        let (parts, body) = sent.into_parts();
        let sent = Request::read(parts, body, SizeLimits::DEFAULT)
            .await
            .unwrap();
        assert_json(sent.bytes().unwrap());
        assert_eq!(
            (sent.wire().map(|wire| wire.api()), sent.streams()),
            (api, streams)
        );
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
