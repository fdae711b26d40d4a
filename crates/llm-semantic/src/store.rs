//! The stored answers, bounded in bytes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use llm_cache::reuse::{Fingerprint, Follower, Stamp};
use llm_http::Answer;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    ModelError,
    index::{Direction, Index},
    text::Question,
};

/// What the maps and the structs cost for an entry, and for an index of its own.
const ENTRY_OVERHEAD_BYTES: usize = 640;

pub(crate) struct Entry {
    /// The request without its question. Only entries of one context are ever compared.
    pub(crate) context: Fingerprint,
    pub(crate) question: Question,
    pub(crate) answer: Arc<Answer>,
    pub(crate) route: Option<String>,
    pub(crate) stamp: Stamp,
    pub(crate) stored: Instant,
    pub(crate) expires: Instant,
}

impl Entry {
    pub(crate) fn is_live(&self) -> bool {
        Instant::now() < self.expires && !self.stamp.is_void()
    }

    fn bytes(&self) -> usize {
        let Answer { id, model, .. } = &*self.answer;
        let texts = self.question.text().len() + self.answer.text().len() + id.len() + model.len();
        ENTRY_OVERHEAD_BYTES + self.stamp.size() + texts
    }
}

/// An entry that a search found.
pub(crate) struct Candidate {
    pub(crate) id: u64,
    pub(crate) similarity: f32,
    pub(crate) entry: Arc<Entry>,
}

#[derive(Default)]
pub(crate) struct Store(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    entries: HashMap<u64, Arc<Entry>>,
    indexes: HashMap<Fingerprint, Index>,
    by_expiry: BTreeSet<(Instant, u64)>,
    last_id: u64,
    bytes: usize,
}

impl Store {
    /// The entries of `context` that are nearest to `vector`, nearest first.
    pub(crate) fn nearest(&self, context: &Fingerprint, vector: &Direction) -> Vec<Candidate> {
        let mut contents = self.0.lock();
        contents.trim(usize::MAX);
        contents.nearest(context, vector)
    }

    /// Stores `entry` in the place of any with the same question, then makes room down to `max_bytes`.
    pub(crate) fn insert(
        &self,
        entry: Entry,
        vector: Direction,
        max_bytes: usize,
    ) -> Result<(), ModelError> {
        let mut contents = self.0.lock();
        // Checked under the lock, so that no sweep can come between this and the insertion.
        if !entry.is_live() || entry.bytes() > max_bytes {
            return Ok(());
        }
        for earlier in contents.nearest(&entry.context, &vector) {
            if earlier.entry.question.text() == entry.question.text() {
                contents.remove(earlier.id);
            }
        }
        contents.insert(entry, vector)?;
        contents.trim(max_bytes);
        Ok(())
    }

    pub(crate) fn remove(&self, id: u64) {
        self.0.lock().remove(id);
    }

    /// The number of entries, and their bytes.
    pub(crate) fn size(&self) -> (usize, usize) {
        let mut contents = self.0.lock();
        contents.trim(usize::MAX);
        (contents.entries.len(), contents.bytes)
    }
}

impl Follower for Store {
    fn sweep(&self) {
        let mut contents = self.0.lock();
        let void = contents
            .entries
            .iter()
            .filter(|(_, entry)| entry.stamp.is_void())
            .map(|(id, _)| *id);
        void.collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| contents.remove(id));
    }
}

impl Contents {
    fn nearest(&self, context: &Fingerprint, vector: &Direction) -> Vec<Candidate> {
        /// Enough to see past questions that differ only in a number or a name.
        const CANDIDATES: usize = 16;
        let found = self
            .indexes
            .get(context)
            .map(|index| index.nearest(vector, CANDIDATES));
        let candidate = |(id, similarity)| {
            Some(Candidate {
                id,
                similarity,
                entry: self.entries.get(&id)?.clone(),
            })
        };
        found.into_iter().flatten().filter_map(candidate).collect()
    }

    fn insert(&mut self, entry: Entry, vector: Direction) -> Result<(), ModelError> {
        self.last_id += 1;
        let index = self
            .indexes
            .entry(entry.context)
            .or_insert_with(|| Index::like(&vector));
        self.bytes -= index.bytes();
        let inserted = index.insert(self.last_id, vector);
        self.bytes += index.bytes();
        inserted?;
        self.bytes += entry.bytes();
        self.by_expiry.insert((entry.expires, self.last_id));
        self.entries.insert(self.last_id, Arc::new(entry));
        Ok(())
    }

    fn remove(&mut self, id: u64) {
        let Some(entry) = self.entries.remove(&id) else {
            return;
        };
        self.by_expiry.remove(&(entry.expires, id));
        self.bytes -= entry.bytes();
        if let Some(mut index) = self.indexes.remove(&entry.context) {
            self.bytes -= index.bytes();
            index.remove(id);
            if !index.is_empty() {
                self.bytes += index.bytes();
                self.indexes.insert(entry.context, index);
            }
        }
    }

    /// Removes what has expired, and beyond that what would expire soonest.
    fn trim(&mut self, max_bytes: usize) {
        let now = Instant::now();
        while let Some(&(expires, id)) = self.by_expiry.first()
            && (expires <= now || self.bytes > max_bytes)
        {
            self.remove(id);
        }
    }
}
