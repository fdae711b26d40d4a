//! One part of the entries in memory, bounded in bytes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::time::Instant;

use crate::{
    entry::{Entry, Key},
    shares::{Shares, TenantId},
};

#[derive(Default)]
pub(crate) struct Shard {
    slots: HashMap<Key, Slot>,
    shares: Shares<Key>,
    /// The turn tells apart entries that expire at the same moment.
    by_expiry: BTreeMap<(Instant, u64), Key>,
}

struct Slot {
    entry: Arc<Entry>,
    tenant: TenantId,
    turn: u64,
    weight: usize,
    expires: Instant,
    /// Whether it has been read since it took its turn. That earns it another, as in the CLOCK algorithm.
    was_read: AtomicBool,
}

impl Shard {
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.shares.total()
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        let slot = self.slots.get(key)?;
        slot.was_read.store(true, Relaxed);
        Some(slot.entry.clone())
    }

    /// Stores `entry` in place of any at `key`, and then makes room down to `max_bytes`.
    pub(crate) fn insert(
        &mut self,
        key: Key,
        entry: Arc<Entry>,
        tenant: TenantId,
        max_bytes: usize,
    ) {
        self.remove(&key);
        self.add(key, entry, tenant);

        // Expired entries go first, or a tenant who has left would keep its share for ever.
        let now = Instant::now();
        while self.bytes() > max_bytes
            && let Some((&(expires, _), &expired)) = self.by_expiry.first_key_value()
            && expires <= now
        {
            self.remove(&expired);
        }

        let mut newcomer = Some(key);
        while self.bytes() > max_bytes
            && let Some(&next) = self.shares.next_to_evict()
            && let Some(slot) = self.take(&next)
        {
            // The new entry has had no chance to be read, so it gets a second turn too.
            let is_new = newcomer.take_if(|key| *key == next).is_some();
            if is_new || slot.was_read.into_inner() {
                self.add(next, slot.entry, slot.tenant);
            }
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.take(key);
    }

    /// Removes `entry`, unless another has replaced it already.
    pub(crate) fn remove_entry(&mut self, key: &Key, entry: &Arc<Entry>) {
        if self
            .slots
            .get(key)
            .is_some_and(|slot| Arc::ptr_eq(&slot.entry, entry))
        {
            self.remove(key);
        }
    }

    pub(crate) fn remove_void(&mut self) {
        let void = self
            .slots
            .iter()
            .filter(|(_, slot)| slot.entry.stamp.is_void());
        let keys: Vec<Key> = void.map(|(key, _)| *key).collect();
        for key in keys {
            self.remove(&key);
        }
    }

    fn add(&mut self, key: Key, entry: Arc<Entry>, tenant: TenantId) {
        let slot = Slot {
            tenant,
            turn: self.shares.enqueue(tenant, key),
            weight: entry.weight(),
            expires: entry.freshness.expires(),
            was_read: AtomicBool::new(false),
            entry,
        };
        self.shares.charge(tenant, slot.weight);
        self.by_expiry.insert((slot.expires, slot.turn), key);
        self.slots.insert(key, slot);
    }

    fn take(&mut self, key: &Key) -> Option<Slot> {
        let slot = self.slots.remove(key)?;
        self.shares.dequeue(slot.tenant, slot.turn);
        self.shares.refund(slot.tenant, slot.weight);
        self.by_expiry.remove(&(slot.expires, slot.turn));
        Some(slot)
    }
}
