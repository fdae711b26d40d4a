//! The paths that the gateway serves.

use http::{Method, request::Parts};
use llm_http::Wire;

pub(super) enum Endpoint<'a> {
    Generate,
    /// The list of models, or the one that is named.
    Models(Option<&'a str>),
    Health,
    Unknown,
}

impl<'a> Endpoint<'a> {
    pub(super) fn of(parts: &'a Parts) -> Self {
        let path = parts.uri.path().trim_end_matches('/');
        let models = ["/v1/models", "/v1beta/models", "/v1alpha/models"];
        let model = || {
            models
                .iter()
                .find_map(|models| path.strip_prefix(models)?.strip_prefix('/'))
        };
        match (&parts.method, Wire::of_path(path)) {
            (&Method::POST, Some(Wire::Gemini)) if model().is_some() => Self::Generate,
            (&Method::POST, Some(_)) if is_usual(path) => Self::Generate,
            (&Method::GET | &Method::HEAD, _) if path == "/healthz" => Self::Health,
            (&Method::GET, _) if models.contains(&path) || model().is_some() => {
                Self::Models(model())
            }
            _ => Self::Unknown,
        }
    }
}

fn is_usual(path: &str) -> bool {
    matches!(
        path,
        "/v1/chat/completions" | "/v1/responses" | "/v1/embeddings" | "/v1/messages"
    )
}

/// The wire whose format the caller's SDK reads, whatever the path.
pub(super) fn callers_wire(parts: &Parts) -> Wire {
    let path = parts.uri.path();
    Wire::of_path(path).unwrap_or_else(|| {
        if parts.headers.contains_key("anthropic-version") {
            Wire::AnthropicMessages
        } else if parts.headers.contains_key("x-goog-api-key") || path.starts_with("/v1beta/") {
            Wire::Gemini
        } else {
            Wire::OpenAiChat
        }
    })
}
