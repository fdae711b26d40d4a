use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;

/// `start + delay`, without the panic that a huge delay from a setting or a provider would cause.
pub fn later(start: Instant, delay: Duration) -> Instant {
    const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    start + delay.min(FOREVER)
}

/// When the answer, or a stream's first content, is due. Insert one as a request extension to shorten
/// the deadline of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    at: Instant,
    callers_own: bool,
}

impl Deadline {
    /// A caller's deadline, `limit` from now.
    pub fn after(limit: Duration) -> Self {
        Self::at(later(Instant::now(), limit))
    }

    /// A caller's deadline.
    pub fn at(at: Instant) -> Self {
        Self { at, callers_own: true }
    }

    pub(crate) fn of_policy(at: Instant) -> Self {
        Self { at, callers_own: false }
    }

    /// The moment it passes.
    pub fn instant(self) -> Instant {
        self.at
    }

    /// The time left; zero once it has passed.
    pub fn remaining(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Whether one caller chose it, so that missing it says nothing about a route.
    pub fn is_callers_own(self) -> bool {
        self.callers_own
    }

    pub(crate) fn or_sooner(self, other: Option<Self>) -> Self {
        other.filter(|other| other.at < self.at).unwrap_or(self)
    }
}

/// Runs `work` until the moment that `at` gives; `None` if that comes first. The work is left as it is, to
/// go on with or to drop. Work that is ready at once costs no clock reading and no timer.
pub async fn until<F: Future + Unpin>(mut work: F, at: impl FnOnce() -> Instant) -> Option<F::Output> {
    match poll_fn(|cx| Poll::Ready(Pin::new(&mut work).poll(cx))).await {
        Poll::Ready(output) => Some(output),
        Poll::Pending => {
            let mut timer = pin!(tokio::time::sleep_until(at()));
            // The work has just been polled, and polling it again would repeat that at every level.
            let mut just_polled = true;
            let race = |cx: &mut Context<'_>| {
                if !std::mem::take(&mut just_polled)
                    && let Poll::Ready(output) = Pin::new(&mut work).poll(cx)
                {
                    return Poll::Ready(Some(output));
                }
                timer.as_mut().poll(cx).map(|()| None)
            };
            poll_fn(race).await
        }
    }
}
