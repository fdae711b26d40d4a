//! Cache, retry, circuit breaker, fallback and validation for LLM calls, assembled as one tower layer.
//!
//! The caller gets a usable answer in time or an honest error, never a wrong, partial or other tenant's one.
//!
//! ```
//! use std::time::Duration;
//!
//! use llm_mock::{Mock, Reply};
//! use llm_stack::{CacheLayer, Route, Stack};
//! use tower::{Layer, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let stack = Stack::builder()
//!     .route(Route::new("main/large"))
//!     .route(Route::new("spare/small"))
//!     .deadline(Duration::from_secs(8))
//!     .cache(CacheLayer::new(Duration::from_secs(600)))
//!     .build()?;
//! // In production the backend is `HttpBackend`, or any HTTP service of your own.
//! let service = stack.layer(Mock::new([Reply::hang(), Reply::text("Hello")]));
//!
//! let response = service.oneshot(llm_mock::chat("Hi")).await?;
//! assert_eq!(response.headers()["x-llm-trail"], "main/large=timeout, spare/small=ok");
//! assert_eq!(response.into_body().into_answer().await?.text(), "Hello");
//! # Ok(()) }
//! ```
//!
//! The layers run in this order, from the caller to the backend:
//!
//! ```text
//! observe > degrade > cache > semantic > deadline > tenant quota and budget > fallback >
//!     for each route: validate > shrink > retry > breaker > route limit > attempt timeout > translate
//! ```

mod builder;
#[cfg(feature = "toml")]
pub mod config;
mod order;
mod preset;
mod route_layers;
mod set;
mod shared;
mod stack;

pub use llm_breaker::{BreakerLayer, Circuits, Health};
pub use llm_cache::{CacheLayer, CacheStore, Invalidator, Normalise, Selector};
pub use llm_core::{
    Answer, Api, Body, ConfigError, Context, Custom, Deadline, Failure, Kind, Layer, Limits, ObserveLayer,
    Price, Report, Request, ResponseExt, Route, Scope, Served, Signals, Usage, Wire,
};
pub use llm_fallback::{DegradeLayer, FallbackLayer, Hedge, Link, Order};
pub use llm_limit::{Budget, Counters, Limit, LimitLayer, Per, Quota, QuotaLayer};
#[cfg(feature = "client")]
pub use llm_provider::HttpBackend;
pub use llm_provider::PromptCacheLayer;
#[cfg(feature = "redis")]
pub use llm_redis::{Redis, RedisOptions};
pub use llm_retry::{Growth, Jitter, RetryLayer, ShrinkLayer, TimeoutLayer};
#[cfg(feature = "semantic")]
pub use llm_semantic::{self as semantic, SemanticLayer};
pub use llm_validate::ValidateLayer;

pub use crate::{
    builder::StackBuilder,
    preset::Preset,
    route_layers::RouteLayers,
    shared::Shared,
    stack::{Stack, Stacked},
};
