use std::{
    pin::pin,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use llm_core::saturating_add;
use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, timeout_at},
};

/// There is no room yet.
#[derive(Clone, Copy)]
pub(crate) struct NoRoom {
    /// Nothing can make room sooner.
    pub(crate) at_least: Duration,
    /// When to look again, unless woken before.
    pub(crate) look_in: Duration,
}

/// A first come, first served queue. Only its head looks for room.
#[derive(Default)]
pub(crate) struct Line {
    waiting: AtomicU32,
    head: Mutex<()>,
    changed: Notify,
}

struct Place<'a>(&'a AtomicU32);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Line {
    /// Waits its turn and then until `look` finds room, or fails with the least further wait.
    ///
    /// `look` is told how many are ahead, and takes nothing unless that is none.
    pub(crate) async fn pass<T, F: Future<Output = Result<T, NoRoom>>>(
        &self,
        give_up: Instant,
        max_queue: u32,
        look: impl Fn(u32) -> F,
    ) -> Result<T, Duration> {
        let is_hopeless =
            |no_room: NoRoom| saturating_add(Instant::now(), no_room.at_least) >= give_up;
        let no_room = match look(self.waiting.load(SeqCst)).await {
            Ok(room) => return Ok(room),
            Err(no_room) => no_room,
        };
        let (ahead, _place) = (self.waiting.fetch_add(1, SeqCst), Place(&self.waiting));
        if ahead >= max_queue || is_hopeless(no_room) {
            return Err(no_room.at_least);
        }
        let turn = pin!(async {
            let _head = self.head.lock().await;
            loop {
                match look(0).await {
                    Ok(room) => return Ok(room),
                    Err(no_room) if is_hopeless(no_room) => return Err(no_room.at_least),
                    Err(no_room) => timeout_at(
                        saturating_add(Instant::now(), no_room.look_in),
                        pin!(self.changed.notified()),
                    )
                    .await
                    .ok(),
                };
            }
        });
        timeout_at(give_up, turn)
            .await
            .ok()
            .unwrap_or(Err(Duration::ZERO))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.load(SeqCst) == 0
    }

    /// Has the head look again.
    pub(crate) fn wake(&self) {
        if !self.is_empty() {
            self.changed.notify_one();
        }
    }
}
