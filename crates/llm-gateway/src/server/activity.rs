//! Whether a connection is in use, so that an idle one can be closed without cutting an answer short.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// One connection's state. Clones share it.
#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

struct State {
    busy: usize,
    last_active: Instant,
}

/// Keeps a connection from counting as idle until it is dropped.
pub(super) struct Busy(Activity);

impl Activity {
    /// A new connection is idle until it has sent the whole head of a request.
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            busy: 0,
            last_active: Instant::now(),
        })))
    }

    pub(super) fn busy(&self) -> Busy {
        self.0.lock().busy += 1;
        Busy(self.clone())
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        let state = self.0.lock();
        (state.busy == 0).then_some(state.last_active)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.busy -= 1;
        state.last_active = Instant::now();
    }
}
