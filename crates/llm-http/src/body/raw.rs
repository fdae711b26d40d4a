use std::{
    mem::replace,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use llm_core::{Ending, Failure, saturating_add};
use sync_wrapper::SyncWrapper;
use tokio::time::{Instant, Sleep, sleep};

use super::hooks::Hooks;
use crate::BodyEnd;

type BoxBody = Pin<Box<dyn http_body::Body<Data = Bytes, Error = Failure> + Send>>;
type Polled = Poll<Option<Result<Frame<Bytes>, Failure>>>;

/// A foreign body, under an idle limit.
#[derive(Default)]
pub(crate) struct Source {
    body: Option<SyncWrapper<BoxBody>>,
    size_hint: SizeHint,
    idle: Option<Idle>,
}

struct Idle {
    limit: Duration,
    /// Made by the first wait.
    timer: Option<Pin<Box<Sleep>>>,
    /// Whether the timer counts the present wait. If not, the next wait resets it.
    is_running: bool,
}

impl Source {
    pub(super) fn new(body: BoxBody) -> Self {
        let size_hint = body.size_hint();
        Self {
            body: (!body.is_end_stream()).then(|| SyncWrapper::new(body)),
            size_hint,
            idle: None,
        }
    }

    pub(super) fn limit_idle(&mut self, limit: Duration) {
        let limit = self
            .idle
            .as_ref()
            .map_or(limit, |idle| idle.limit.min(limit));
        self.idle = Some(Idle {
            limit,
            timer: None,
            is_running: false,
        });
    }

    /// Restarts the idle clock. It runs only while we wait, so a slow reader is not the provider's fault.
    pub(super) fn note_progress(&mut self) {
        if let Some(idle) = &mut self.idle {
            idle.is_running = false;
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.body.is_none()
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        if self.is_over() {
            SizeHint::with_exact(0)
        } else {
            self.size_hint
        }
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled {
        let Some(body) = self.body.as_mut().map(SyncWrapper::get_mut) else {
            return Poll::Ready(None);
        };
        let frame = match (body.as_mut().poll_frame(cx), &mut self.idle) {
            (Poll::Ready(frame), _) => frame,
            (Poll::Pending, Some(idle)) => Some(Err(ready!(idle.poll_expired(cx)))),
            (Poll::Pending, None) => return Poll::Pending,
        };
        self.size_hint = body.size_hint();
        if !matches!(frame, Some(Ok(_))) || body.is_end_stream() {
            self.body = None;
        }
        Poll::Ready(frame)
    }

    /// Stops the provider's call.
    pub(super) fn abort(&mut self) {
        self.body = None;
    }

    /// Lets go of a body that has said all it had to. An HTTP/1 connection is reused only if its body is read
    /// to the end, which may trail the last event, so that gets a moment in the background.
    pub(super) fn release(&mut self) {
        const LINGER: Duration = Duration::from_millis(500);
        let Some(mut body) = self.body.take().map(SyncWrapper::into_inner) else {
            return;
        };
        if body
            .as_mut()
            .poll_frame(&mut Context::from_waker(Waker::noop()))
            .is_pending()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { drop(tokio::time::timeout(LINGER, body.frame()).await) });
        }
    }
}

impl Idle {
    fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(sleep(self.limit)));
        if !replace(&mut self.is_running, true) {
            let due = saturating_add(Instant::now(), self.limit);
            timer.as_mut().reset(due);
        }
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Failure::stalled(self.limit))
    }
}

/// Bytes that pass through unread.
pub(super) struct Raw {
    pub(super) source: Source,
    pub(super) hooks: Hooks,
}

impl Raw {
    pub(super) fn new(body: BoxBody) -> Self {
        Self {
            source: Source::new(body),
            hooks: Hooks::default(),
        }
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled {
        let frame = ready!(self.source.poll_frame(cx));
        self.source.note_progress();
        match &frame {
            Some(Err(failure)) => self
                .hooks
                .notify(&BodyEnd::new(Ending::Failed(failure), None)),
            // Nobody has to poll again after the last frame.
            _ if self.source.is_over() => self.hooks.notify(&BodyEnd::completed(None)),
            _ => {}
        }
        Poll::Ready(frame)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let ending = if self.source.is_over() {
            Ending::Completed
        } else {
            Ending::Dropped
        };
        self.hooks.notify(&BodyEnd::new(ending, None));
    }
}
