//! A cap on the bytes that all requests hold together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// So much of each body is not counted, so that small ones go on while large ones fill the room.
const FREE_BYTES: usize = 32 << 10;

/// Room for bodies, not counting the first 32 KiB of each. Clones share it.
///
/// Insert one as an extension of every request, to cap what their answers hold in memory together. An answer that
/// does not fit fails as `invalid_output`, with the status 503.
#[derive(Clone, Debug, Default)]
pub struct MemoryBudget {
    taken: Arc<AtomicUsize>,
    limit: usize,
}

impl MemoryBudget {
    /// Room for `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self::default().with_limit(limit)
    }

    /// The same room, with another limit for those who use this handle.
    pub fn with_limit(&self, limit: usize) -> Self {
        Self {
            taken: self.taken.clone(),
            limit,
        }
    }

    /// The bytes that are counted now.
    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    /// A share for one body, empty so far.
    pub fn share(&self) -> MemoryPermit {
        MemoryPermit {
            room: Some(self.clone()),
            own: 0,
        }
    }
}

/// One body's part of a [`MemoryBudget`]. Dropping it gives the part back. The default has no limit.
#[derive(Debug, Default)]
pub struct MemoryPermit {
    room: Option<MemoryBudget>,
    own: usize,
}

impl MemoryPermit {
    /// Says that the body now takes `size` bytes. Returns whether they fit; if not, the share stays as it was.
    #[must_use]
    #[inline]
    pub fn resize(&mut self, size: usize) -> bool {
        let counted = size.saturating_sub(FREE_BYTES);
        let Some(room) = self.room.as_ref().filter(|_| counted != self.own) else {
            return true;
        };
        let resized = |taken: usize| {
            Some((taken - self.own).saturating_add(counted))
                .filter(|after| *after <= room.limit.max(taken))
        };
        let fits = room.taken.fetch_update(Relaxed, Relaxed, resized).is_ok();
        if fits {
            self.own = counted;
        }
        fits
    }

    /// Whether any of the body is counted.
    pub fn is_counted(&self) -> bool {
        self.own > 0
    }
}

impl Drop for MemoryPermit {
    #[inline]
    fn drop(&mut self) {
        let _ = self.resize(0);
    }
}
