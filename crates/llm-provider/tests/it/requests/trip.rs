//! Sends a body on any wire through a chain, and keeps all that happened.

use llm_core::{Failure, Kind};
use llm_fallback::FallbackLayer;
use llm_http::{Route, Wire};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};

use crate::rig::{body_of, text_of};

pub(crate) const WIRES: [Wire; 4] = [
    Wire::OpenAiChat,
    Wire::OpenAiResponses,
    Wire::AnthropicMessages,
    Wire::Gemini,
];

/// A route that speaks only `wire`, to a current model of that vendor's.
pub(crate) fn route_on(wire: Wire) -> Route {
    match wire {
        Wire::AnthropicMessages => Route::anthropic("claude-sonnet-4-6"),
        Wire::Gemini => Route::gemini("gemini-3-flash"),
        Wire::OpenAiResponses => Route::openai("gpt-5.5").wire(wire),
        _ => Route::openai("gpt-4.1").wire(wire),
    }
}

/// A request on `wire` with one turn of the user's, and the members of `more` added or replaced.
pub(crate) fn hello(wire: Wire, more: Value) -> Value {
    let mut body = match wire {
        Wire::OpenAiResponses => json!({ "input": "Hi" }),
        Wire::Gemini => json!({ "contents": [{ "parts": [{ "text": "Hi" }] }] }),
        _ => json!({ "messages": [user("Hi")] }),
    };
    let members = body.as_object_mut().unwrap();
    members.extend(more.as_object().unwrap().clone());
    body
}

pub(crate) fn user(content: impl Into<Value>) -> Value {
    json!({ "role": "user", "content": content.into() })
}

pub(crate) struct Trip {
    /// What the providers got, as text.
    pub(crate) texts: Vec<String>,
    pub(crate) answer: Value,
    pub(crate) dropped: Vec<String>,
    pub(crate) failure: Option<Failure>,
}

impl Trip {
    /// What the last provider got.
    pub(crate) fn sent(&self) -> Value {
        let text = self.texts.last();
        serde_json::from_str(text.unwrap_or_else(|| panic!("{:?}", self.failure))).unwrap()
    }

    pub(crate) fn assert_refused_for(&self, named: &str) {
        let failure = self.failure.as_ref();
        let failure = failure.unwrap_or_else(|| panic!("{named} went through"));
        assert_eq!((failure.kind(), self.texts.len()), (Kind::Unsupported, 0));
        let cause = failure.to_string();
        assert!(cause.contains(named), "{cause} should name {named}");
    }
}

pub(crate) async fn trip(wire: Wire, body: impl ToString, route: Route) -> Trip {
    let mock = Mock::new([Reply::text("Hello")]);
    through(TranslateLayer::new(), [route], &mock, post(wire, body)).await
}

pub(crate) fn post(wire: Wire, body: impl ToString) -> http::Request<llm_http::Body> {
    llm_mock::post(&wire.path("policy", false), body.to_string())
}

pub(crate) async fn through(
    layer: TranslateLayer,
    chain: impl IntoIterator<Item = Route>,
    mock: &Mock,
    request: http::Request<llm_http::Body>,
) -> Trip {
    let earlier = mock.calls();
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(chain).unwrap())
        .layer(layer)
        .service(mock.clone());
    let response = service.oneshot(request).await.unwrap();
    let dropped = response.headers().get("x-llm-dropped");
    let dropped = dropped
        .into_iter()
        .flat_map(|it| it.to_str().unwrap().split(','));
    let requests = &mock.requests()[earlier..];
    Trip {
        texts: requests.iter().map(|it| text_of(it).into()).collect(),
        dropped: dropped.map(|name| name.trim().into()).collect(),
        failure: response.extensions().get().cloned(),
        answer: serde_json::from_str(&body_of(response).await).unwrap(),
    }
}
