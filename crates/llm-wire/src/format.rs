//! What every wire format provides: facts about its requests, and a reader and a writer for its answers.

use http::HeaderMap;
use llm_core::Failure;

use crate::{
    RequestView, Shape,
    answer::Delta,
    blocks::{Block, BlockWriter, Dialect, Head},
    conversation::format::RequestFormat,
    json::{
        Object,
        compose::{self, WriteJson},
    },
    openai,
    read_error::ReadError,
};

/// Where one wire's requests go, and what they say.
///
/// The provided methods suit an endpoint of OpenAI's that has no conversation.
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

    /// See [`Wire::lower_output_cap`](crate::Wire::lower_output_cap).
    fn lower_output_cap(&self, _request: &mut Object, _total: u64) -> bool {
        false
    }

    /// Whether the request only fills the provider's prompt cache, and asks for no output.
    fn is_prewarm(&self, _request: &Object) -> bool {
        false
    }

    fn shape(&self, _request: &Object) -> Shape {
        Shape::default()
    }

    fn uses_stored_state(&self, _request: &Object) -> bool {
        false
    }

    fn uses_live_data(&self, _request: &Object) -> bool {
        false
    }

    /// The body with the option that makes its stream report the usage; `None` if the stream will anyway.
    fn ask_for_usage(&self, _request: &RequestView<'_>) -> Option<Object> {
        None
    }

    /// Whether the body of an error names that option.
    fn names_usage_option(&self, _error: &[u8]) -> bool {
        false
    }
}

/// Takes what a reader finds, each with the index of its choice.
pub(crate) type Sink<'a> = dyn FnMut(usize, Delta<'_>) -> Result<(), Failure> + 'a;

/// Takes what a reader finds in one choice.
pub(crate) type Emit<'a> = dyn FnMut(Delta<'_>) -> Result<(), Failure> + 'a;

/// Whether a stream goes on after an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    More,
    Done,
}

/// Reads the events of one stream.
pub(crate) trait EventReader: Send + Sync {
    fn read<'a>(&mut self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, ReadError<'a>>;

    /// Whether the answer is whole even without a finish reason, if the wire's mark for the end comes now.
    fn is_complete(&self) -> bool {
        false
    }
}

/// Where an answer that is to be written came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// From the caller's own wire, or from no provider at all.
    SameWire,
    /// From a request that was translated or fitted for its route.
    Translated,
}

/// Whom an answer is written for.
pub(crate) struct Caller<'a> {
    pub(crate) request: RequestView<'a>,
    pub(crate) origin: Origin,
}

/// How one wire's answers and errors are read and written.
///
/// The provided methods suit an endpoint of OpenAI's that has no stream, and whose answers are never rewritten.
pub(crate) trait AnswerFormat: Format {
    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>>;

    /// How its requests are read and written, if they hold a conversation.
    fn requests(&self) -> Option<&'static dyn RequestFormat> {
        None
    }

    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        None
    }

    fn dialect(&self) -> Option<Dialect> {
        None
    }

    /// `None` where the format has no way to say it.
    fn write_whole(&self, _: &Caller<'_>, _: &Head, _: Vec<Block>) -> Option<Vec<u8>> {
        None
    }

    fn block_writer(&self, _: &Caller<'_>) -> Option<Box<dyn BlockWriter>> {
        None
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        openai::error(failure).to_json()
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        compose::data(out, openai::error(failure));
    }

    fn keep_alive(&self) -> &'static [u8] {
        b": keep-alive\n\n"
    }

    fn reports_in_stream(&self, _: &Failure) -> bool {
        false
    }
}
