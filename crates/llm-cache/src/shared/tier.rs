//! Reads, writes and invalidates sealed entries in a [`SharedStore`].

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::BoxFuture;
use llm_core::{Failure, Kind};
use llm_http::Request;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Semaphore, time::timeout};

use super::{Found, Notices, SharedStore, StoreError, StoreKey, record};
use crate::{
    entry::{Entry, Key},
    list::{List, Page, SharedList},
    reuse::{Fingerprint, Follower, Selector, Stamp},
    store::{Fetched, Tier},
};

/// Writes wait in the background. Past this many bytes of them, answers stay in memory only.
const MAX_PENDING_WRITE_BYTES: usize = 32 << 20;
/// What a background write costs beside its answer.
const TASK_BYTES: usize = 8 << 10;
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const MAX_UNCONFIRMED: usize = 1024;
/// No store is asked to keep anything for longer, so that no store's clock can overflow.
const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// A version is read before the call, and must outlast the entry that is written after it.
const MAX_CALL_TIME: Duration = Duration::from_secs(3600);

pub(super) struct SharedTier<S> {
    store: S,
    notices: Notices,
    pending_writes: Arc<Semaphore>,
    unconfirmed: Mutex<Unconfirmed>,
}

/// The invalidations that the store has not confirmed. Until it has, it may hold what they selected.
#[derive(Default)]
struct Unconfirmed {
    /// Each has a serial number, so that confirming it does not clear a later repeat.
    selectors: HashMap<Selector, u64>,
    count: u64,
    is_retrying: bool,
}

impl<S: SharedStore> SharedTier<S> {
    pub(super) fn new(store: S, notices: Notices) -> Self {
        Self {
            store,
            notices,
            pending_writes: Arc::new(Semaphore::new(MAX_PENDING_WRITE_BYTES)),
            unconfirmed: Mutex::default(),
        }
    }

    fn group(&self, selector: &Selector) -> StoreKey {
        self.notices
            .seal
            .name(&llm_wire::json::to_bytes(&("group", selector)))
    }

    /// Reads the value at `name`, and its *binding*: the name and its groups' current versions. A value
    /// opens only under the binding that it was sealed with.
    async fn get(
        &self,
        name: StoreKey,
        stamp: &Stamp,
        span: Duration,
    ) -> Option<(Option<Vec<u8>>, Vec<u8>)> {
        if !self.unconfirmed.lock().selectors.is_empty() {
            return None;
        }
        let groups: Vec<_> = stamp
            .selectors()
            .iter()
            .map(|selector| self.group(selector))
            .collect();
        let get = self
            .store
            .get(name, &groups, span.min(MAX_TTL) + MAX_CALL_TIME);
        let Found { value, versions } = timeout(self.store.timeout(), get)
            .await
            .ok()?
            .ok()
            .filter(|found| found.versions.len() == groups.len())?;
        let versions = versions.iter().flat_map(|version| version.to_le_bytes());
        let binding = name.as_bytes().iter().copied().chain(versions).collect();
        Some((value, binding))
    }

    fn write(self: Arc<Self>, key: StoreKey, binding: &[u8], entry: &Entry) -> Option<()> {
        let plain = record::encode(entry).filter(|_| !entry.stamp.is_void())?;
        let ttl = entry.freshness.span().min(MAX_TTL);
        let this = self.clone();
        self.seal_and_send(&plain, binding, move |value| async move {
            this.store.put(key, value, ttl).await
        })
    }

    /// Seals `plain` and has `send` write it in the background, unless too many writes are waiting.
    fn seal_and_send<F>(
        &self,
        plain: &[u8],
        binding: &[u8],
        send: impl FnOnce(Vec<u8>) -> F,
    ) -> Option<()>
    where
        F: Future<Output = Result<(), StoreError>> + Send + 'static,
    {
        let bytes = (plain.len() + TASK_BYTES).try_into().ok()?;
        let permit = self
            .pending_writes
            .clone()
            .try_acquire_many_owned(bytes)
            .ok()?;
        let sending = send(self.notices.seal.encrypt(plain, binding)?);
        Handle::try_current().ok()?.spawn(async move {
            // A write that fails costs other instances a miss, and nothing more.
            let _ = timeout(WRITE_TIMEOUT, sending).await;
            drop(permit);
        });
        Some(())
    }

    async fn send_invalidation(&self, selector: &Selector, number: u64) -> Result<(), Failure> {
        let unconfirmed = |kind| {
            Failure::new(
                kind,
                "the shared cache store has not confirmed the invalidation yet",
            )
        };
        let notice = self
            .notices
            .write(selector)
            .ok_or_else(|| unconfirmed(Kind::ServerError))?;
        timeout(
            WRITE_TIMEOUT,
            self.store.invalidate(self.group(selector), notice),
        )
        .await
        .map_err(|_| unconfirmed(Kind::Timeout))?
        .map_err(|_| unconfirmed(Kind::Network))?;
        let selectors = &mut self.unconfirmed.lock().selectors;
        if selectors.get(selector) == Some(&number) {
            selectors.remove(selector);
        }
        Ok(())
    }

    async fn retry(this: Weak<Self>) {
        loop {
            tokio::time::sleep(RETRY_EVERY).await;
            let Some(this) = this.upgrade() else { return };
            let selectors = {
                let mut unconfirmed = this.unconfirmed.lock();
                unconfirmed.is_retrying = !unconfirmed.selectors.is_empty();
                unconfirmed.selectors.clone()
            };
            if selectors.is_empty() {
                return;
            }
            for (selector, number) in selectors {
                if this.send_invalidation(&selector, number).await.is_err() {
                    break;
                }
            }
        }
    }
}

impl<S: SharedStore> Tier for SharedTier<S> {
    fn fetch(
        self: Arc<Self>,
        request: Request,
        key: Key,
        stamp: Stamp,
        span: Duration,
    ) -> BoxFuture<'static, Option<Fetched>> {
        Box::pin(async move {
            let name = self.notices.seal.name(key.request.as_bytes());
            let (value, binding) = self.get(name, &stamp, span).await?;
            let entry = match value.and_then(|value| self.notices.seal.decrypt(&value, &binding)) {
                Some(plain) => record::decode(plain.into(), &request, stamp).await,
                None => None,
            };
            let write_back = move |entry: &Entry| _ = self.write(name, &binding, entry);
            Some((entry, Box::new(write_back) as _))
        })
    }

    fn open_list(
        self: Arc<Self>,
        key: Fingerprint,
        stamp: &Stamp,
        span: Duration,
    ) -> BoxFuture<'_, Option<SharedList>> {
        Box::pin(async move {
            let seal = &self.notices.seal;
            let (_, binding) = self.get(seal.name(key.as_bytes()), stamp, span).await?;
            let name = seal.name(&binding);
            Some(SharedList(Arc::new(SealedList { tier: self, name })))
        })
    }
}

/// A list whose name is derived from its groups' versions. Its items open only under that name.
struct SealedList<S> {
    tier: Arc<SharedTier<S>>,
    name: StoreKey,
}

impl<S: SharedStore> List for SealedList<S> {
    fn read<'a>(&'a self, cursor: Option<&'a str>) -> BoxFuture<'a, Option<Page>> {
        Box::pin(async move {
            let SharedTier { store, notices, .. } = &*self.tier;
            let read = store.read_list(self.name, cursor);
            let page = timeout(store.timeout(), read).await.ok()?.ok()?;
            if page.items.is_empty() {
                return None;
            }
            let open = |item: &Vec<u8>| notices.seal.decrypt(item, self.name.as_bytes());
            let items = page.items.iter().filter_map(open).collect();
            Some(Page { items, ..page })
        })
    }

    fn append(&self, item: &[u8], ttl: Duration) {
        let tier = self.tier.clone();
        let name = self.name;
        self.tier
            .seal_and_send(item, name.as_bytes(), move |value| async move {
                tier.store.append(name, value, ttl.min(MAX_TTL)).await
            });
    }
}

impl<S: SharedStore> Follower for SharedTier<S> {
    fn spread(
        self: Arc<Self>,
        selector: &Selector,
    ) -> Option<BoxFuture<'static, Result<(), Failure>>> {
        let mut unconfirmed = self.unconfirmed.lock();
        let mut selector = selector.clone();
        // Invalidating everything stands for any number of selectors.
        if unconfirmed.selectors.len() >= MAX_UNCONFIRMED {
            unconfirmed.selectors.clear();
            selector = Selector::all();
        }
        unconfirmed.count += 1;
        let number = unconfirmed.count;
        unconfirmed.selectors.insert(selector.clone(), number);
        if !unconfirmed.is_retrying
            && let Ok(runtime) = Handle::try_current()
        {
            unconfirmed.is_retrying = true;
            runtime.spawn(Self::retry(Arc::downgrade(&self)));
        }
        drop(unconfirmed);
        Some(Box::pin(async move {
            self.send_invalidation(&selector, number).await
        }))
    }
}
