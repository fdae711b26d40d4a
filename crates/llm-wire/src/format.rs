//! What every wire format provides, and the words that its readers and writers share.

use http::HeaderMap;
use llm_core::{Failure, Kind};

use crate::{
    Answer, RequestView, Shape, Signals,
    answer::Delta,
    classify, compose,
    json::{self, Fault, Object},
    openai,
};

/// Takes the pieces of an answer, each with the index of its choice.
pub(crate) type Sink<'a> = dyn FnMut(usize, Delta<'_>) -> Result<(), Failure> + 'a;

/// Takes the pieces of one choice.
pub(crate) type Emit<'a> = dyn FnMut(Delta<'_>) -> Result<(), Failure> + 'a;

/// Whether a stream goes on after an event.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Flow {
    More,
    Done,
}

/// Why a body or an event gave no pieces.
#[doc(hidden)]
pub enum Unread<'a> {
    /// It is not what the wire sends.
    Malformed,
    /// It reports an error, in this JSON text, for the classifier to read.
    Error(&'a str),
    Failed(Failure),
}

impl Unread<'_> {
    pub(crate) fn into_failure(
        self,
        if_malformed: Kind,
        headers: &HeaderMap,
        signals: Option<&Signals>,
    ) -> Failure {
        match self {
            Self::Malformed => Failure::new(
                if_malformed,
                "the provider sent something that is not an answer",
            ),
            Self::Error(json) => classify::error_in_answer(json, headers, signals),
            Self::Failed(failure) => failure,
        }
    }
}

impl From<Failure> for Unread<'_> {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Fault> for Unread<'_> {
    fn from(fault: Fault) -> Self {
        let refuse = |cause| Self::Failed(Failure::new(Kind::InvalidOutput, cause));
        match fault {
            Fault::Syntax(_) => Self::Malformed,
            Fault::TooDeep => refuse("the answer is nested more than 128 levels deep"),
            Fault::Refused => refuse("the answer's lists have more than 32,768 objects"),
        }
    }
}

/// Writes one choice as an event stream.
pub trait StreamWriter: Send + Sync {
    /// Writes a piece of content. The finish reason and the usage wait for [`finish`](Self::finish).
    fn write(&mut self, delta: &Delta<'_>, out: &mut Vec<u8>);

    /// Writes the ending of `answer`.
    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>);

    /// Leaves out of the ending an event that carries only usage.
    fn hide_usage(&mut self);
}

/// One wire format. The provided methods suit OpenAI's, and one that has no turns and no stream.
#[doc(hidden)]
pub trait Format: Sync {
    fn path(&self, model: &str, streams: bool) -> String;

    /// The path under a route's `base` path, or the request's own where the route has no address.
    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        model: Option<&str>,
    ) -> String;

    /// Adds the headers that the API requires and the caller left out.
    fn complete_headers(&self, _headers: &mut HeaderMap) {}

    fn model_in_body(&self) -> bool {
        true
    }

    fn model(&self, request: &RequestView<'_>) -> Option<String> {
        request.json?.get("model")
    }

    fn streams(&self, request: &RequestView<'_>) -> bool {
        request
            .json
            .is_some_and(|json| json.raw("stream").is_some_and(|value| value == b"true"))
    }

    fn max_output_tokens(&self, request: &Object) -> Option<u64>;

    fn shape(&self, _request: &Object) -> Shape {
        Shape::default()
    }

    fn uses_stored_state(&self, _request: &Object) -> bool {
        false
    }

    fn uses_live_data(&self, _request: &Object) -> bool {
        false
    }

    fn ask_for_usage(&self, _request: &RequestView<'_>) -> Option<Object> {
        None
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>>;

    fn read_event<'a>(&self, _data: &'a str, _sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>> {
        Err(Unread::Malformed)
    }

    /// `None` where the format has no way to say it.
    fn write_whole(&self, _request: &RequestView<'_>, _answer: &Answer) -> Option<Vec<u8>> {
        None
    }

    fn stream_writer(&self, _request: &RequestView<'_>) -> Option<Box<dyn StreamWriter>> {
        None
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        json::to_bytes(&openai::error(failure))
    }

    /// Ends a stream so that the vendor's SDK raises.
    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        compose::data(out, openai::error(failure));
    }
}
