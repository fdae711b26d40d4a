use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use llm_core::saturating_add;
use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, timeout, timeout_at},
};

/// There is no room yet.
#[derive(Clone, Copy)]
pub(crate) struct NoRoom {
    /// Nothing can make room sooner than this.
    pub(crate) at_least: Duration,
    /// When to try again, unless woken before.
    pub(crate) retry_in: Duration,
}

/// A first come, first served queue. Only the request at its head tries to get room.
#[derive(Default)]
pub(crate) struct WaitQueue {
    waiting: AtomicU32,
    head: Mutex<()>,
    changed: Notify,
}

/// Counts a request as waiting until it is dropped.
struct Waiter<'a>(&'a AtomicU32);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl WaitQueue {
    /// Waits for its turn and then until `try_acquire` finds room. The error is the least further wait.
    ///
    /// `try_acquire` is told how many requests are ahead, and must take nothing unless that is none.
    pub(crate) async fn acquire<T, F: Future<Output = Result<T, NoRoom>>>(
        &self,
        give_up: Instant,
        max_queue: u32,
        try_acquire: impl Fn(u32) -> F,
    ) -> Result<T, Duration> {
        let is_hopeless =
            |no_room: NoRoom| saturating_add(Instant::now(), no_room.at_least) >= give_up;
        let no_room = match try_acquire(self.waiting.load(SeqCst)).await {
            Ok(room) => return Ok(room),
            Err(no_room) => no_room,
        };
        let ahead = self.waiting.fetch_add(1, SeqCst);
        let _waiter = Waiter(&self.waiting);
        if ahead >= max_queue || is_hopeless(no_room) {
            return Err(no_room.at_least);
        }
        let at_the_head = async {
            let _head = self.head.lock().await;
            loop {
                let no_room = match try_acquire(0).await {
                    Ok(room) => return Ok(room),
                    Err(no_room) => no_room,
                };
                if is_hopeless(no_room) {
                    return Err(no_room.at_least);
                }
                let _ = timeout(no_room.retry_in, self.changed.notified()).await;
            }
        };
        let in_time = timeout_at(give_up, at_the_head).await;
        in_time.unwrap_or(Err(Duration::ZERO))
    }

    /// Has the request at the head try again.
    pub(crate) fn wake(&self) {
        if self.waiting.load(SeqCst) > 0 {
            self.changed.notify_one();
        }
    }
}
