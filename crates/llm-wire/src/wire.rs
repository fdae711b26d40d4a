//! The APIs and wire formats that are known, and the [`Format`] of each.

use http::{HeaderMap, HeaderName, HeaderValue, Method, header, request::Parts};
use llm_core::{Failure, Kind};
use serde::{Deserialize, Serialize};

use crate::{
    Answer, Signals, anthropic, chat, embeddings,
    format::{Flow, Format, Sink, Unread},
    gemini, responses,
};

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
        ];
        let path = path.trim_end_matches('/');
        endings
            .into_iter()
            .find_map(|(ending, wire)| path.ends_with(ending).then_some(wire))
    }

    /// The wire of a request: its `Wire` extension, or what its method and path say.
    pub fn of(parts: &Parts) -> Option<Self> {
        let by_path = || Self::of_path(parts.uri.path()).filter(|_| parts.method == Method::POST);
        parts.extensions.get().copied().or_else(by_path)
    }

    /// The API that it belongs to.
    pub fn api(self) -> Api {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses | Self::OpenAiEmbeddings => Api::OpenAi,
            Self::AnthropicMessages => Api::Anthropic,
            Self::Gemini => Api::Gemini,
        }
    }

    /// Its usual path and query.
    pub fn path(self, model: &str, streams: bool) -> String {
        self.format().path(model, streams)
    }

    #[doc(hidden)]
    pub fn format(self) -> &'static dyn Format {
        match self {
            Self::OpenAiChat => &chat::Chat,
            Self::OpenAiResponses => &responses::Responses,
            Self::OpenAiEmbeddings => &embeddings::Embeddings,
            Self::AnthropicMessages => &anthropic::Messages,
            Self::Gemini => &gemini::Gemini,
        }
    }

    /// Adds the headers that the API requires and the caller left out.
    #[doc(hidden)]
    pub fn complete_headers(self, headers: &mut HeaderMap) {
        headers
            .entry(header::CONTENT_TYPE)
            .or_insert(HeaderValue::from_static(JSON));
        self.format().complete_headers(headers);
    }

    #[doc(hidden)]
    pub fn write_error(self, failure: &Failure) -> Vec<u8> {
        self.format().write_error(failure)
    }

    /// Reads a whole answer.
    pub fn read(self, body: &[u8]) -> Result<Answer, Failure> {
        self.read_with(body, &HeaderMap::new(), None)
    }

    #[doc(hidden)]
    pub fn read_with(
        self,
        body: &[u8],
        headers: &HeaderMap,
        signals: Option<&Signals>,
    ) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let text = simdutf8::basic::from_utf8(body).map_err(|_| Unread::Malformed);
        text.and_then(|text| {
            let text = text.strip_prefix('\u{feff}').unwrap_or(text);
            self.format().read_whole(text, &mut |choice, delta| {
                answer.apply(choice, delta).map(drop)
            })
        })
        .map_err(|unread| unread.into_failure(Kind::ServerError, headers, signals))?;
        if answer.choices.is_empty() || answer.is_finished() {
            Ok(answer)
        } else {
            Err(unfinished())
        }
    }

    /// Reads one event of a stream.
    #[doc(hidden)]
    pub fn read_event(
        self,
        name: &str,
        data: &str,
        signals: Option<&Signals>,
        sink: &mut Sink<'_>,
    ) -> Result<Flow, Failure> {
        let flow = match (name, data.trim_ascii()) {
            ("error", _) => Err(Unread::Error(data)),
            ("ping" | "keepalive" | "keep-alive", _) | (_, "") => Ok(Flow::More),
            (_, "[DONE]") => Ok(Flow::Done),
            _ => self.format().read_event(data, sink),
        };
        flow.map_err(|unread| unread.into_failure(Kind::Interrupted, &HeaderMap::new(), signals))
    }
}

#[doc(hidden)]
pub fn unfinished() -> Failure {
    Failure::new(
        Kind::Interrupted,
        "the stream ended without a finish reason",
    )
}

#[doc(hidden)]
pub fn untranslatable() -> Failure {
    Failure::new(
        Kind::Unsupported,
        "the answer holds content that the caller's format cannot carry",
    )
}
