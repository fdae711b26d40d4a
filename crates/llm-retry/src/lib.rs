//! Retries that know why an LLM call failed, one deadline for the whole request, and attempt timeouts.
//!
//! ```
//! use std::time::Duration;
//!
//! use llm_mock::{Mock, Reply};
//! use llm_retry::{DeadlineLayer, RetryLayer, TimeoutLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let provider = Mock::new([Reply::status(503), Reply::hang(), Reply::text("Hello")]);
//! let service = ServiceBuilder::new()
//!     .layer(DeadlineLayer::new(Duration::from_secs(30)))
//!     .layer(RetryLayer::new())
//!     .layer(TimeoutLayer::new().attempt(Duration::from_secs(10)))
//!     .service(provider);
//!
//! let response = service.oneshot(llm_mock::chat("Hi")).await?;
//! assert_eq!(response.headers()["x-llm-trail"], "backend=overloaded, backend=timeout, backend=ok");
//! assert_eq!(response.into_body().into_answer().await?.text(), "Hello");
//! # Ok(()) }
//! ```
//!
//! A stream is retried unseen until its first content, and never after it.

mod backoff;
mod deadline;
mod decision;
mod retry;
mod shrink;
mod timeout;

pub use llm_core::common::*;
#[cfg(feature = "http")]
pub use llm_http::common::*;

pub use crate::{
    backoff::{Growth, Jitter},
    deadline::DeadlineLayer,
    retry::{RetryEvent, RetryLayer, RetryWithLayer},
    shrink::ShrinkLayer,
    timeout::TimeoutLayer,
};
#[cfg(feature = "http")]
pub use crate::{
    deadline::DeadlineService, retry::RetryService, shrink::ShrinkService, timeout::TimeoutService,
};
