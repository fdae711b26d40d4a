use std::{collections::HashMap, hash::Hash, time::Duration};

use tokio::time::Instant;

const FIRST_SWEEP: usize = 1024;
/// A full table is swept this often at most, rather than once for each newcomer.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A map with a cap. It evicts only entries that are no longer in use, so when it is full it takes no new key.
pub(crate) struct Table<K, V> {
    pub(crate) entries: HashMap<K, V>,
    /// The size at which unused entries are next evicted.
    sweep_at: usize,
    last_sweep: Option<Instant>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            sweep_at: FIRST_SWEEP,
            last_sweep: None,
        }
    }
}

impl<K: Hash + Eq, V: Default> Table<K, V> {
    /// The entry for `key`, which is made if need be; `None` if `capacity` others are in use.
    pub(crate) fn entry(
        &mut self,
        key: K,
        capacity: usize,
        is_in_use: impl FnMut(&K, &mut V) -> bool,
    ) -> Option<&mut V> {
        let size = self.entries.len();
        if size >= self.sweep_at.min(capacity) && !self.entries.contains_key(&key) {
            let was_just_swept = self
                .last_sweep
                .is_some_and(|at| at.elapsed() < SWEEP_INTERVAL);
            if size < capacity || !was_just_swept {
                self.entries.retain(is_in_use);
                self.sweep_at = (2 * self.entries.len()).max(FIRST_SWEEP);
                self.entries.shrink_to(self.sweep_at.min(capacity));
                self.last_sweep = Some(Instant::now());
            }
            if self.entries.len() >= capacity {
                return None;
            }
        }
        Some(self.entries.entry(key).or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_that_are_not_in_use_do_not_pile_up() {
        let mut table = Table::default();
        for key in 0..100_000 {
            let entry = table.entry(key, usize::MAX, |key, ()| key % 1000 == 0);
            assert!(entry.is_some());
            assert!(table.entries.len() <= FIRST_SWEEP);
        }
        assert!((0..100).all(|kept| table.entries.contains_key(&(kept * 1000))));
    }
}
