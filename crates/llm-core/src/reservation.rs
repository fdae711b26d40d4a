//! What the layers that keep budgets tell each other.

use std::{fmt, sync::Arc, time::Duration};

use futures_core::future::BoxFuture;

use crate::{Failure, Price, Usage};

/// What a call is expected to use. All counts are tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Forecast {
    /// The prompt.
    pub input: u64,
    /// The cap on the answer that would be sent.
    pub cap: Option<u64>,
    /// Whether a lower cap can be sent instead.
    pub can_lower_cap: bool,
    /// The length of a typical answer, within the cap.
    pub typical_output: u64,
    /// About the length of the route's longest recent answer.
    pub longest_output: u64,
    /// The length to allow for while the route has given too few answers to go by.
    pub assumed_output: u64,
    /// The price of the route.
    pub price: Option<Price>,
}

/// What is set aside for a request in the budgets that admitted it. `llm-limit` implements it.
///
/// The layer that admits a request leaves its reservation in the context. A layer further in,
/// which knows the route, takes it over for each attempt, so that only the innermost one charges anything.
pub trait Reservation: fmt::Debug + Send + Sync {
    /// Whether this draws on the budget with the given id.
    fn draws_on(&self, budget: [u8; 16]) -> bool;

    /// Reserves for one attempt in the same budgets, waiting up to `patience` for other calls to settle.
    fn take_over(
        &self,
        forecast: Forecast,
        patience: Duration,
    ) -> BoxFuture<'_, Result<Arc<dyn Reservation>, Failure>>;

    /// The output cap that the budgets can pay for, if that is lower than the request's.
    fn lowered_cap(&self) -> Option<u64>;

    /// Frees what is set aside and charges `calls`, unless this reservation was taken over.
    fn settle(&self, calls: &[(Usage, Option<Price>)]);
}
