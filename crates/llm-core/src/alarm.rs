//! Timers that seldom ring, such as deadlines.
//!
//! Setting or cancelling one of tokio's timers takes a lock that all its threads share. So a timer that is done
//! with stays set, and serves the next request for as long as it is not due later than that one needs.

use std::{
    cell::RefCell,
    pin::{Pin, pin},
    task::{Context, Poll, Waker, ready},
};

use tokio::{
    runtime::{Handle, Id},
    task::coop::unconstrained,
    time::{Instant, Sleep, sleep_until},
};

const MAX_SPARE: usize = 256;

thread_local! {
    static SPARE: RefCell<Vec<Timer>> = const { RefCell::new(Vec::new()) };
}

struct Timer {
    runtime: Id,
    sleep: Pin<Box<Sleep>>,
    /// Whom it will wake, so that the same task need not tell it again.
    waker: Option<Waker>,
}

/// It takes a timer when it is first polled.
#[derive(Default)]
pub(crate) struct Alarm(Option<Timer>);

impl Alarm {
    /// Ready once `at` has come. It may differ from poll to poll.
    pub(crate) fn poll_at(&mut self, cx: &mut Context<'_>, at: Instant) -> Poll<()> {
        let Timer { sleep, waker, .. } = self.0.get_or_insert_with(|| Timer::new(at));
        let rings_in_time = sleep.deadline() <= at && !sleep.is_elapsed();
        if rings_in_time
            && waker
                .as_ref()
                .is_some_and(|waker| waker.will_wake(cx.waker()))
        {
            return Poll::Pending;
        }
        *waker = Some(cx.waker().clone());
        loop {
            if sleep.deadline() <= at {
                // Outside the task's budget, or work that uses all of it would keep its deadline from being seen.
                ready!(pin!(unconstrained(sleep.as_mut())).poll(cx));
                if sleep.deadline() == at {
                    return Poll::Ready(());
                }
            }
            sleep.as_mut().reset(at);
        }
    }
}

impl Timer {
    fn new(at: Instant) -> Self {
        let runtime = Handle::current().id();
        let spare = SPARE
            .try_with(|spare| spare.borrow_mut().pop())
            .ok()
            .flatten();
        // A runtime that has shut down has rung all its timers, so its id cannot mislead.
        let spare = spare.filter(|timer| timer.runtime == runtime && !timer.sleep.is_elapsed());
        spare.unwrap_or_else(|| Self {
            runtime,
            sleep: Box::pin(sleep_until(at)),
            waker: None,
        })
    }
}

impl Drop for Alarm {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            // A thread that is exiting keeps none.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MAX_SPARE {
                    spare.extend(self.0.take());
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, time::Duration};

    use tokio::runtime::{Builder, Runtime};

    use super::*;
    use crate::until;

    /// How long work of `seconds` runs under a limit.
    async fn runs_for(seconds: Option<u64>, limit: u64) -> u64 {
        let started = Instant::now();
        let work = Box::pin(async {
            match seconds {
                Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
                None => pending().await,
            }
        });
        until(work, || started + Duration::from_secs(limit)).await;
        started.elapsed().as_secs()
    }

    fn paused() -> Runtime {
        Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    }

    #[test]
    fn a_timer_left_set_for_sooner_or_later_rings_at_the_new_time() {
        paused().block_on(async {
            for (left_for, limit) in [(10, 60), (60, 10), (11, 10)] {
                assert_eq!(runs_for(Some(1), left_for).await, 1);
                assert_eq!(runs_for(None, limit).await, limit);
            }
            assert_eq!(SPARE.with_borrow(Vec::len), 1);
        });
    }

    #[test]
    fn work_that_never_rests_still_meets_its_deadline() {
        paused().block_on(async {
            let started = Instant::now();
            let busy = pin!(async {
                for _ in 0..100_000 {
                    tokio::task::coop::consume_budget().await;
                }
            });
            let limit = Duration::from_secs(1);
            let (ended, ()) = tokio::join!(
                until(busy, || started + limit),
                unconstrained(tokio::time::advance(limit))
            );
            assert_eq!(ended, None);
        });
    }

    #[test]
    fn a_timer_left_by_an_idle_or_ended_runtime_is_not_relied_on() {
        let idle = paused();
        assert_eq!(idle.block_on(runs_for(Some(1), 5)), 1);
        for _ in 0..2 {
            let runtime = paused();
            assert_eq!(runtime.block_on(runs_for(None, 20)), 20);
            assert_eq!(runtime.block_on(runs_for(Some(1), 5)), 1);
        }
    }
}
