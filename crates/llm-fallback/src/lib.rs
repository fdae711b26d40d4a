//! An ordered chain of routes, hedging, and a marked stand-in answer for when every route fails.
//!
//! ```
//! use llm_fallback::{DegradeLayer, FallbackLayer, Route};
//! use llm_mock::{Mock, Reply};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let provider = Mock::new([Reply::status(503), Reply::text("Hello")]);
//! let service = ServiceBuilder::new()
//!     .layer(DegradeLayer::text("An agent will reply shortly."))
//!     .layer(FallbackLayer::new([Route::new("main/large"), Route::new("spare/small")])?)
//!     .service(provider);
//!
//! let response = service.oneshot(llm_mock::chat("Hi")).await?;
//! assert_eq!(response.headers()["x-llm-served"], "fallback");
//! assert_eq!(response.headers()["x-llm-trail"], "main/large=overloaded, spare/small=ok");
//! # Ok(()) }
//! ```
//!
//! Layers inside the chain run once for each route, so put retry, breaker and validation there.

mod chain;
mod degrade;
#[cfg(feature = "http")]
mod degrade_http;
mod failures;
mod latency;
mod layer;
mod link;
mod overlap;
mod patience;
mod plan;
mod queue;
mod race;
mod runner;
mod samples;

pub use llm_core::common::*;
#[cfg(feature = "http")]
pub use llm_http::common::*;

pub use crate::{
    chain::FallbackEvent, degrade::DegradeLayer, layer::FallbackLayer, link::Link, overlap::Hedge,
    plan::Order,
};
#[cfg(feature = "http")]
pub use crate::{degrade_http::DegradeService, layer::FallbackService};
