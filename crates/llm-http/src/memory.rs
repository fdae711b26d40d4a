//! A cap on the bytes that all requests hold together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// This much of each body is not counted, so that small ones go on while large ones use the budget up.
const FREE_BYTES: usize = 32 << 10;

/// A limit on the memory that bodies take together, not counting the first 32 KiB of each. Clones share it.
///
/// Insert one as an extension of every request, to cap what their answers hold. An answer that does not fit fails as
/// `invalid_output`, with the status 503.
#[derive(Clone, Debug, Default)]
pub struct MemoryBudget {
    taken: Arc<AtomicUsize>,
    taken_by_tenant: Option<Arc<AtomicUsize>>,
    limit: usize,
}

impl MemoryBudget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self::default().with_limit(limit)
    }

    /// The same budget, with another limit for those who use this handle.
    pub fn with_limit(&self, limit: usize) -> Self {
        Self {
            limit,
            ..self.clone()
        }
    }

    /// A handle for all of one tenant's bodies. Together they may take no more than they leave free, so the tenant
    /// cannot use the budget up. A tenant's only large body may take whatever is free.
    pub fn for_tenant(&self) -> Self {
        Self {
            taken_by_tenant: Some(Arc::default()),
            ..self.clone()
        }
    }

    /// The bytes that are counted now, of all tenants.
    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    /// A permit for one body, empty so far.
    #[doc(hidden)]
    pub fn share(&self) -> MemoryPermit {
        MemoryPermit {
            budget: Some(self.clone()),
            counted: 0,
        }
    }

    /// Adds `bytes` to a body that counts for `held` so far, if they fit.
    fn try_take(&self, held: usize, bytes: usize) -> bool {
        let add = |taken: usize| taken.checked_add(bytes).filter(|sum| *sum <= self.limit);
        let Ok(before) = self.taken.fetch_update(Relaxed, Relaxed, add) else {
            return false;
        };
        let Some(by_tenant) = &self.taken_by_tenant else {
            return true;
        };
        let free = self.limit - before - bytes;
        let add = |taken: usize| (taken == held || taken + bytes <= free).then_some(taken + bytes);
        let is_fair = by_tenant.fetch_update(Relaxed, Relaxed, add).is_ok();
        if !is_fair {
            self.taken.fetch_sub(bytes, Relaxed);
        }
        is_fair
    }

    fn release(&self, bytes: usize) {
        self.taken.fetch_sub(bytes, Relaxed);
        if let Some(by_tenant) = &self.taken_by_tenant {
            by_tenant.fetch_sub(bytes, Relaxed);
        }
    }
}

/// One body's part of a [`MemoryBudget`]. Dropping it gives the part back. The default has no limit.
#[derive(Debug, Default)]
pub struct MemoryPermit {
    budget: Option<MemoryBudget>,
    counted: usize,
}

impl MemoryPermit {
    /// Says that the body now takes `size` bytes. Returns whether they fit; if not, the permit stays as it was.
    #[must_use]
    pub fn resize(&mut self, size: usize) -> bool {
        let Some(budget) = &self.budget else {
            return true;
        };
        let wanted = size.saturating_sub(FREE_BYTES);
        if wanted < self.counted {
            budget.release(self.counted - wanted);
        } else if wanted > self.counted && !budget.try_take(self.counted, wanted - self.counted) {
            return false;
        }
        self.counted = wanted;
        true
    }

    /// Whether any of the body is counted.
    pub fn is_counted(&self) -> bool {
        self.counted > 0
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        let _ = self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(budget: &MemoryBudget, bytes: usize) -> Option<MemoryPermit> {
        let mut permit = budget.share();
        permit.resize(FREE_BYTES + bytes).then_some(permit)
    }

    #[test]
    fn a_tenant_takes_no_more_than_it_leaves_free() {
        let all = MemoryBudget::new(100);
        let greedy = all.for_tenant();
        let held: Vec<_> = (0..10).filter_map(|_| hold(&greedy, 10)).collect();
        assert_eq!((held.len(), all.taken()), (5, 50));
        assert!(hold(&greedy.with_limit(100), 1).is_none());
        assert!(hold(&greedy, 0).is_some());
        assert!(hold(&all.for_tenant(), 50).is_some());
        assert!(hold(&all.for_tenant(), 51).is_none());

        drop(held);
        assert!(hold(&greedy, 100).is_some());
        assert_eq!(all.taken(), 0);
    }
}
