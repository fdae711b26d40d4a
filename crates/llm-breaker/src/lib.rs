//! A circuit breaker for each route and credential, and the pauses that a provider asks for.
//!
//! ```
//! use llm_breaker::{BreakerLayer, Health};
//! use llm_mock::{Mock, Reply};
//! use tower::{Layer, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let provider = Mock::new([Reply::status(503)]);
//! let breaker = BreakerLayer::new().failures(3);
//! let service = breaker.layer(provider.clone());
//!
//! for _ in 0..10 {
//!     service.clone().oneshot(llm_mock::chat("Hi")).await?;
//! }
//! assert_eq!(provider.calls(), 3);
//! assert_eq!(breaker.circuits().health("backend"), Health::Unhealthy);
//! # Ok(()) }
//! ```
//!
//! Only faults of the route count: a bad request, a refusal or a caller who leaves a route that works does not.

mod activity;
mod blame;
mod circuit;
mod circuits;
mod history;
mod keyed;
mod layer;
mod machine;
mod open;
mod partitions;
mod permit;
mod settings;
mod status;

pub use llm_core::common::*;
#[cfg(feature = "http")]
pub use llm_http::common::*;

#[doc(hidden)]
pub use crate::blame::Source;
#[cfg(feature = "http")]
pub use crate::layer::BreakerService;
pub use crate::{
    circuits::{Changes, Circuits},
    keyed::KeyedBreakerLayer,
    layer::BreakerLayer,
    status::{Change, CircuitId, Event, Health, RouteStatus, State},
};
