//! Carries a request's context from one layer on a user's own types to the next, and a refusal back.
//!
//! Those requests have no extensions to hold it. So it is on offer only while the outer layer is inside its
//! inner service's `call`, where no other request can run.

use std::{
    cell::{Cell, RefCell},
    sync::{
        Arc, OnceLock,
        atomic::{self, Ordering::Acquire},
    },
};

use crate::{Context, Failure};

/// More than the layers that anyone stacks.
const MAX_SPARE_SLOTS: usize = 16;

type Slot = Arc<OnceLock<Failure>>;

// Apart, since as one value they would be copied together, which stalls on the stores of its parts.
thread_local! {
    static IS_OFFERED: Cell<bool> = const { Cell::new(false) };
    static OFFERED: Cell<Context> = const { Cell::new(Context::EMPTY) };
    static ACCEPTED: Cell<Option<Slot>> = const { Cell::new(None) };
    /// Kept for the next call, which then allocates none.
    static SPARE_SLOTS: RefCell<Vec<Slot>> = const { RefCell::new(Vec::new()) };
}

/// What an inner layer refused, for the outer one, which would otherwise see only the user's own error.
#[derive(Default)]
pub(super) struct Refusal(Option<Slot>);

impl Refusal {
    pub(super) fn tell(&self, failure: &Failure) {
        self.0
            .as_ref()
            .map(|told| told.get_or_init(|| failure.clone()));
    }

    #[inline]
    pub(super) fn into_failure(self) -> Option<Failure> {
        let slot = self.0?;
        let is_last_holder = Arc::strong_count(&slot) == 1;
        // So that whatever the other holder told before it let go is seen.
        atomic::fence(Acquire);
        let failure = slot.get().cloned();
        if is_last_holder && failure.is_none() {
            SPARE_SLOTS
                .with_borrow_mut(|spare| (spare.len() < MAX_SPARE_SLOTS).then(|| spare.push(slot)));
        }
        failure
    }
}

/// The offer that stood before, which is put back even if the call panics.
struct Earlier {
    is_offered: bool,
    offered: Context,
    accepted: Option<Slot>,
}

impl Drop for Earlier {
    #[inline]
    fn drop(&mut self) {
        IS_OFFERED.set(self.is_offered);
        OFFERED.set(std::mem::take(&mut self.offered));
        ACCEPTED.set(self.accepted.take());
    }
}

/// Runs `call` with `cx` on offer. If a layer accepts it, `refusal` will hear from that layer.
#[inline]
pub(super) fn offer<T>(cx: &Context, refusal: &mut Refusal, call: impl FnOnce() -> T) -> T {
    let _earlier = Earlier {
        is_offered: IS_OFFERED.replace(true),
        offered: OFFERED.replace(cx.clone()),
        accepted: ACCEPTED.take(),
    };
    let called = call();
    refusal.0 = ACCEPTED.take();
    called
}

/// The context on offer, or else a new one.
#[inline]
pub(super) fn accept() -> (Context, Refusal) {
    if !IS_OFFERED.take() {
        return Default::default();
    }
    let slot = SPARE_SLOTS.with_borrow_mut(Vec::pop).unwrap_or_default();
    ACCEPTED.set(Some(slot.clone()));
    (OFFERED.take(), Refusal(Some(slot)))
}
