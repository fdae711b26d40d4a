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
//! Only faults of the route count: a bad request, a refusal or a caller who leaves does not.

mod circuit;
mod circuits;
mod health;
mod layer;
mod machine;
mod permit;
mod record;
mod settings;

pub use llm_core::common::*;
pub use llm_http::common::*;

pub use crate::{
    circuits::{Changes, Circuits},
    health::{Change, CircuitId, Event, Health, RouteStatus, State},
    layer::{Breaker, BreakerLayer},
};
