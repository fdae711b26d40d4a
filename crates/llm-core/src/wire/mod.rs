//! All that is known about each wire format: one module a format, behind [`Format`].

mod anthropic;
mod blocks;
mod chat;
mod compose;
mod conversation;
mod embeddings;
mod facts;
mod format;
mod gemini;
mod lenient;
mod openai;
mod prompt;
mod responses;
mod stored;
mod turn;

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Method, header, request::Parts};
use serde::{Deserialize, Serialize};

use self::format::Emit;
pub(crate) use self::format::{Flow, Format, Sink, StreamWriter, Unread};
pub use self::prompt::Chat;
use crate::{
    Answer, Body, Failure, Kind, Request, Signals,
    answer::Delta,
    body::{EVENT_STREAM, JSON, ReadError},
};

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

    pub(crate) fn format(self) -> &'static dyn Format {
        match self {
            Self::OpenAiChat => &chat::Chat,
            Self::OpenAiResponses => &responses::Responses,
            Self::OpenAiEmbeddings => &embeddings::Embeddings,
            Self::AnthropicMessages => &anthropic::Messages,
            Self::Gemini => &gemini::Gemini,
        }
    }

    /// Adds the headers that the API requires and the caller left out.
    pub(crate) fn complete_headers(self, headers: &mut HeaderMap) {
        headers
            .entry(header::CONTENT_TYPE)
            .or_insert(HeaderValue::from_static(JSON));
        self.format().complete_headers(headers);
    }

    pub(crate) fn write_error(self, failure: &Failure) -> Vec<u8> {
        self.format().write_error(failure)
    }

    /// Reads a whole answer.
    pub fn read(self, body: &[u8]) -> Result<Answer, Failure> {
        self.read_with(body, &HeaderMap::new(), None)
    }

    pub(crate) fn read_with(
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
    pub(crate) fn read_event(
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

pub(crate) fn unfinished() -> Failure {
    Failure::new(
        Kind::Interrupted,
        "the stream ended without a finish reason",
    )
}

impl Request {
    /// `answer` as a response in this request's format: streamed if it asked for that.
    pub fn respond(&self, answer: impl Into<Arc<Answer>>) -> Result<http::Response<Body>, Failure> {
        let answer = answer.into();
        let (bytes, content_type) = if self.streams() {
            (self.write_events(&answer)?.concat(), EVENT_STREAM)
        } else {
            (
                self.format_for(&answer)?
                    .write_whole(self, &answer)
                    .ok_or_else(untranslatable)?,
                JSON,
            )
        };
        Ok(Body::of_answer(bytes.into(), answer).into_response(content_type))
    }

    /// `answer` as an event stream in this request's format: a run of bytes for each part, then the ending.
    pub fn write_events(&self, answer: &Answer) -> Result<Vec<Vec<u8>>, Failure> {
        let mut writer = self
            .format_for(answer)?
            .stream_writer(self)
            .ok_or_else(untranslatable)?;
        let (mut runs, mut out) = (Vec::new(), Vec::new());
        answer.replay(|delta| {
            writer.write(delta, &mut out);
            if !out.is_empty() && !matches!(delta, Delta::Id(_) | Delta::Model(_) | Delta::Usage(_))
            {
                runs.push(std::mem::take(&mut out));
            }
        });
        writer.finish(answer, &mut out);
        runs.push(out);
        Ok(runs)
    }

    fn format_for(&self, answer: &Answer) -> Result<&'static dyn Format, Failure> {
        self.wire()
            .filter(|_| answer.is_translatable())
            .map(Wire::format)
            .ok_or_else(untranslatable)
    }

    /// Rewrites an answer that was read on another wire, or in the other of whole and streamed, into this
    /// request's format. A stream is translated as it flows.
    pub fn adopt(&self, response: &mut http::Response<Body>) -> Result<(), Failure> {
        let answer = response
            .body()
            .shared_answer()
            .cloned()
            .ok_or_else(untranslatable)?;
        match (response.body_mut().events_mut(), self.wire()) {
            (Some(events), Some(wire)) if answer.choices.is_empty() || answer.is_translatable() => {
                events.translate(
                    wire,
                    wire.format()
                        .stream_writer(self)
                        .ok_or_else(untranslatable)?,
                );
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
        *response.body_mut() = self
            .before_asking()
            .as_ref()
            .unwrap_or(self)
            .respond(answer)?
            .into_body();
        response
            .body_mut()
            .enter(self.answer_share())
            .map_err(ReadError::in_answer)?;
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response.headers_mut().remove(header::CONTENT_LENGTH);
        Ok(())
    }
}

pub(crate) fn untranslatable() -> Failure {
    Failure::new(
        Kind::Unsupported,
        "the answer holds content that the caller's format cannot carry",
    )
}
