//! Carries a request's context from one layer on a user's own types to the next.
//!
//! Those requests have no extensions to hold it. So it is on offer only while the outer layer is inside its
//! inner service's `call`, where no other request can run.

use std::{
    cell::Cell,
    sync::{Arc, OnceLock},
};

use crate::{Context, Failure};

tokio::task_local! {
    static OFFER: Cell<Offer>;
}

#[derive(Default)]
struct Offer {
    cx: Option<Context>,
    refusal: Refusal,
}

/// What an inner layer refused, for the outer one, which would otherwise see only the user's own error.
#[derive(Clone, Default)]
pub(super) struct Refusal(Option<Arc<OnceLock<Failure>>>);

impl Refusal {
    pub(super) fn tell(&self, failure: &Failure) {
        self.0.as_ref().map(|told| told.get_or_init(|| failure.clone()));
    }

    pub(super) fn failure(&self) -> Option<Failure> {
        self.0.as_ref()?.get().cloned()
    }
}

/// Runs `call` with `cx` on offer. If a layer accepts it, `refusal` will hear from that layer.
pub(super) fn offer<T>(cx: &Context, refusal: &mut Refusal, call: impl FnOnce() -> T) -> T {
    OFFER.sync_scope(Cell::new(Offer { cx: Some(cx.clone()), ..Offer::default() }), || {
        let called = call();
        *refusal = OFFER.with(Cell::take).refusal;
        called
    })
}

/// The context on offer, or else a new one.
pub(super) fn accept() -> (Context, Refusal) {
    let accept = |slot: &Cell<Offer>| {
        let mut offer = slot.take();
        let accepted = offer.cx.take().map(|cx| {
            offer.refusal = Refusal(Some(Arc::default()));
            (cx, offer.refusal.clone())
        });
        slot.set(offer);
        accepted
    };
    OFFER.try_with(accept).ok().flatten().unwrap_or_default()
}
