//! Holds LLM answers to a contract, so that the caller gets an answer of the right shape or an error.
//!
//! ```
//! use llm_mock::{Mock, Reply};
//! use llm_validate::{Kind, ResponseExt, ValidateLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let provider = Mock::new([Reply::text("Perhaps a refund?"), Reply::text("refund")]);
//! let service = ServiceBuilder::new().layer(ValidateLayer::new().labels(["refund", "other"])?).service(provider);
//!
//! let first = service.clone().oneshot(llm_mock::chat("Classify: I want my money back")).await?;
//! assert_eq!(first.error_for_failure().unwrap_err().kind(), Kind::InvalidOutput);
//!
//! let second = service.oneshot(llm_mock::chat("Classify: I want my money back")).await?;
//! assert_eq!(second.into_body().into_answer().await?.text(), "refund");
//! # Ok(()) }
//! ```
//!
//! A schema, JSON mode or a strict tool in the request is a contract too, with no configuration. Inside a
//! fallback chain, an answer that breaks the contract sends the request to the next route.

mod checks;
mod custom;
mod http;
mod layer;
mod rules;
mod schema;
mod settings;
mod shape;
mod store;
mod workers;

pub use llm_core::common::*;
pub use llm_http::common::*;

pub use crate::{
    layer::{ValidateLayer, ValidateService},
    store::SchemaStore,
};
