//! Cache, retry, circuit breaker, fallback and validation for LLM calls, assembled as one tower layer.
//!
//! The caller gets a usable answer in time or an honest error, never a wrong, partial or other tenant's one.
//!
//! ```
//! use std::time::Duration;
//!
//! use llm_mock::{Mock, Reply};
//! use llm_stack::{CacheLayer, Client, Route, Stack};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let stack = Stack::builder()
//!     .route(Route::new("main/large"))
//!     .route(Route::new("spare/small"))
//!     .deadline(Duration::from_secs(8))
//!     .cache(CacheLayer::new(Duration::from_secs(600)))
//!     .build()?;
//! // `Client::new(stack)` calls the providers themselves.
//! let client = Client::with_backend(stack, Mock::new([Reply::hang(), Reply::text("Hello")]));
//!
//! let answer = client.ask("Hi").await?;
//! assert_eq!(answer.text(), "Hello");
//! assert_eq!(answer.report().trail(), "main/large=timeout, spare/small=ok");
//! # Ok(()) }
//! ```
//!
//! A [`Stack`] is a tower `Layer`, so it also wraps any HTTP service, or [your own types](Stack::custom). With the
//! features `async-openai`, `reqwest` and `rig`, a [`Client`] plugs into those libraries.
//!
//! The layers run in this order, from the caller to the backend:
//!
//! ```text
//! observe > degrade > cache > semantic > deadline > tenant quota and budget > fallback >
//!     for each route: validate > shrink > retry > breaker > route limit > attempt timeout > translate > prompt cache
//! ```

mod adapters;
mod affinity;
mod answered;
mod client;
#[cfg(feature = "toml")]
pub mod config;
mod preset;
mod route_layers;
mod set;
mod shared;
mod stack;

pub use http;
pub use llm_breaker::{
    BreakerLayer, Change, Changes, CircuitId, Circuits, Event, Health, RouteStatus, State,
};
pub use llm_cache::{CacheLayer, CacheStore, Invalidator, Namespace, Normalise, Selector};
pub use llm_core::{Estimate, common::*};
pub use llm_fallback::{DegradeLayer, FallbackEvent, FallbackLayer, Hedge, Link, Order};
pub use llm_http::common::*;
pub use llm_limit::{
    Balance, Budget, Budgets, CorrectionError, Counters, Limit, LimitLayer, Owner, Per, Quota,
    QuotaLayer, Tenants,
};
pub use llm_observe::{Finished, ObserveLayer};
#[cfg(feature = "cloud")]
pub use llm_provider::Cloud;
#[cfg(feature = "client")]
pub use llm_provider::HttpBackend;
#[cfg(feature = "reqwest")]
pub use llm_provider::ReqwestBackend;
pub use llm_provider::{Catalog, PromptCacheLayer, TranslateLayer};
#[cfg(feature = "redis")]
pub use llm_redis::{Redis, RedisOptions};
pub use llm_retry::{
    DeadlineLayer, Growth, Jitter, RetryEvent, RetryLayer, ShrinkLayer, TimeoutLayer,
};
#[cfg(feature = "semantic")]
pub use llm_semantic::{self as semantic, SemanticLayer};
#[cfg(feature = "validate")]
pub use llm_validate::{SchemaStore, ValidateLayer};

#[cfg(feature = "reqwest")]
pub use crate::adapters::SendThrough;
#[doc(hidden)]
pub use crate::affinity::Holder;
pub use crate::{
    answered::Answered,
    client::Client,
    preset::Preset,
    route_layers::RouteLayers,
    shared::Shared,
    stack::{Stack, StackBuilder, StackService},
};

/// What a [step of your own](StackBuilder::each_request) is written with.
pub mod step {
    pub use llm_core::{Call, End, Ending, Failed, Next, Outcome, Protocol, Step};
}
