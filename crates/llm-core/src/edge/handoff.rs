//! Carries a request's context from one layer on a user's own types to the next, and a refusal back.
//!
//! Those requests have no extensions to hold it. So it is on offer only while the outer layer is inside its
//! inner service's `call`, where no other request can run.

use std::{
    cell::Cell,
    num::NonZeroU64,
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

// Apart, since a pair would be copied as one and stall on the stores of its halves.
thread_local! {
    static OFFERED_CONTEXT: Cell<Context> = const { Cell::new(Context::EMPTY) };
    static OFFERED_TICKET: Cell<Option<Ticket>> = const { Cell::new(None) };
    static NEXT_TICKET: Cell<u64> = const { Cell::new(0) };
}

/// Lets an inner layer say what it refused to the outer one, which would otherwise see only the user's own error.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Ticket(NonZeroU64);

impl Ticket {
    /// Each thread draws numbers a block at a time.
    #[inline]
    pub(super) fn new() -> Self {
        const BLOCK: u64 = 1 << 20;
        static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
        let number = Some(NEXT_TICKET.get()).filter(|next| next % BLOCK != 0);
        let number = number.unwrap_or_else(|| NEXT_BLOCK.fetch_add(BLOCK, Relaxed));
        NEXT_TICKET.set(number + 1);
        Self(NonZeroU64::MIN.saturating_add(number))
    }

    pub(super) fn refuse(self, failure: &Failure) {
        REFUSALS.insert(self, failure.clone());
    }

    pub(super) fn refusal(self) -> Option<Failure> {
        REFUSALS.remove(&self).map(|(_, failure)| failure)
    }
}

/// Puts the earlier offer back, even if the call panics.
struct Withdraw(Context, Option<Ticket>);

impl Drop for Withdraw {
    #[inline]
    fn drop(&mut self) {
        OFFERED_CONTEXT.set(std::mem::take(&mut self.0));
        OFFERED_TICKET.set(self.1);
    }
}

/// Runs `call` with `cx` and `ticket` on offer.
#[inline]
pub(super) fn offer<T>(cx: &Context, ticket: Ticket, call: impl FnOnce() -> T) -> T {
    let _earlier = Withdraw(OFFERED_CONTEXT.replace(cx.clone()), OFFERED_TICKET.replace(Some(ticket)));
    call()
}

/// The context on offer with its ticket, or else a new one.
#[inline]
pub(super) fn accept() -> (Context, Option<Ticket>) {
    (OFFERED_CONTEXT.take(), OFFERED_TICKET.take())
}
