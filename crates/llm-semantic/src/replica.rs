//! Keeps a partition in step with other instances, through a list in the exact cache's shared store.
//!
//! Each instance appends what it stores and evicts, and reads what is new before every search. Searching stays
//! in memory, so the shared store sees only ciphertext.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use llm_cache::{
    SharedList, TenantId,
    reuse::{Fingerprint, Stamp},
};
use llm_core::saturating_add;
use llm_http::Answer;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{embedding::Embedding, entry::Entry, store::Store, text::Question};

/// An instance that is further behind than this catches up over several lookups.
const MAX_PAGES: usize = 16;

/// One item of the list, stored as JSON. An item that an instance cannot read is skipped.
#[derive(Serialize, Deserialize)]
struct Record {
    question: String,
    written: SystemTime,
    /// `None` says that an audit found the answer of that time wrong.
    content: Option<Content>,
}

#[derive(Serialize, Deserialize)]
struct Content {
    ttl: Duration,
    route: Option<String>,
    id: String,
    model: String,
    text: String,
    usage: Option<llm_core::Usage>,
    question_embedding: Vec<i8>,
    answer_embedding: Option<Vec<i8>>,
}

/// Tells other instances of `entry`.
pub(crate) fn publish(list: &SharedList, entry: &Entry, question: &Embedding) {
    let content = Content {
        ttl: entry.ttl,
        route: entry.route.clone(),
        id: entry.answer.id.clone(),
        model: entry.answer.model.clone(),
        text: entry.answer.text().into_owned(),
        usage: entry.answer.usage,
        question_embedding: question.quantize(),
        answer_embedding: entry.answer_embedding.get().map(Embedding::quantize),
    };
    append(list, entry, Some(content));
}

/// Tells other instances to evict `entry`.
pub(crate) fn retract(list: &SharedList, entry: &Entry) {
    append(list, entry, None);
}

fn append(list: &SharedList, entry: &Entry, content: Option<Content>) {
    let record = Record {
        question: entry.question.text().to_owned(),
        written: entry.written,
        content,
    };
    if let Ok(json) = serde_json::to_vec(&record) {
        list.append(&json, entry.ttl);
    }
}

/// One partition of a store, as a request sees it.
pub(crate) struct Replica<'a> {
    pub(crate) store: &'a Store,
    pub(crate) partition: Fingerprint,
    pub(crate) tenant: TenantId,
    /// The request's stamp, taken before the list was opened, so that a later invalidation reaches what is read.
    pub(crate) stamp: &'a Stamp,
    pub(crate) max_bytes: usize,
}

impl Replica<'_> {
    /// Applies the records that this instance has not read yet.
    pub(crate) async fn catch_up(&self, list: &SharedList) {
        let mut cursor = self.store.cursor(&self.partition);
        for _ in 0..MAX_PAGES {
            let Some(page) = list.read(cursor.as_deref()).await else {
                return;
            };
            for json in &page.items {
                if let Ok(record) = serde_json::from_slice(json) {
                    self.apply(record);
                }
            }
            self.store.set_cursor(&self.partition, &page.cursor);
            if !page.has_more {
                return;
            }
            cursor = Some(page.cursor);
        }
    }

    /// Applying a record twice changes nothing, so requests may catch up at the same time.
    fn apply(&self, record: Record) {
        let held = self.store.get(&self.partition, &record.question);
        let Some(content) = record.content else {
            if let Some(held) = held.filter(|held| held.written == record.written) {
                self.store.remove(&held);
            }
            return;
        };
        if held.is_some_and(|held| held.written >= record.written) {
            return;
        }
        let Ok(embedding) = Embedding::from_quantized(&content.question_embedding) else {
            return;
        };
        let entry = Arc::new(self.entry(&record.question, record.written, content));
        if self
            .store
            .insert(entry.clone(), embedding.clone(), self.max_bytes)
        {
            self.store.learn_from(&entry, &embedding);
        }
    }

    fn entry(&self, question: &str, written: SystemTime, content: Content) -> Entry {
        let mut answer = Answer::of_text(content.text);
        answer.id = content.id;
        answer.model = content.model;
        answer.usage = content.usage;
        let answer_embedding = content
            .answer_embedding
            .and_then(|vector| Embedding::from_quantized(&vector).ok());
        let age = written.elapsed().unwrap_or_default();
        let now = Instant::now();
        Entry {
            partition: self.partition,
            tenant: self.tenant,
            question: Question::new(question),
            answer: Arc::new(answer),
            answer_embedding: answer_embedding.map_or_else(OnceLock::new, OnceLock::from),
            route: content.route,
            stamp: self.stamp.clone(),
            written,
            ttl: content.ttl,
            expires: saturating_add(now, content.ttl.saturating_sub(age)),
            arrived: now,
            age_on_arrival: age,
        }
    }
}
