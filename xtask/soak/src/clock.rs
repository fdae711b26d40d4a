//! A clock that stops while this process does. Its callers and providers then stand still, which is no
//! fault of the gateway. A stall of the gateway alone counts in full.

use std::{cell::Cell, convert::Infallible, pin::pin, time::Duration};

use tokio::time::{Instant, sleep, timeout};

const TICK: Duration = Duration::from_millis(20);
/// The most that counts of the time between two ticks.
const LONGEST_GAP: Duration = Duration::from_millis(100);

/// The latest tick, and the time that had counted by then.
pub(crate) struct Clock(Cell<(Instant, Duration)>);

impl Clock {
    pub(crate) fn new() -> Self {
        Self(Cell::new((Instant::now(), Duration::ZERO)))
    }

    pub(crate) async fn run(&self) -> Infallible {
        loop {
            sleep(TICK).await;
            self.0.set((Instant::now(), self.now()));
        }
    }

    pub(crate) fn now(&self) -> Duration {
        let (tick, counted) = self.0.get();
        counted + tick.elapsed().min(LONGEST_GAP)
    }

    pub(crate) async fn timeout<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let (due, mut future) = (self.now() + limit, pin!(future));
        loop {
            if let Ok(output) = timeout(due.checked_sub(self.now())?, &mut future).await {
                return Some(output);
            }
        }
    }
}
