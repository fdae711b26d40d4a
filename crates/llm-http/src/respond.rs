//! Writes answers and failures in a caller's own format.

use std::sync::Arc;

use http::{HeaderValue, header};
use llm_core::{Failure, Kind};
use llm_wire::{Answer, EVENT_STREAM, JSON, Origin, RequestView, Restore, Wire, untranslatable};

use crate::{Body, Request, body::ReadError, headers};

/// `failure` as an error response in the format of `wire`, or OpenAI's where the wire is unknown.
pub fn error_response(failure: Failure, wire: Option<Wire>) -> http::Response<Body> {
    let body = wire.unwrap_or(Wire::OpenAiChat).write_error(&failure);
    let mut response = Body::from(body).into_json_response();
    *response.status_mut() = failure.status();
    headers::write_wait(&failure, response.headers_mut());
    response.extensions_mut().insert(failure);
    response
}

impl Request {
    /// `answer` as a response in this request's format: streamed if it asked for that.
    #[doc(hidden)]
    pub fn respond(&self, answer: impl Into<Arc<Answer>>) -> Result<http::Response<Body>, Failure> {
        let body = self.write(answer.into(), Origin::SameWire)?;
        Ok(body.into_response(self.answer_type()))
    }

    /// `failure` as a response in this request's format, in the form that the vendor's clients act on.
    #[doc(hidden)]
    pub fn error_response(&self, failure: Failure) -> http::Response<Body> {
        let in_stream = |wire: &Wire| self.streams() && wire.reports_in_stream(&failure);
        let Some(wire) = self.wire().filter(in_stream) else {
            return error_response(failure, self.wire());
        };
        let mut response = Body::from(wire.error_event(&failure)).into_response(EVENT_STREAM);
        response.extensions_mut().insert(failure);
        response
    }

    /// `answer` as an event stream in this request's format: a run of bytes for each part, then the ending.
    #[doc(hidden)]
    pub fn write_events(&self, answer: &Answer) -> Result<Vec<Vec<u8>>, Failure> {
        self.writable()?
            .stream_writer(Origin::SameWire)?
            .finish(answer)
    }

    /// Rewrites a route's answer into this request's format, and undoes what `restore` says. A stream is translated
    /// as it flows.
    #[doc(hidden)]
    pub fn translate_response(
        &self,
        response: &mut http::Response<Body>,
        restore: &Restore,
    ) -> Result<(), Failure> {
        if let Some(events) = response.body_mut().events_mut() {
            let original = self.before_asking();
            let caller = original.as_ref().unwrap_or(self).writable()?;
            return events.translate(caller.stream_writer(Origin::Translated)?, restore);
        }
        let answer = response.body().shared_answer().ok_or_else(untranslatable)?;
        let answer = if restore.is_empty() {
            answer.clone()
        } else {
            Arc::new(restore.apply(answer)?)
        };
        self.replace_answer(response, answer, Origin::Translated)
    }

    /// Replaces the body of `response` with `answer`, as the caller asked for it.
    pub(crate) fn replace_answer(
        &self,
        response: &mut http::Response<Body>,
        answer: Arc<Answer>,
        origin: Origin,
    ) -> Result<(), Failure> {
        let original = self.before_asking();
        *response.body_mut() = original.as_ref().unwrap_or(self).write(answer, origin)?;
        let counted = response.body_mut().enter(self.answer_share());
        counted.map_err(ReadError::in_answer)?;
        let headers = response.headers_mut();
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static(self.answer_type()),
        );
        headers.remove(header::CONTENT_LENGTH);
        Ok(())
    }

    fn write(&self, answer: Arc<Answer>, origin: Origin) -> Result<Body, Failure> {
        let caller = self.writable()?;
        let bytes = if self.streams() {
            caller.stream_writer(origin)?.finish(&answer)?.concat()
        } else {
            caller.write_whole(&answer, origin)?
        };
        Ok(Body::of_answer(bytes.into(), answer))
    }

    fn writable(&self) -> Result<RequestView<'_>, Failure> {
        self.view().ok_or_else(untranslatable)
    }

    fn answer_type(&self) -> &'static str {
        if self.streams() { EVENT_STREAM } else { JSON }
    }

    /// Whether an empty answer is a proper one: the last turn is a tool result, or no output was asked for.
    #[doc(hidden)]
    pub fn may_be_empty(&self) -> bool {
        let format = self.wire().map(Wire::format);
        let is_prewarm = format
            .zip(self.json().ok())
            .is_some_and(|(it, json)| it.is_prewarm(json));
        is_prewarm || self.follows_tool_result()
    }

    /// What makes `answer` a poor one to this request: a refusal, an empty turn or a malformed tool call.
    #[doc(hidden)]
    pub fn flaw_in(&self, answer: &Answer) -> Option<Failure> {
        if answer.choices.is_empty() && !self.may_be_empty() {
            return Some(Failure::from(Kind::Empty).with_is_answer(true));
        }
        answer.flaw(|| self.may_be_empty())
    }

    /// Reads the stored bytes of an answer on this request's wire: an event stream if `streamed`, else a whole body.
    #[doc(hidden)]
    pub async fn read_stored(
        &self,
        bytes: bytes::Bytes,
        streamed: bool,
    ) -> Result<Answer, Failure> {
        let wire = self.wire().ok_or(Kind::Unsupported)?;
        if !streamed {
            return wire.read(&bytes);
        }
        let mut body = Body::from(bytes);
        body.decode(|source| crate::body::Events::new(source, wire, self.stream_options()));
        body.into_answer().await
    }
}
