//! Where a stack keeps its answers and its counts.

use std::{collections::HashMap, sync::Arc, time::Duration};

use llm_cache::{Found, Notices, SharedStore, StoreError, StoreKey};
use llm_stack::{CacheStore, RedisOptions, Shared};
use parking_lot::Mutex;

use crate::{Result, load::SECRET, servers::Server};

pub(crate) const REDIS_TABLE: &str = r#"[redis]
    url_env = "BENCH_REDIS"
    secret_env = "BENCH_SECRET""#;

pub(crate) enum Backing {
    Memory,
    /// A shared store with no network, which leaves the cost of encryption.
    Encrypted(Shelf),
    Redis(Server),
}

impl Backing {
    /// State on this backing, with `memory` in front of it.
    pub(crate) async fn shared(&self, memory: CacheStore) -> Result<Shared> {
        Ok(match self {
            Self::Memory => Shared::new(),
            Self::Encrypted(shelf) => {
                Shared::new().with_cache(memory.shared(shelf.clone(), SECRET)?)
            }
            Self::Redis(server) => {
                let redis = RedisOptions::new(&format!("redis://{}", server.address))?
                    .connect()
                    .await?;
                Shared::new()
                    .with_cache(memory)
                    .with_redis(&redis, SECRET)?
            }
        })
    }
}

/// Holds the latest value only, and is never invalidated.
#[derive(Clone, Default)]
pub(crate) struct Shelf(Arc<Mutex<HashMap<StoreKey, Vec<u8>>>>);

impl SharedStore for Shelf {
    async fn get(
        &self,
        key: StoreKey,
        groups: &[StoreKey],
        _: Duration,
    ) -> Result<Found, StoreError> {
        Ok(Found {
            value: self.0.lock().get(&key).cloned(),
            versions: vec![1; groups.len()],
        })
    }

    async fn put(&self, key: StoreKey, value: Vec<u8>, _: Duration) -> Result<(), StoreError> {
        *self.0.lock() = [(key, value)].into();
        Ok(())
    }

    async fn invalidate(&self, _: StoreKey, _: Vec<u8>) -> Result<(), StoreError> {
        Err("the shelf cannot invalidate".into())
    }

    fn subscribe(&self, _: Notices) {}
}
