use std::{future::poll_fn, pin::Pin, task::Poll, time::Duration};

use tokio::time::Instant;

use crate::alarm::Alarm;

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
        Self {
            at,
            callers_own: true,
        }
    }

    pub(crate) fn of_policy(at: Instant) -> Self {
        Self {
            at,
            callers_own: false,
        }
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
pub fn until<F: Future + Unpin>(
    mut work: F,
    at: impl FnOnce() -> Instant,
) -> impl Future<Output = Option<F::Output>> {
    let (mut at, mut due, mut alarm) = (Some(at), None, Alarm::default());
    poll_fn(move |cx| {
        if let Poll::Ready(output) = Pin::new(&mut work).poll(cx) {
            return Poll::Ready(Some(output));
        }
        due = at.take().map(|at| at()).or(due);
        due.map_or(Poll::Pending, |due| alarm.poll_at(cx, due))
            .map(|()| None)
    })
}
