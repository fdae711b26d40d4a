//! Carries a request's context from one layer on a user's own types to the next.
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

thread_local! {
    static OFFER: Cell<Offer> = const { Cell::new(Offer::None) };
    /// Kept for the next call, which then allocates none.
    static SPARE_SLOTS: RefCell<Vec<Slot>> = const { RefCell::new(Vec::new()) };
}

enum Offer {
    None,
    Open(Context),
    Accepted(Slot),
}

/// What an inner layer refused, for the outer one, which would otherwise see only the user's own error.
#[derive(Default)]
pub(super) struct Refusal(Option<Slot>);

impl Refusal {
    pub(super) fn tell(&self, failure: &Failure) {
        self.0.as_ref().map(|told| told.get_or_init(|| failure.clone()));
    }

    #[inline]
    pub(super) fn into_failure(self) -> Option<Failure> {
        let slot = self.0?;
        let is_last_holder = Arc::strong_count(&slot) == 1;
        // So that whatever the other holder told before it let go is seen.
        atomic::fence(Acquire);
        let failure = slot.get().cloned();
        if is_last_holder && failure.is_none() {
            SPARE_SLOTS.with_borrow_mut(|spare| (spare.len() < MAX_SPARE_SLOTS).then(|| spare.push(slot)));
        }
        failure
    }
}

/// Puts the earlier offer back, even if the call panics.
struct Withdraw(Offer);

impl Drop for Withdraw {
    #[inline]
    fn drop(&mut self) {
        OFFER.set(std::mem::replace(&mut self.0, Offer::None));
    }
}

/// Runs `call` with `cx` on offer. If a layer accepts it, the refusal will hear from that layer.
#[inline]
pub(super) fn offer<T>(cx: &Context, call: impl FnOnce() -> T) -> (T, Refusal) {
    let _earlier = Withdraw(OFFER.replace(Offer::Open(cx.clone())));
    let called = call();
    match OFFER.replace(Offer::None) {
        Offer::Accepted(slot) => (called, Refusal(Some(slot))),
        _ => (called, Refusal(None)),
    }
}

/// The context on offer, or else a new one.
#[inline]
pub(super) fn accept() -> (Context, Refusal) {
    OFFER.with(|offer| match offer.replace(Offer::None) {
        Offer::Open(cx) => {
            let slot = SPARE_SLOTS.with_borrow_mut(Vec::pop).unwrap_or_default();
            offer.set(Offer::Accepted(slot.clone()));
            (cx, Refusal(Some(slot)))
        }
        other => {
            offer.set(other);
            Default::default()
        }
    })
}
