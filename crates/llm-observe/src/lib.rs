//! Metrics, a span and a log line for every request, all made from its report when it ends.
//!
//! ```
//! use llm_mock::{Mock, Reply};
//! use llm_observe::ObserveLayer;
//! use tower::{Layer, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let observe = ObserveLayer::new("support").on_finish(|request| println!("{}", request.report.trail()));
//! let service = observe.layer(Mock::new([Reply::text("Hello")]));
//! service.oneshot(llm_mock::chat("Hi")).await?;
//! # Ok(()) }
//! ```

mod finished;
mod layer;
mod measure;
mod trace;

pub use llm_core::common::*;
pub use llm_http::common::*;

pub use crate::{
    finished::Finished,
    layer::{ObserveLayer, ObserveService},
};
