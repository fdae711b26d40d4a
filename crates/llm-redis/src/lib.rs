//! Shares the cache, open circuits and pauses, rate limits and budgets between instances, on Redis or Valkey.
//!
//! ```no_run
//! use llm_breaker::Circuits;
//! use llm_cache::CacheStore;
//! use llm_limit::Counters;
//! use llm_redis::RedisOptions;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let redis = RedisOptions::new("redis://127.0.0.1:6379")?.connect().await?;
//!
//! let cache = CacheStore::default().shared(redis.clone(), &std::env::var("CACHE_SECRET")?)?;
//! let counters = Counters::new().share_limits(redis.clone()).share_budgets(redis.clone());
//! let circuits = Circuits::new();
//! redis.share_circuits(&circuits);
//! # Ok(()) }
//! ```
//!
//! A Redis that is down or frozen delays the calls that are waiting on it briefly, and is then skipped until it
//! is back. Meanwhile each instance caches, breaks and limits by itself, and budgets refuse.

mod budgets;
mod cache;
mod circuits;
mod handle;
mod limits;
mod link;
mod options;
mod server;
mod stores;

pub use crate::{handle::Redis, options::RedisOptions};
