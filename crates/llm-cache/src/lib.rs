//! A cache for LLM answers that never serves a partial one, an error or another tenant's.
//!
//! ```
//! use std::time::Duration;
//!
//! use llm_cache::{CacheLayer, Selector};
//! use llm_mock::{Mock, Reply};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let provider = Mock::new([Reply::text("30 days"), Reply::text("60 days")]);
//! let cache = CacheLayer::new(Duration::from_secs(600));
//! let service = ServiceBuilder::new().layer(cache.clone()).service(provider);
//! let ask = || service.clone().oneshot(llm_mock::chat("How long do I have for a refund?"));
//!
//! assert_eq!(ask().await?.headers()["x-llm-served"], "primary");
//! assert_eq!(ask().await?.headers()["x-llm-served"], "cache");
//!
//! cache.invalidator().invalidate(Selector::all()).await?;
//! assert_eq!(ask().await?.into_body().into_answer().await?.text(), "60 days");
//! # Ok(()) }
//! ```
//!
//! Identical requests in flight share one call. With the feature `encryption`, instances can share answers
//! through a `SharedStore`.

mod custom;
mod custom_key;
mod entry;
mod fill;
mod flight;
mod http;
mod layer;
mod list;
mod lookup;
mod normalise;
#[doc(hidden)]
pub mod reuse;
mod settings;
mod shard;
#[cfg(feature = "encryption")]
mod shared;
mod shares;
mod store;

pub use llm_core::common::*;
pub use llm_http::common::*;

pub use crate::{
    layer::{CacheLayer, CacheService},
    normalise::Normalise,
    reuse::{Invalidator, Namespace, Selector},
    store::CacheStore,
};
#[cfg(feature = "encryption")]
pub use crate::{
    list::Page,
    shared::{Found, Notices, SharedStore, StoreError, StoreKey},
};
#[doc(hidden)]
pub use crate::{
    list::SharedList,
    shares::{Shares, TenantId},
};
