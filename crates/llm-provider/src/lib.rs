//! The provider's end of llm-stack: the HTTP backend, translation between wire formats, and prompt-cache marks.
//!
//! ```
//! use llm_fallback::FallbackLayer;
//! use llm_mock::{Mock, Reply};
//! use llm_provider::{Api, Route, TranslateLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // In production this is `HttpBackend::new()`.
//! let backend = Mock::new([Reply::text("Hello")]);
//! let service = ServiceBuilder::new()
//!     .layer(FallbackLayer::new([Route::new("local/claude").api(Api::Anthropic)])?)
//!     .layer(TranslateLayer::new())
//!     .service(backend.clone());
//!
//! let response = service.oneshot(llm_mock::chat("Hi")).await?;
//! assert_eq!(backend.requests()[0].uri().path(), "/v1/messages");
//! assert_eq!(response.into_body().into_answer().await?.text(), "Hello");
//! # Ok(()) }
//! ```
//!
//! The feature `client`, on by default, is `HttpBackend` and with it hyper and rustls. The feature `reqwest`
//! is `ReqwestBackend`, and `cloud` is `Cloud`.

mod catalog;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "cloud")]
mod cloud;
mod prompt_cache;
mod translate;
#[cfg(any(feature = "client", feature = "reqwest"))]
mod transport;
#[cfg(feature = "reqwest")]
mod via_reqwest;

pub use llm_core::common::*;
pub use llm_http::common::*;
pub use llm_wire::{Effort, Models, Profile};

#[cfg(feature = "client")]
pub use crate::client::HttpBackend;
#[cfg(feature = "cloud")]
pub use crate::cloud::Cloud;
#[cfg(feature = "reqwest")]
pub use crate::via_reqwest::ReqwestBackend;
pub use crate::{
    catalog::Catalog,
    prompt_cache::{PromptCacheLayer, PromptCacheService},
    translate::{TranslateLayer, TranslateService, unserved},
};
