//! One policy's entries in memory, bounded in bytes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use llm_cache::{
    Shares,
    reuse::{Fingerprint, Follower},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    embedding::Embedding,
    entry::{Entry, Neighbour},
    index::Index,
    tolerance::{SAMPLE_SIMILARITY, Tolerance},
};

/// Enough to see past questions that differ only in a number, and to hear from every one that is close.
const NEIGHBOURS: usize = 16;

#[derive(Default)]
pub(crate) struct Store(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    entries: HashMap<u64, Slot>,
    partitions: HashMap<Fingerprint, Partition>,
    by_expiry: BTreeSet<(Instant, u64)>,
    last_id: u64,
    /// A partition's index counts for the tenant of its entries.
    shares: Shares<u64>,
}

struct Slot {
    entry: Arc<Entry>,
    bytes: usize,
    turn: u64,
}

/// What is known about the entries that can be compared with each other. It is dropped with the last of them.
struct Partition {
    index: Index,
    /// The id of the entry for each question, by the question's digest.
    ids: HashMap<Fingerprint, u64>,
    tolerance: Tolerance,
    /// How far the partition's list in the shared store has been read.
    cursor: Option<String>,
}

/// What a search found.
#[derive(Default)]
pub(crate) struct Neighbourhood {
    /// Nearest first.
    pub(crate) neighbours: Vec<Neighbour>,
    /// The largest distance at which two of their answers agree.
    pub(crate) max_answer_distance: f32,
}

impl Store {
    pub(crate) fn search(&self, partition: &Fingerprint, question: &Embedding) -> Neighbourhood {
        let mut contents = self.0.lock();
        contents.trim(usize::MAX);
        let Some(partition) = contents.partitions.get(partition) else {
            return Neighbourhood::default();
        };
        Neighbourhood {
            neighbours: contents.nearest(partition, question, NEIGHBOURS),
            max_answer_distance: partition.tolerance.max_distance(),
        }
    }

    /// Stores `entry` in place of any with the same question, then makes room down to `max_bytes`.
    /// Returns whether it was stored.
    pub(crate) fn insert(&self, entry: Arc<Entry>, question: Embedding, max_bytes: usize) -> bool {
        let bytes = entry.bytes(question.as_slice().len());
        let mut contents = self.0.lock();
        // Checked under the lock, so that no sweep can come between this and the insertion.
        if !entry.is_live() || bytes > max_bytes {
            return false;
        }
        let is_stored = contents.insert(entry, bytes, question);
        contents.trim(max_bytes);
        is_stored
    }

    /// Compares the answer of `entry` with that of the nearest other question, to learn how answers vary.
    pub(crate) fn learn_from(&self, entry: &Arc<Entry>, question: &Embedding) {
        let mut contents = self.0.lock();
        let Some(partition) = contents.partitions.get(&entry.partition) else {
            return;
        };
        let distance = contents
            .nearest(partition, question, 2)
            .into_iter()
            .find(|other| !Arc::ptr_eq(&other.entry, entry))
            .filter(|other| other.similarity >= SAMPLE_SIMILARITY)
            .and_then(|other| other.entry.answer_distance(entry));
        if let Some(distance) = distance
            && let Some(partition) = contents.partitions.get_mut(&entry.partition)
        {
            partition.tolerance.observe(distance);
        }
    }

    /// The entry for exactly this question.
    pub(crate) fn get(&self, partition: &Fingerprint, question: &str) -> Option<Arc<Entry>> {
        let contents = self.0.lock();
        let id = contents.id_of(partition, question)?;
        Some(contents.entries.get(&id)?.entry.clone())
    }

    /// Removes `entry`, unless another has replaced it already.
    pub(crate) fn remove(&self, entry: &Arc<Entry>) {
        let mut contents = self.0.lock();
        if let Some(id) = contents.id_of(&entry.partition, entry.question.text())
            && Arc::ptr_eq(&contents.entries[&id].entry, entry)
        {
            contents.remove(id);
        }
    }

    pub(crate) fn cursor(&self, partition: &Fingerprint) -> Option<String> {
        self.0.lock().partitions.get(partition)?.cursor.clone()
    }

    pub(crate) fn set_cursor(&self, partition: &Fingerprint, cursor: &str) {
        if let Some(partition) = self.0.lock().partitions.get_mut(partition) {
            partition.cursor = Some(cursor.to_owned());
        }
    }

    /// The number of entries, and their bytes.
    pub(crate) fn size(&self) -> (usize, usize) {
        let mut contents = self.0.lock();
        contents.trim(usize::MAX);
        (contents.entries.len(), contents.shares.total())
    }
}

impl Follower for Store {
    fn sweep(&self) {
        let mut contents = self.0.lock();
        let void: Vec<u64> = contents
            .entries
            .iter()
            .filter(|(_, slot)| slot.entry.stamp.is_void())
            .map(|(id, _)| *id)
            .collect();
        for id in void {
            contents.remove(id);
        }
    }
}

impl Contents {
    fn nearest(&self, partition: &Partition, question: &Embedding, count: usize) -> Vec<Neighbour> {
        let found = partition.index.nearest(question, count);
        found
            .into_iter()
            .filter_map(|(id, similarity)| {
                let entry = self.entries.get(&id)?.entry.clone();
                Some(Neighbour { similarity, entry })
            })
            .collect()
    }

    fn id_of(&self, partition: &Fingerprint, question: &str) -> Option<u64> {
        let ids = &self.partitions.get(partition)?.ids;
        ids.get(&digest(question)).copied()
    }

    fn insert(&mut self, entry: Arc<Entry>, bytes: usize, question: Embedding) -> bool {
        self.last_id += 1;
        let id = self.last_id;
        let partition = self
            .partitions
            .entry(entry.partition)
            .or_insert_with(|| Partition {
                index: Index::new(question.as_slice().len()),
                ids: HashMap::new(),
                tolerance: Tolerance::default(),
                cursor: None,
            });
        self.shares.refund(entry.tenant, partition.index.bytes());
        let indexed = partition.index.insert(id, question);
        self.shares.charge(entry.tenant, partition.index.bytes());
        if let Err(error) = indexed {
            tracing::debug!(%error, "the semantic cache could not keep an answer");
            return false;
        }
        let replaced = partition.ids.insert(digest(entry.question.text()), id);
        self.shares.charge(entry.tenant, bytes);
        let turn = self.shares.enqueue(entry.tenant, id);
        self.by_expiry.insert((entry.expires, id));
        self.entries.insert(id, Slot { entry, bytes, turn });
        if let Some(replaced) = replaced {
            self.remove(replaced);
        }
        true
    }

    fn remove(&mut self, id: u64) {
        let Some(Slot { entry, bytes, turn }) = self.entries.remove(&id) else {
            return;
        };
        self.by_expiry.remove(&(entry.expires, id));
        self.shares.dequeue(entry.tenant, turn);
        self.shares.refund(entry.tenant, bytes);
        let Some(mut partition) = self.partitions.remove(&entry.partition) else {
            return;
        };
        self.shares.refund(entry.tenant, partition.index.bytes());
        partition.index.remove(id);
        let question = digest(entry.question.text());
        if partition.ids.get(&question) == Some(&id) {
            partition.ids.remove(&question);
        }
        if !partition.ids.is_empty() {
            self.shares.charge(entry.tenant, partition.index.bytes());
            self.partitions.insert(entry.partition, partition);
        }
    }

    /// Removes what has expired, and then the largest tenant's oldest entries until the rest fits in `max_bytes`.
    fn trim(&mut self, max_bytes: usize) {
        let now = Instant::now();
        while let Some(&(expires, id)) = self.by_expiry.first()
            && expires <= now
        {
            self.remove(id);
        }
        while self.shares.total() > max_bytes
            && let Some(&id) = self.shares.next_to_evict()
        {
            self.remove(id);
        }
    }
}

fn digest(question: &str) -> Fingerprint {
    Fingerprint::of_parts([question])
}
