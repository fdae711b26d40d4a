//! Carries a request's context from one layer on a user's own types to the next, and a refusal back.
//!
//! Those requests have no extensions to hold it. So it is on offer only while the outer layer is inside its
//! inner service's `call`, where no other request can run.

use std::{
    cell::Cell,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use quick_cache::sync::Cache;

use crate::{Context, Failure};

/// Refusals on their way out. Each is collected as its error arrives, which is nearly always at once. The cap
/// is for those whose error never does.
static REFUSALS: LazyLock<Cache<Ticket, Failure>> = LazyLock::new(|| Cache::new(4096));

thread_local! {
    static OFFER: Cell<Option<(Context, Ticket)>> = const { Cell::new(None) };
    static LAST_TICKET: Cell<Ticket> = const { Cell::new(Ticket { thread: 0, serial: 0 }) };
}

/// Lets an inner layer say what it refused to the outer one, which would otherwise see only the user's own error.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Ticket {
    thread: u64,
    serial: u64,
}

impl Ticket {
    #[inline]
    fn new() -> Self {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        let Self { thread, serial } = LAST_TICKET.get();
        let thread = if thread == 0 { THREADS.fetch_add(1, Relaxed) + 1 } else { thread };
        let ticket = Self { thread, serial: serial + 1 };
        LAST_TICKET.set(ticket);
        ticket
    }

    pub(super) fn refuse(self, failure: &Failure) {
        REFUSALS.insert(self, failure.clone());
    }

    pub(super) fn refusal(self) -> Option<Failure> {
        REFUSALS.remove(&self).map(|(_, failure)| failure)
    }
}

/// Puts the earlier offer back, even if the call panics.
struct Withdraw(Option<(Context, Ticket)>);

impl Drop for Withdraw {
    #[inline]
    fn drop(&mut self) {
        OFFER.set(self.0.take());
    }
}

/// Runs `call` with `cx` on offer. Returns a ticket too if a layer accepted it.
#[inline]
pub(super) fn offer<T>(cx: &Context, call: impl FnOnce() -> T) -> (T, Option<Ticket>) {
    let ticket = Ticket::new();
    let _earlier = Withdraw(OFFER.replace(Some((cx.clone(), ticket))));
    (call(), OFFER.take().is_none().then_some(ticket))
}

/// The context on offer with its ticket, or else a new one.
#[inline]
pub(super) fn accept() -> (Context, Option<Ticket>) {
    OFFER.take().map_or_else(Default::default, |(cx, ticket)| (cx, Some(ticket)))
}
