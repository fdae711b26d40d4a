//! Writes answers and failures in a caller's own format.

use std::sync::Arc;

use http::{HeaderValue, header};
use llm_core::{Failure, Kind};
use llm_wire::{Answer, Delta, EVENT_STREAM, Format, JSON, Wire, untranslatable};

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
    pub fn respond(&self, answer: impl Into<Arc<Answer>>) -> Result<http::Response<Body>, Failure> {
        let answer = answer.into();
        let (bytes, content_type) = if self.streams() {
            (self.write_events(&answer)?.concat(), EVENT_STREAM)
        } else {
            (
                self.format_for(&answer)?
                    .write_whole(&self.view().ok_or_else(untranslatable)?, &answer)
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
            .stream_writer(&self.view().ok_or_else(untranslatable)?)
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
    pub fn translate_response(&self, response: &mut http::Response<Body>) -> Result<(), Failure> {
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
                        .stream_writer(&self.view().ok_or_else(untranslatable)?)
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

    /// What makes `answer` a poor one to this request: a refusal, an empty turn or unparsable tool arguments.
    #[doc(hidden)]
    pub fn flaw_in(&self, answer: &Answer) -> Option<Failure> {
        if answer.choices.is_empty() {
            return Some(Failure::from(Kind::Empty).with_is_answer(true));
        }
        answer.flaw(|| self.follows_tool_result())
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
        body.decode(|source| crate::body::Events::new(source, wire, self));
        body.into_answer().await
    }
}
