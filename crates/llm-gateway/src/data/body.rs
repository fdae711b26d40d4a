//! The body of the gateway's responses.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body::{Frame, SizeHint};
use llm_stack::{Body, Failure};
use tokio::time::{Instant, Sleep, sleep};

use crate::share::RequestPermit;

/// The body of a [`GatewayService`](crate::GatewayService)'s response. Dropping it stops the provider's call.
pub struct ResponseBody {
    source: Source,
    keep_alive: Option<KeepAlive>,
    _permit: Option<RequestPermit>,
}

enum Source {
    /// The response's head has gone out while the stack is still at work.
    Pending(BoxFuture<'static, Body>),
    Ready(Body),
}

/// Breaks the silences of an event stream.
pub(super) struct KeepAlive {
    bytes: &'static [u8],
    interval: Duration,
    timer: Pin<Box<Sleep>>,
    /// Whether all that has been sent is whole events. A keep-alive in the middle of one would corrupt it.
    is_between_events: bool,
}

impl KeepAlive {
    /// Sends `bytes` after `first`, and then after each `interval` of silence.
    pub(super) fn new(bytes: &'static [u8], first: Duration, interval: Duration) -> Self {
        Self {
            bytes,
            interval,
            timer: Box::pin(sleep(first)),
            is_between_events: true,
        }
    }

    fn note_sent(&mut self, data: &[u8]) {
        self.is_between_events = data.ends_with(b"\n\n") || data.ends_with(b"\r\n\r\n");
        self.timer.as_mut().reset(Instant::now() + self.interval);
    }

    fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<Bytes> {
        if !self.is_between_events {
            return Poll::Pending;
        }
        ready!(self.timer.as_mut().poll(cx));
        self.note_sent(self.bytes);
        Poll::Ready(Bytes::from_static(self.bytes))
    }
}

impl ResponseBody {
    pub(super) fn new(body: Body) -> Self {
        Self::of(Source::Ready(body))
    }

    pub(super) fn pending(body: BoxFuture<'static, Body>) -> Self {
        Self::of(Source::Pending(body))
    }

    fn of(source: Source) -> Self {
        Self {
            source,
            keep_alive: None,
            _permit: None,
        }
    }

    pub(super) fn with_keep_alive(mut self, keep_alive: KeepAlive) -> Self {
        self.keep_alive = Some(keep_alive);
        self
    }

    /// Keeps `permit` until this body is dropped.
    pub(super) fn hold(&mut self, permit: RequestPermit) {
        self._permit = Some(permit);
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        loop {
            match &mut self.source {
                Source::Pending(body) => {
                    self.source = Source::Ready(ready!(body.as_mut().poll(cx)))
                }
                Source::Ready(body) => return http_body::Body::poll_frame(Pin::new(body), cx),
            }
        }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let polled = self.poll_source(cx);
        let Some(keep_alive) = &mut self.keep_alive else {
            return polled;
        };
        let Poll::Ready(frame) = polled else {
            let bytes = ready!(keep_alive.poll_due(cx));
            return Poll::Ready(Some(Ok(Frame::data(bytes))));
        };
        if let Some(Ok(frame)) = &frame
            && let Some(data) = frame.data_ref()
        {
            keep_alive.note_sent(data);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.source, Source::Ready(body) if body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Ready(body) if self.keep_alive.is_none() => body.size_hint(),
            _ => SizeHint::new(),
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
