use std::{future::poll_fn, pin::Pin, task::Poll};

use llm_core::{Context, Protocol};
use tokio::time::{Instant, timeout_at};

use crate::{latency::Stopwatch, overlap::Reason, plan::Candidate};

/// A route that is running.
pub(crate) struct Runner<'a, P: Protocol, F> {
    pub(crate) candidate: Candidate<'a, P>,
    pub(crate) cx: Context,
    pub(crate) future: Pin<Box<F>>,
    pub(crate) stopwatch: Stopwatch<'a>,
    pub(crate) uses_callers_credential: bool,
    /// When the user's hedge is due.
    pub(crate) hedge_at: Option<Instant>,
    /// Why a second call was started beside this one.
    pub(crate) overlapped_for: Option<Reason>,
}

/// Waits for a call to end, and returns its index and outcome; `None` if `wake_at` comes first.
pub(crate) async fn first_to_end<P: Protocol, F: Future>(
    running: &mut [Runner<'_, P, F>],
    wake_at: Option<Instant>,
) -> Option<(usize, F::Output)> {
    let first = poll_fn(|cx| {
        for (index, runner) in running.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = runner.future.as_mut().poll(cx) {
                return Poll::Ready((index, outcome));
            }
        }
        Poll::Pending
    });
    match wake_at {
        Some(wake_at) => timeout_at(wake_at, first).await.ok(),
        None => Some(first.await),
    }
}

/// Has a call that is about to be dropped count as a timeout, unless it was late only for one caller's own deadline.
pub(crate) fn mark_timed_out<P: Protocol, F>(slow: &Runner<'_, P, F>) {
    let is_callers_hurry = slow.cx.deadline().is_some_and(|it| it.is_callers_own());
    if !is_callers_hurry {
        slow.cx.mark_timed_out();
    }
}
