use std::{collections::HashMap, hash::Hash, time::Duration};

use tokio::time::Instant;

const FIRST_SWEEP: usize = 1024;
/// A full table is not swept for each newcomer.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A map with a cap. It forgets only entries that no longer count, so when it is full it takes no new key.
pub(crate) struct Table<K, V> {
    pub(crate) entries: HashMap<K, V>,
    sweep_at: usize,
    swept: Option<Instant>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            sweep_at: FIRST_SWEEP,
            swept: None,
        }
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    /// The entry for `key`, made if need be; `None` if `cap` entries still count.
    pub(crate) fn entry(
        &mut self,
        key: K,
        cap: usize,
        counts: impl FnMut(&K, &mut V) -> bool,
        new: impl FnOnce() -> V,
    ) -> Option<&mut V> {
        let len = self.entries.len();
        if len >= self.sweep_at.min(cap) && !self.entries.contains_key(&key) {
            if len < cap || self.swept.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL) {
                self.entries.retain(counts);
                self.sweep_at = (2 * self.entries.len()).max(FIRST_SWEEP);
                self.entries.shrink_to(self.sweep_at.min(cap));
                self.swept = Some(Instant::now());
            }
            if self.entries.len() >= cap {
                return None;
            }
        }
        Some(self.entries.entry(key).or_insert_with(new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_that_no_longer_count_do_not_pile_up() {
        let mut table = Table::default();
        for key in 0..100_000 {
            assert!(
                table
                    .entry(key, usize::MAX, |key, ()| key % 1000 == 0, || ())
                    .is_some()
            );
            assert!(table.entries.len() <= FIRST_SWEEP);
        }
        assert!((0..100).all(|kept| table.entries.contains_key(&(kept * 1000))));
    }
}
