//! A request body that fails if it arrives too slowly.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use llm_stack::{Body, Failure, Kind};
use tokio::{
    runtime::Handle,
    time::{Instant, Sleep, sleep, timeout},
};

/// The average pace that a sender must keep up once its first `timeout` has passed.
const MIN_BYTES_PER_SECOND: f64 = 16_384.0;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Paced {
    body: Body,
    timeout: Duration,
    /// Started by the first wait. Each byte moves it later, but never more than `timeout` ahead.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Paced {
    pub(super) fn new(body: Body, timeout: Duration) -> Self {
        Self {
            body,
            timeout,
            timer: None,
        }
    }

    fn credit(&mut self, bytes: usize) {
        let Some(timer) = &mut self.timer else {
            return;
        };
        let earned = Duration::from_secs_f64(bytes as f64 / MIN_BYTES_PER_SECOND);
        let deadline = (timer.deadline() + earned).min(Instant::now() + self.timeout);
        timer.as_mut().reset(deadline);
    }
}

impl http_body::Body for Paced {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(cx) {
            match &frame {
                Some(Ok(frame)) => this.credit(frame.data_ref().map_or(0, Bytes::len)),
                _ => this.body = Body::default(),
            }
            return Poll::Ready(frame);
        }
        let timer = this
            .timer
            .get_or_insert_with(|| Box::pin(sleep(this.timeout)));
        ready!(timer.as_mut().poll(cx));
        this.body = Body::default();
        let failure = Failure::new(Kind::InvalidRequest, "the request body arrived too slowly");
        Poll::Ready(Some(Err(failure.with_status(StatusCode::REQUEST_TIMEOUT))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Closing a socket with unread bytes resets the connection, and a client that is still sending would see that
/// instead of the refusal. So the rest is read for a moment.
impl Drop for Paced {
    fn drop(&mut self) {
        if self.body.is_end_stream() {
            return;
        }
        let mut rest = mem::take(&mut self.body);
        if let Ok(runtime) = Handle::try_current() {
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(timeout(LINGER, discard));
        }
    }
}
