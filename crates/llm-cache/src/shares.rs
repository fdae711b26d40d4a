//! Whose entry a full cache gives up.
//!
//! It is always one of the tenant that holds the most bytes. So a tenant may use all the room that others leave, and
//! loses nothing to another that holds more.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use llm_core::{Context, Scope};

use crate::reuse::Fingerprint;

/// A digest of a tenant's name. Requests with no tenant count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TenantId(u64);

impl TenantId {
    /// The tenant of a call.
    pub fn of(cx: &Context) -> Self {
        Self(Fingerprint::of_parts(cx.scope().and_then(Scope::tenant_name)).short())
    }
}

/// The bytes that each tenant holds, and each tenant's keys `K` in the order in which they are evicted.
#[derive(Debug)]
pub struct Shares<K> {
    total: usize,
    held: HashMap<TenantId, usize>,
    by_size: BTreeSet<(usize, TenantId)>,
    queues: BTreeMap<(TenantId, u64), K>,
    last_turn: u64,
}

impl<K> Shares<K> {
    /// The bytes of all tenants.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Adds `bytes` to what `tenant` holds.
    pub fn charge(&mut self, tenant: TenantId, bytes: usize) {
        self.total += bytes;
        self.resize(tenant, |held| held + bytes);
    }

    /// Takes back `bytes` that were charged.
    pub fn refund(&mut self, tenant: TenantId, bytes: usize) {
        self.total -= bytes;
        self.resize(tenant, |held| held - bytes);
    }

    fn resize(&mut self, tenant: TenantId, change: impl FnOnce(usize) -> usize) {
        let before = self.held.remove(&tenant).unwrap_or(0);
        self.by_size.remove(&(before, tenant));
        let after = change(before);
        if after > 0 {
            self.held.insert(tenant, after);
            self.by_size.insert((after, tenant));
        }
    }

    /// Puts `key` last in the queue of `tenant`, and returns its turn, which no other key has.
    pub fn enqueue(&mut self, tenant: TenantId, key: K) -> u64 {
        self.last_turn += 1;
        self.queues.insert((tenant, self.last_turn), key);
        self.last_turn
    }

    /// Takes the key with this `turn` out of the queue of `tenant`.
    pub fn dequeue(&mut self, tenant: TenantId, turn: u64) {
        self.queues.remove(&(tenant, turn));
    }

    /// The first key of the tenant that holds the most.
    pub fn next_to_evict(&self) -> Option<&K> {
        let &(_, tenant) = self.by_size.last()?;
        let mut queue = self.queues.range((tenant, 0)..=(tenant, u64::MAX));
        queue.next().map(|(_, key)| key)
    }
}

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self {
            total: 0,
            held: HashMap::new(),
            by_size: BTreeSet::new(),
            queues: BTreeMap::new(),
            last_turn: 0,
        }
    }
}
