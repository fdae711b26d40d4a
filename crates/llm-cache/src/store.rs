use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::BoxFuture;
use llm_core::ConfigError;
use llm_http::Request;
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use crate::{
    entry::{Entry, Key},
    flight::Flights,
    list::SharedList,
    reuse::{Fingerprint, Follower, Invalidator, Namespace, Stamp},
};

const SHARD_BYTES: u64 = 8 << 20;
const NORMALISED_KEYS: usize = 1 << 15;

/// Where answers are kept: memory, bounded in bytes, and perhaps a store that instances share.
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
        let max_bytes = max_bytes.min(1 << 60);
        let options = OptionsBuilder::new()
            .shards(1 << (max_bytes / SHARD_BYTES).clamp(1, 64).ilog2())
            .estimated_items_capacity((max_bytes / 4096).clamp(1, 1 << 20) as usize)
            .weight_capacity(max_bytes)
            .build();
        let options = options.expect("both capacities are set");
        let entries = Cache::with_options(options, Weight, <_>::default(), <_>::default());
        let memory = Arc::new(Memory {
            max_entry_weight: usize::try_from(entries.shard_capacity() / 2).unwrap_or(usize::MAX),
            entries,
            normalised: Cache::new(NORMALISED_KEYS),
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
        self.memory.entries.len()
    }

    /// About how many bytes they take.
    pub fn bytes(&self) -> u64 {
        self.memory.entries.weight()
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
    entries: Cache<Key, Arc<Entry>, Weight>,
    /// A heavier answer is not kept, since it would evict too many others.
    pub(crate) max_entry_weight: usize,
    /// Maps a request's digest to the one that it has after normalisation, so that a repeated
    /// request is not normalised again.
    pub(crate) normalised: Cache<Fingerprint, Fingerprint>,
    pub(crate) flights: Flights,
    pub(crate) invalidator: Invalidator,
}

impl Memory {
    pub(crate) fn get(&self, key: Key) -> Option<Arc<Entry>> {
        let live = |key: Key| {
            let entry = self.entries.get(&key)?;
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

    pub(crate) fn insert(&self, request: Fingerprint, entry: &Arc<Entry>) {
        let key = Key {
            request,
            form: entry.only_form(),
        };
        if entry.weight() > self.max_entry_weight {
            self.entries.remove(&key);
            return;
        }
        self.entries.insert(key, entry.clone());
        // This is checked after the insertion, so that no sweep can slip in between.
        if entry.stamp.is_void() {
            self.remove(request, entry);
        }
    }

    pub(crate) fn remove(&self, request: Fingerprint, entry: &Arc<Entry>) {
        self.entries.remove_if(
            &Key {
                request,
                form: entry.only_form(),
            },
            |held| Arc::ptr_eq(held, entry),
        );
    }
}

impl Follower for Memory {
    fn sweep(&self) {
        self.entries.retain(|_, entry| !entry.stamp.is_void());
    }
}

#[derive(Clone)]
struct Weight;

impl Weighter<Key, Arc<Entry>> for Weight {
    fn weight(&self, _: &Key, entry: &Arc<Entry>) -> u64 {
        entry.weight() as u64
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
