//! The names of the APIs and wire formats that are known.

use http::{HeaderName, Method, header, request::Parts};
use serde::{Deserialize, Serialize};

/// The media type of a whole answer.
pub const JSON: &str = "application/json";
/// The media type of a stream.
pub const EVENT_STREAM: &str = "text/event-stream";

/// A vendor's family of endpoints, which other servers imitate too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Api {
    /// OpenAI's, and that of every compatible service.
    OpenAi,
    /// Anthropic's.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
}

impl Api {
    /// The header and value that a request to Anthropic gets if it names no version. Compatible servers know this
    /// version too, and the later one turns away every request that sets a temperature.
    #[doc(hidden)]
    pub const ANTHROPIC_VERSION: (&str, &str) = ("anthropic-version", "2023-06-01");

    /// The header that carries a key, and what goes before the key.
    #[doc(hidden)]
    pub fn key_header(self) -> (HeaderName, &'static str) {
        match self {
            Self::OpenAi => (header::AUTHORIZATION, "Bearer "),
            Self::Anthropic => (HeaderName::from_static("x-api-key"), ""),
            Self::Gemini => (HeaderName::from_static("x-goog-api-key"), ""),
        }
    }
}

/// A request and answer format. It is told from the path; insert one as a request extension to override that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Wire {
    /// `/chat/completions`
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// `/responses`
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// `/embeddings`
    #[serde(rename = "openai-embeddings")]
    OpenAiEmbeddings,
    /// `/v1/messages`
    AnthropicMessages,
    /// `/models/MODEL:generateContent` and `:streamGenerateContent`
    Gemini,
    /// `/responses/compact`
    #[serde(rename = "openai-compaction")]
    OpenAiCompaction,
    /// `/responses/input_tokens`
    #[serde(rename = "openai-token-count")]
    OpenAiTokenCount,
    /// `/v1/messages/count_tokens`
    AnthropicTokenCount,
    /// `/models/MODEL:countTokens`
    GeminiTokenCount,
}

impl Wire {
    /// The wire that a `POST` to `path` speaks.
    pub fn of_path(path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::OpenAiChat),
            ("/responses", Self::OpenAiResponses),
            ("/embeddings", Self::OpenAiEmbeddings),
            ("/v1/messages", Self::AnthropicMessages),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
            ("/responses/compact", Self::OpenAiCompaction),
            ("/responses/input_tokens", Self::OpenAiTokenCount),
            ("/v1/messages/count_tokens", Self::AnthropicTokenCount),
            (":countTokens", Self::GeminiTokenCount),
        ];
        let path = path.trim_end_matches('/');
        endings
            .into_iter()
            .find_map(|(ending, wire)| path.ends_with(ending).then_some(wire))
    }

    /// The wire of a request: its `Wire` extension, or what its method and path say.
    #[doc(hidden)]
    pub fn of(parts: &Parts) -> Option<Self> {
        let by_path = || Self::of_path(parts.uri.path()).filter(|_| parts.method == Method::POST);
        parts.extensions.get().copied().or_else(by_path)
    }

    /// The API that it belongs to.
    pub fn api(self) -> Api {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses | Self::OpenAiEmbeddings => Api::OpenAi,
            Self::OpenAiCompaction | Self::OpenAiTokenCount => Api::OpenAi,
            Self::AnthropicMessages | Self::AnthropicTokenCount => Api::Anthropic,
            Self::Gemini | Self::GeminiTokenCount => Api::Gemini,
        }
    }

    /// Whether it only counts a request's tokens, which is free.
    #[doc(hidden)]
    pub fn counts_tokens(self) -> bool {
        matches!(
            self,
            Self::OpenAiTokenCount | Self::AnthropicTokenCount | Self::GeminiTokenCount
        )
    }
}
