//! A second tier behind memory, which instances share.

mod record;
mod seal;
mod tier;

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use llm_core::ConfigError;

use self::{seal::Seal, tier::SharedTier};
use crate::{
    CacheStore,
    list::Page,
    reuse::{Follower, Invalidator, Selector},
};

/// Why a shared store could not do as asked.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// A store that instances share, such as Redis. It sees only keyed hashes and ciphertext.
///
/// Each entry belongs to a few *groups*: its tenant's, its policy's and so on. A group has a *version*, a random
/// number, and an entry can be decrypted only under the versions that its groups had before it was asked for.
/// So forgetting a version invalidates a whole group at once, answers in flight included, and a store that loses
/// any key causes only misses.
pub trait SharedStore: Send + Sync + 'static {
    /// Reads the value at `key` and the version of each of `groups`, in their order.
    ///
    /// A group that has no version gets a random one, atomically. Each version is to be kept for at least `keep`
    /// from now.
    fn get(
        &self,
        key: StoreKey,
        groups: &[StoreKey],
        keep: Duration,
    ) -> impl Future<Output = Result<Found, StoreError>> + Send;

    /// Sets the value at `key`, to expire after `ttl`.
    fn put(
        &self,
        key: StoreKey,
        value: Vec<u8>,
        ttl: Duration,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Forgets the version of `group`, and then sends `notice` to every subscriber.
    fn invalidate(
        &self,
        group: StoreKey,
        notice: Vec<u8>,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Passes each notice to `notices` from now on. It is called once.
    fn subscribe(&self, notices: Notices);

    /// Adds `value` to the end of the list at `key`, to be kept for `ttl`. The store may drop a list's oldest
    /// values sooner.
    ///
    /// Only the semantic cache uses lists. By default nothing is kept, so its entries stay in each instance.
    fn append(
        &self,
        _key: StoreKey,
        _value: Vec<u8>,
        _ttl: Duration,
    ) -> impl Future<Output = Result<(), StoreError>> + Send {
        async { Ok(()) }
    }

    /// Reads the values of the list at `key` that were added after the page with `cursor`, or else the first ones.
    ///
    /// A cursor stands for a moment: it is also given for a list that has expired and begun again since.
    fn read_list(
        &self,
        _key: StoreKey,
        _cursor: Option<&str>,
    ) -> impl Future<Output = Result<Page, StoreError>> + Send {
        async { Ok(Page::default()) }
    }

    /// How long a request waits for [`get`](Self::get) before it counts as a miss.
    fn timeout(&self) -> Duration {
        Duration::from_millis(250)
    }
}

/// What [`SharedStore::get`] read.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// The value, if there is one.
    pub value: Option<Vec<u8>>,
    /// The version of each group.
    pub versions: Vec<u64>,
}

/// The name of an entry or a group in a shared store, which reveals nothing without the secret. It displays as
/// 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoreKey(blake3::Hash);

impl StoreKey {
    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }
}

impl fmt::Display for StoreKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Takes other instances' invalidations to the caches of this one.
#[derive(Clone)]
pub struct Notices {
    invalidator: Invalidator,
    seal: Arc<Seal>,
    /// Tells this instance's own notices from the others'.
    instance: u64,
}

impl Notices {
    const PURPOSE: &[u8] = b"notice";

    /// Acts on a notice that some instance gave to [`SharedStore::invalidate`].
    pub fn deliver(&self, notice: &[u8]) {
        let opened = self.seal.decrypt(notice, Self::PURPOSE);
        match opened.and_then(|plain| serde_json::from_slice::<(u64, Selector)>(&plain).ok()) {
            Some((sender, _)) if sender == self.instance => {}
            Some((_, selector)) => self.invalidator.invalidate_locally(selector),
            // It is under another secret or format, so there is no telling what it meant.
            None => self.missed_some(),
        }
    }

    /// Empties this instance's memory. Call it on subscribing again after a gap, in which notices may have gone by.
    pub fn missed_some(&self) {
        self.invalidator.invalidate_locally(Selector::all());
    }

    fn write(&self, selector: &Selector) -> Option<Vec<u8>> {
        self.seal.encrypt(
            &llm_wire::json::to_bytes(&(self.instance, selector)),
            Self::PURPOSE,
        )
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notices")
    }
}

impl CacheStore {
    /// Whether [`shared`](Self::shared) would take `secret`.
    #[doc(hidden)]
    pub fn check_secret(secret: &str) -> Result<(), ConfigError> {
        Seal::new(secret).map(drop)
    }

    /// Puts `store` behind memory. Answers go there encrypted under `secret`, which must be the same on every
    /// instance, random, and 32 characters or more. A store that fails or is slow counts as a miss.
    pub fn shared(self, store: impl SharedStore, secret: &str) -> Result<Self, ConfigError> {
        let invalidator = self.invalidator();
        let notices = Notices {
            invalidator,
            seal: Arc::new(Seal::new(secret)?),
            instance: fastrand::u64(..),
        };
        store.subscribe(notices.clone());
        let tier = Arc::new(SharedTier::new(store, notices));
        self.memory
            .invalidator
            .add_follower(Arc::downgrade(&tier) as Weak<dyn Follower>);
        Ok(Self {
            tier: Some(tier),
            ..self
        })
    }
}
