//! A stored question and its answer.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use llm_cache::{
    TenantId,
    reuse::{Fingerprint, Stamp},
};
use llm_http::Answer;
use tokio::time::Instant;

use crate::{embedding::Embedding, text::Question};

/// What the maps and structs cost for each entry, if it has a partition to itself.
const OVERHEAD_BYTES: usize = 768;

pub(crate) struct Entry {
    /// Stands for the request without its question. Only entries of one partition are ever compared.
    pub(crate) partition: Fingerprint,
    pub(crate) tenant: TenantId,
    pub(crate) question: Question,
    pub(crate) answer: Arc<Answer>,
    /// Set in the background, soon after the entry is stored.
    pub(crate) answer_embedding: OnceLock<Embedding>,
    pub(crate) route: Option<String>,
    pub(crate) stamp: Stamp,
    /// By the wall clock, so that instances agree on which of two answers is the newer.
    pub(crate) written: SystemTime,
    pub(crate) ttl: Duration,
    pub(crate) expires: Instant,
    /// When this instance stored it, and how old it already was then.
    pub(crate) arrived: Instant,
    pub(crate) age_on_arrival: Duration,
}

impl Entry {
    pub(crate) fn is_live(&self) -> bool {
        Instant::now() < self.expires && !self.stamp.is_void()
    }

    pub(crate) fn age(&self) -> Duration {
        self.age_on_arrival + self.arrived.elapsed()
    }

    /// How far apart the two answers are, as one minus their cosine. `None` until both are embedded.
    pub(crate) fn answer_distance(&self, other: &Self) -> Option<f32> {
        if self.answer.text() == other.answer.text() {
            return Some(0.0);
        }
        let own = self.answer_embedding.get()?;
        Some(1.0 - own.similarity(other.answer_embedding.get()?))
    }

    /// The memory that it takes, with room for an answer embedding of `dimensions`.
    pub(crate) fn bytes(&self, dimensions: usize) -> usize {
        let Answer { id, model, .. } = &*self.answer;
        let texts = self.question.text().len() + self.answer.text().len() + id.len() + model.len();
        OVERHEAD_BYTES + self.stamp.size() + texts + dimensions * size_of::<f32>()
    }
}

/// An entry that a search found.
#[derive(Clone)]
pub(crate) struct Neighbour {
    /// The cosine between its question and the one that was searched for.
    pub(crate) similarity: f32,
    pub(crate) entry: Arc<Entry>,
}
