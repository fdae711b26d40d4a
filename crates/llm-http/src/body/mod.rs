//! The one body type: whole, a decoded event stream, or bytes passing through.

mod answer_events;
mod buffer;
mod events;
mod hooks;
mod raw;
mod sse;
mod whole;

use std::{
    any::Any,
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use http::{HeaderMap, HeaderValue, header};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use llm_core::{Failure, Kind};
use llm_wire::{Answer, JSON};

use self::{hooks::Hook, raw::Raw};

pub use self::{
    answer_events::{AnswerEvent, AnswerEvents},
    hooks::BodyEnd,
};
pub(crate) use self::{
    buffer::ReadError,
    events::{Events, StreamOptions},
    whole::Whole,
};

/// The body of the requests and responses that layers pass on.
///
/// Read it as any [`http_body::Body`], or with [`bytes`](Self::bytes), [`into_answer`](Self::into_answer) or
/// [`next_text`](Self::next_text). Dropping it stops the provider's call and frees what the request held.
pub struct Body(Inner);

enum Inner {
    Whole { whole: Arc<Whole>, sent: bool },
    Events(Box<Events>),
    Raw(Box<Raw>),
}

impl Body {
    /// Wraps any body of bytes; a `Body` stays as it is. An error that is a [`Failure`] keeps its kind.
    pub fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
    {
        downcast(body).unwrap_or_else(|body: B| {
            let body =
                body.map_err(|error| downcast(error).unwrap_or_else(|_| Kind::Interrupted.into()));
            Self(Inner::Raw(Box::new(Raw::new(Box::pin(body)))))
        })
    }

    pub(crate) fn of_whole(whole: Arc<Whole>) -> Self {
        Self(Inner::Whole { whole, sent: false })
    }

    /// The bytes of a whole body.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        if let Inner::Whole { whole, .. } = &self.0 {
            Some(whole.bytes())
        } else {
            None
        }
    }

    /// Whether this is an event stream that is still being read from its provider.
    pub fn is_stream(&self) -> bool {
        matches!(self.0, Inner::Events(_))
    }

    /// The answer, or a stream's answer so far, once a layer has read it.
    pub fn answer(&self) -> Option<&Answer> {
        self.shared_answer().map(|answer| &**answer)
    }

    /// [`answer`](Self::answer), to keep beyond the body.
    #[doc(hidden)]
    pub fn shared_answer(&self) -> Option<&Arc<Answer>> {
        match &self.0 {
            Inner::Whole { whole, .. } => whole.answer(),
            Inner::Events(events) => Some(events.answer()),
            Inner::Raw(_) => None,
        }
    }

    /// Whole `bytes` that are known to say `answer`, such as a stored response.
    #[doc(hidden)]
    pub fn of_answer(bytes: Bytes, answer: Arc<Answer>) -> Self {
        let whole = Whole::new(bytes);
        whole.set_answer(answer);
        Self::of_whole(whole)
    }

    /// Reads the body to its end and returns what it says. A stream that breaks off is an error, with its
    /// [partial text](Failure::partial_text).
    pub async fn into_answer(mut self) -> Result<Answer, Failure> {
        while poll_fn(|cx| self.poll_answer(cx))
            .await
            .transpose()?
            .is_none()
        {}
        let answer = self.shared_answer().cloned().ok_or_else(unread)?;
        drop(self);
        Ok(Arc::unwrap_or_clone(answer))
    }

    /// The next run of text: all of it for a whole answer, and what has arrived for a stream.
    pub async fn next_text(&mut self) -> Option<Result<String, Failure>> {
        match &mut self.0 {
            Inner::Events(events) => poll_fn(|cx| events.poll_text(cx)).await,
            Inner::Whole { whole, sent } if !*sent => {
                *sent = true;
                Some(
                    whole
                        .answer()
                        .map(|answer| answer.text().into_owned())
                        .ok_or_else(unread),
                )
            }
            Inner::Whole { .. } => None,
            Inner::Raw(_) => {
                self.0 = Inner::Whole {
                    whole: Whole::new(Bytes::new()),
                    sent: true,
                };
                Some(Err(unread()))
            }
        }
    }

    /// Calls `hook` exactly once: now for a whole body, else when the body completes, fails or is dropped.
    ///
    /// Hooks run in the order given, and before a stream's last event is passed on.
    pub fn on_end(&mut self, hook: impl FnOnce(&BodyEnd<'_>) + Send + 'static) {
        match &mut self.0 {
            Inner::Whole { whole, .. } => {
                hook(&BodyEnd::completed(whole.answer().map(|answer| &**answer)))
            }
            Inner::Events(events) => events.hooks.push(Hook::Observe(Box::new(hook))),
            Inner::Raw(raw) => raw.hooks.push(Hook::Observe(Box::new(hook))),
        }
    }

    /// Has `check` judge a stream that arrives whole, before its finish reason is passed on. If it objects,
    /// the stream ends in an error event, and later hooks see the failure. Other bodies ignore this.
    #[doc(hidden)]
    pub fn check_stream(
        &mut self,
        check: impl FnOnce(Arc<Answer>) -> BoxFuture<'static, Result<(), Failure>> + Send + 'static,
    ) {
        if let Inner::Events(events) = &mut self.0 {
            events.hooks.push(Hook::Check(Box::new(check)));
        }
    }

    /// Reads a stream to its end, running its hooks, but keeps every event for the caller.
    #[doc(hidden)]
    pub async fn buffer_stream(&mut self) -> Result<(), Failure> {
        match &mut self.0 {
            Inner::Events(events) => poll_fn(|cx| events.poll_buffer(cx)).await,
            _ => Ok(()),
        }
    }

    /// Has `edit` see each frame of a stream on its way out, and replace it if it gives a new one.
    pub(crate) fn edit_frames(
        &mut self,
        edit: impl FnMut(&[u8]) -> Option<String> + Send + 'static,
    ) {
        if let Inner::Events(events) = &mut self.0 {
            events.hooks.push_editor(Box::new(edit));
        }
    }

    /// Keeps a stream's bytes for [`BodyEnd::transcript`], unless they grow past `limit`.
    #[doc(hidden)]
    pub fn keep_transcript(&mut self, limit: usize) {
        if let Inner::Events(events) = &mut self.0 {
            events.keep_transcript(limit);
        }
    }

    pub(crate) fn limit_idle(&mut self, limit: Duration) {
        match &mut self.0 {
            Inner::Whole { .. } => {}
            Inner::Events(events) => events.source.limit_idle(limit),
            Inner::Raw(raw) => raw.source.limit_idle(limit),
        }
    }

    /// Decodes this body as an event stream.
    pub(crate) fn decode(&mut self, events: impl FnOnce(raw::Source) -> Events) {
        let source = match std::mem::take(self).0 {
            Inner::Raw(mut raw) if raw.hooks.is_empty() => std::mem::take(&mut raw.source),
            other => raw::Source::new(Box::pin(Self(other))),
        };
        self.0 = Inner::Events(Box::new(events(source)));
    }

    pub(crate) fn events_mut(&mut self) -> Option<&mut Events> {
        if let Inner::Events(events) = &mut self.0 {
            Some(events)
        } else {
            None
        }
    }

    /// Makes a `content-length` among `headers` true of this body.
    pub(crate) fn correct_length(&self, headers: &mut HeaderMap) {
        match &self.0 {
            Inner::Whole { whole, .. } => {
                if let Some(length) = headers.get_mut(header::CONTENT_LENGTH) {
                    *length = whole.bytes().len().into();
                }
            }
            Inner::Events(_) => drop(headers.remove(header::CONTENT_LENGTH)),
            Inner::Raw(_) => {}
        }
    }

    /// A 200 response with this body as `application/json`.
    #[doc(hidden)]
    pub fn into_json_response(self) -> http::Response<Self> {
        self.into_response(JSON)
    }

    pub(crate) fn into_response(self, content_type: &'static str) -> http::Response<Self> {
        let mut response = http::Response::new(self);
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}

fn unread() -> Failure {
    Failure::new(
        Kind::Unsupported,
        "the body is not an answer that a layer has read; middleware outside the layers may have wrapped it",
    )
}

/// The media type without its parameters; empty if there is none.
pub(crate) fn content_type(headers: &HeaderMap) -> &str {
    let value = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    value
        .split_once(';')
        .map_or(value, |(media_type, _)| media_type)
        .trim()
}

fn downcast<From: 'static, To: 'static>(value: From) -> Result<To, From> {
    let mut slot = Some(value);
    let cast = (&mut slot as &mut dyn Any)
        .downcast_mut::<Option<To>>()
        .and_then(Option::take);
    cast.ok_or_else(|| slot.expect("a failed cast leaves the value in place"))
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        match &mut self.0 {
            Inner::Whole { whole, sent } => {
                let unsent = !std::mem::replace(sent, true) && !whole.bytes().is_empty();
                Poll::Ready(unsent.then(|| Ok(Frame::data(whole.bytes().clone()))))
            }
            Inner::Events(events) => events
                .poll_bytes(cx)
                .map(|bytes| bytes.map(Frame::data).map(Ok)),
            Inner::Raw(raw) => raw.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Inner::Whole { whole, sent } => *sent || whole.bytes().is_empty(),
            Inner::Events(events) => events.is_drained(),
            Inner::Raw(raw) => raw.source.is_over(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Inner::Whole { whole, sent } => {
                SizeHint::with_exact(if *sent { 0 } else { whole.bytes().len() as u64 })
            }
            Inner::Events(_) => SizeHint::new(),
            Inner::Raw(raw) => raw.source.size_hint(),
        }
    }
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

macro_rules! body_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Body {
            fn from(bytes: $source) -> Self {
                Self::of_whole(Whole::new(bytes.into()))
            }
        }
    )*};
}

body_from!(Bytes, Vec<u8>, String, &'static str, &'static [u8]);

impl From<serde_json::Value> for Body {
    fn from(json: serde_json::Value) -> Self {
        llm_wire::json::to_bytes(&json).into()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("bytes", &self.as_bytes().map(Bytes::len))
            .finish_non_exhaustive()
    }
}
