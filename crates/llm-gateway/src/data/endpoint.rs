//! The paths that the gateway serves.

use http::{Method, header, request::Parts};
use llm_stack::Wire;

const MODEL_LISTS: [&str; 3] = ["/v1/models", "/v1beta/models", "/v1alpha/models"];

/// The paths whose model is named in the body. The stack knows a wire by the end of its path, which is too lenient
/// here: `/v1/conversations/ID/responses` would reach another client's data.
const MODEL_CALLS: [&str; 7] = [
    "/v1/chat/completions",
    "/v1/embeddings",
    "/v1/messages",
    "/v1/messages/count_tokens",
    "/v1/responses",
    "/v1/responses/compact",
    "/v1/responses/input_tokens",
];

pub(super) enum Endpoint<'a> {
    /// A call that goes through a policy.
    Model,
    /// The list of models, or the one that is named.
    ModelList(Option<&'a str>),
    WebSocket,
    Health,
    Unknown,
}

impl<'a> Endpoint<'a> {
    pub(super) fn of(request: &'a Parts) -> Self {
        let path = request.uri.path().trim_end_matches('/');
        let model_in_path = MODEL_LISTS
            .iter()
            .find_map(|list| path.strip_prefix(list)?.strip_prefix('/'));
        match request.method {
            Method::POST if is_model_call(path, model_in_path) => Self::Model,
            Method::GET if asks_for_websocket(request) => Self::WebSocket,
            Method::GET | Method::HEAD if path == "/healthz" => Self::Health,
            Method::GET if MODEL_LISTS.contains(&path) || model_in_path.is_some() => {
                Self::ModelList(model_in_path)
            }
            _ => Self::Unknown,
        }
    }
}

fn is_model_call(path: &str, model_in_path: Option<&str>) -> bool {
    let Some(wire) = Wire::of_path(path) else {
        return false;
    };
    if wire.api() == llm_stack::Api::Gemini {
        return model_in_path.is_some();
    }
    MODEL_CALLS.contains(&path)
}

/// A proxy in front may have removed `upgrade`, but it passes this header on.
fn asks_for_websocket(request: &Parts) -> bool {
    request.headers.contains_key(header::SEC_WEBSOCKET_KEY)
}

/// The wire whose format the caller's SDK reads, whatever the path.
pub(super) fn callers_wire(request: &Parts) -> Wire {
    let path = request.uri.path();
    if let Some(wire) = Wire::of_path(path) {
        return wire;
    }
    if request.headers.contains_key("anthropic-version") {
        return Wire::AnthropicMessages;
    }
    if request.headers.contains_key("x-goog-api-key") || path.starts_with("/v1beta/") {
        return Wire::Gemini;
    }
    Wire::OpenAiChat
}
