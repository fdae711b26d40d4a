use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::BoxFuture;
use llm_core::ConfigError;
use llm_http::Request;
use parking_lot::RwLock;
use quick_cache::sync::Cache;

use crate::{
    entry::{Entry, Key},
    flight::Flights,
    list::SharedList,
    reuse::{Fingerprint, Follower, Invalidator, Namespace, Stamp},
    shard::Shard,
    shares::TenantId,
};

const SHARD_BYTES: u64 = 8 << 20;
const REMEMBERED_CONTENTS: usize = 1 << 15;

/// Where answers are kept: memory, bounded in bytes, and perhaps a store that instances share.
///
/// When memory is full, the tenant that holds the most of it gives up an answer.
///
/// Clones are the same store. Give one to several layers to put them under one bound, and to the layers built
/// from a new configuration to keep what is cached.
#[derive(Clone)]
pub struct CacheStore {
    pub(crate) memory: Arc<Memory>,
    pub(crate) tier: Option<Arc<dyn Tier>>,
}

impl CacheStore {
    /// A store that holds up to about `max_bytes` in memory.
    pub fn new(max_bytes: u64) -> Self {
        let shards = (max_bytes / SHARD_BYTES).clamp(1, 64);
        let shard_bytes = usize::try_from(max_bytes / shards).unwrap_or(usize::MAX);
        let memory = Arc::new(Memory {
            shards: (0..shards).map(|_| RwLock::default()).collect(),
            shard_bytes,
            hasher: RandomState::new(),
            max_entry_weight: shard_bytes / 2,
            contents: Cache::new(REMEMBERED_CONTENTS),
            flights: Flights::default(),
            invalidator: Invalidator::new(),
        });
        memory
            .invalidator
            .add_follower(Arc::downgrade(&memory) as Weak<dyn Follower>);
        Self { memory, tier: None }
    }

    /// The handle that invalidates its answers. Give it to a semantic cache too, and one call reaches both.
    pub fn invalidator(&self) -> Invalidator {
        self.memory.invalidator.clone()
    }

    /// How many answers are in memory, counting expired ones whose room has not been needed yet.
    pub fn entries(&self) -> usize {
        let shards = self.memory.shards.iter();
        shards.map(|shard| shard.read().len()).sum()
    }

    /// About how many bytes they take.
    pub fn bytes(&self) -> u64 {
        let shards = self.memory.shards.iter();
        shards.map(|shard| shard.read().bytes() as u64).sum()
    }

    /// Whether a cache can keep the answers of `namespace` here.
    #[doc(hidden)]
    pub fn check_namespace(&self, namespace: &Namespace) -> Result<(), ConfigError> {
        if namespace.is_private() && self.tier.is_some() {
            let cause = "a stack needs a name to share its answers with other instances";
            return Err(ConfigError::new("name", cause));
        }
        Ok(())
    }

    /// Opens the list at `key`, whose items would be kept for `span`. `None` if there is no shared store, or it
    /// cannot be used now.
    #[doc(hidden)]
    pub async fn open_list(
        &self,
        key: Fingerprint,
        stamp: &Stamp,
        span: Duration,
    ) -> Option<SharedList> {
        self.tier.clone()?.open_list(key, stamp, span).await
    }
}

/// 64 MiB.
impl Default for CacheStore {
    fn default() -> Self {
        Self::new(64 << 20)
    }
}

impl fmt::Debug for CacheStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheStore")
            .field("bytes", &self.bytes())
            .field("shared", &self.tier.is_some())
            .finish()
    }
}

pub(crate) struct Memory {
    /// An entry is filed with its form only if it is a stream that can serve no other.
    shards: Box<[RwLock<Shard>]>,
    shard_bytes: usize,
    /// Its seed is random, so that no caller can aim at one shard.
    hasher: RandomState,
    /// A heavier answer is not kept, since it would evict too many others.
    pub(crate) max_entry_weight: usize,
    /// Maps the digest of a request's bytes to that of its content, so that a repeated request is not
    /// respelt or normalised again.
    pub(crate) contents: Cache<Fingerprint, Fingerprint>,
    pub(crate) flights: Flights,
    pub(crate) invalidator: Invalidator,
}

impl Memory {
    fn shard(&self, request: Fingerprint) -> &RwLock<Shard> {
        &self.shards[self.hasher.hash_one(request) as usize % self.shards.len()]
    }

    pub(crate) fn get(&self, key: Key) -> Option<Arc<Entry>> {
        let shard = self.shard(key.request);
        let live = |key: Key| {
            let entry = shard.read().get(&key)?;
            if entry.is_expired_or_void() {
                self.remove(key.request, &entry);
                return None;
            }
            Some(entry)
        };
        let for_any_form = live(Key { form: None, ..key });
        let for_this_form = key.form.and_then(|_| live(key));
        // The newer one wins, since `no-cache` may have asked for it to replace the other.
        for_any_form
            .into_iter()
            .chain(for_this_form)
            .max_by_key(|entry| entry.freshness.arrived)
    }

    pub(crate) fn insert(&self, request: Fingerprint, entry: &Arc<Entry>, tenant: TenantId) {
        let key = Key {
            request,
            form: entry.only_form(),
        };
        let mut shard = self.shard(request).write();
        // The stamp is checked under the lock, so that no sweep can come between this and the insertion.
        if entry.weight() > self.max_entry_weight || entry.stamp.is_void() {
            shard.remove(&key);
            return;
        }
        shard.insert(key, entry.clone(), tenant, self.shard_bytes);
    }

    pub(crate) fn remove(&self, request: Fingerprint, entry: &Arc<Entry>) {
        let key = Key {
            request,
            form: entry.only_form(),
        };
        self.shard(request).write().remove_entry(&key, entry);
    }
}

impl Follower for Memory {
    fn sweep(&self) {
        for shard in &self.shards {
            shard.write().remove_void();
        }
    }
}

/// Writes the answer to a request that the shared store could not answer.
pub(crate) type WriteBack = Box<dyn FnOnce(&Entry) + Send>;

/// What a shared store holds for a request, and the way to replace it.
pub(crate) type Fetched = (Option<Entry>, WriteBack);

/// The store behind memory.
pub(crate) trait Tier: Send + Sync {
    /// Looks up `key`, whose answer would be kept for `span`. `None` if the store cannot be used now.
    fn fetch(
        self: Arc<Self>,
        request: Request,
        key: Key,
        stamp: Stamp,
        span: Duration,
    ) -> BoxFuture<'static, Option<Fetched>>;

    /// See [`CacheStore::open_list`].
    fn open_list(
        self: Arc<Self>,
        key: Fingerprint,
        stamp: &Stamp,
        span: Duration,
    ) -> BoxFuture<'_, Option<SharedList>>;
}
