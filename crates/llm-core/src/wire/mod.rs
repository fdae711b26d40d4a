//! All that is known about each wire format: one module a format, behind [`Format`].

mod chat;
mod conversation;
mod turn;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header, request::Parts};
use serde::{Deserialize, Serialize};

use crate::{
    Answer, Body, Failure, Kind, Request, Shape, Signals,
    answer::Delta,
    body::{EVENT_STREAM, JSON},
    classify,
    json::Object,
};

/// A vendor's family of endpoints, which other servers imitate too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's, and that of every compatible service.
    OpenAi,
    /// Anthropic's.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
}

impl Api {
    /// The header that carries a key, and what goes before the key.
    pub(crate) fn key_header(self) -> (HeaderName, &'static str) {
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
        endings.into_iter().find_map(|(ending, wire)| path.ends_with(ending).then_some(wire))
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

    pub(crate) fn format(self) -> &'static dyn Format {
        &chat::Chat
    }

    pub(crate) fn write_error(self, failure: &Failure) -> Vec<u8> {
        self.format().write_error(failure)
    }

    /// Reads a whole answer.
    pub fn read(self, body: &[u8]) -> Result<Answer, Failure> {
        self.read_with(body, None)
    }

    pub(crate) fn read_with(self, body: &[u8], signals: Option<&Signals>) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let text = simdutf8::basic::from_utf8(body).map_err(|_| Unread::Malformed);
        text.and_then(|text| {
            self.format().read_whole(text, &mut |choice, delta| answer.apply(choice, delta).map(drop))
        })
        .map_err(|unread| unread.into_failure(Kind::ServerError, signals))?;
        Ok(answer)
    }
}

impl Request {
    /// `answer` as a response in this request's format: streamed if it asked for that.
    pub fn respond(&self, answer: impl Into<Arc<Answer>>) -> Result<http::Response<Body>, Failure> {
        let answer = answer.into();
        let (bytes, content_type) = if self.streams() {
            (self.write_events(&answer)?.concat(), EVENT_STREAM)
        } else {
            (self.format_for(&answer)?.write_whole(&answer).ok_or_else(untranslatable)?, JSON)
        };
        Ok(Body::of_answer(bytes.into(), answer).into_response(content_type))
    }

    /// `answer` as an event stream in this request's format: a run of bytes for each part, then the ending.
    pub fn write_events(&self, answer: &Answer) -> Result<Vec<Vec<u8>>, Failure> {
        let mut writer = self.format_for(answer)?.stream_writer(self).ok_or_else(untranslatable)?;
        let (mut runs, mut out) = (Vec::new(), Vec::new());
        answer.replay(|delta| {
            writer.write(delta, &mut out);
            if !out.is_empty() && !matches!(delta, Delta::Id(_) | Delta::Model(_) | Delta::Usage(_)) {
                runs.push(std::mem::take(&mut out));
            }
        });
        writer.finish(answer, &mut out);
        runs.push(out);
        Ok(runs)
    }

    fn format_for(&self, answer: &Answer) -> Result<&'static dyn Format, Failure> {
        self.wire().filter(|_| answer.is_translatable()).map(Wire::format).ok_or_else(untranslatable)
    }

    /// Rewrites an answer that was read on another wire, or in the other of whole and streamed, into this
    /// request's format. A stream is translated as it flows.
    pub fn adopt(&self, response: &mut http::Response<Body>) -> Result<(), Failure> {
        let answer = response.body().shared_answer().cloned().ok_or_else(untranslatable)?;
        match (response.body_mut().events_mut(), self.wire()) {
            (Some(events), Some(wire)) if answer.choices.is_empty() || answer.is_translatable() => {
                events.translate(wire, wire.format().stream_writer(self).ok_or_else(untranslatable)?);
            }
            _ => self.replace_answer(response, answer)?,
        }
        Ok(())
    }

    pub(crate) fn replace_answer(
        &self,
        response: &mut http::Response<Body>,
        answer: Arc<Answer>,
    ) -> Result<(), Failure> {
        let content_type = if self.streams() { EVENT_STREAM } else { JSON };
        *response.body_mut() = self.respond(answer)?.into_body();
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response.headers_mut().remove(header::CONTENT_LENGTH);
        Ok(())
    }
}

pub(crate) fn untranslatable() -> Failure {
    Failure::new(Kind::Unsupported, "the answer holds content that the caller's format cannot carry")
}

/// Takes the pieces of an answer, each with the index of its choice.
pub(crate) type Sink<'a> = dyn FnMut(usize, Delta<'_>) -> Result<(), Failure> + 'a;

/// Whether a stream goes on after an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    More,
    Done,
}

/// Why a body or an event gave no pieces.
pub(crate) enum Unread<'a> {
    /// It is not what the wire sends.
    Malformed,
    /// It reports an error, in this JSON text, for the classifier to read.
    Error(&'a str),
    Failed(Failure),
}

impl Unread<'_> {
    pub(crate) fn into_failure(self, if_malformed: Kind, signals: Option<&Signals>) -> Failure {
        match self {
            Self::Malformed => {
                Failure::new(if_malformed, "the provider sent something that is not an answer")
            }
            Self::Error(json) => classify::error_in_answer(json, signals),
            Self::Failed(failure) => failure,
        }
    }
}

impl From<Failure> for Unread<'_> {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<serde_json::Error> for Unread<'_> {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}

/// Writes one choice as an event stream.
pub(crate) trait StreamWriter: Send + Sync {
    /// Writes a piece of content. The finish reason and the usage wait for [`finish`](Self::finish).
    fn write(&mut self, delta: &Delta<'_>, out: &mut Vec<u8>);

    /// Writes the ending of `answer`.
    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>);
}

/// One wire format. The provided methods suit formats that name the model and `stream` in the body.
pub(crate) trait Format: Sync {
    fn path(&self, model: &str, streams: bool) -> String;

    /// The path under a route's `base` path, or the request's own where the route has no address.
    fn path_on_route(&self, request: &Request, base: Option<&str>, model: Option<&str>) -> String;

    /// Adds the headers that the API requires and the caller left out.
    fn complete_headers(&self, headers: &mut HeaderMap) {
        headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(JSON));
    }

    fn model_in_body(&self) -> bool {
        true
    }

    fn model(&self, request: &Request) -> Option<String> {
        request.json().ok()?.get("model")
    }

    fn streams(&self, request: &Request) -> bool {
        request.may_contain("\"stream\"")
            && request.json().is_ok_and(|json| json.raw("stream").is_some_and(|value| value == "true"))
    }

    fn max_output_tokens(&self, request: &Object) -> Option<u64>;

    fn shape(&self, request: &Object) -> Shape;

    fn uses_stored_state(&self, request: &Object) -> bool;

    fn uses_live_data(&self, request: &Object) -> bool;

    fn prompt_prefix(&self, request: &Object) -> Option<Bytes>;

    fn ask_for_usage(&self, _request: &Request) -> Option<Object> {
        None
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>>;

    fn read_event<'a>(&self, name: &str, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>>;

    /// `None` where the format has no way to say it.
    fn write_whole(&self, answer: &Answer) -> Option<Vec<u8>>;

    fn stream_writer(&self, request: &Request) -> Option<Box<dyn StreamWriter>>;

    fn write_error(&self, failure: &Failure) -> Vec<u8>;

    /// Ends a stream so that the vendor's SDK raises.
    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>);
}
