use std::{
    any::Any,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use llm_core::saturating_add;
use llm_http::{Answer, Part};
use tokio::time::Instant;

use crate::reuse::{Fingerprint, Stamp};

/// The maps' slots, the reference counts and the small allocations of one entry.
const OVERHEAD_BYTES: usize = 1024;

/// How a request wants its stream; `None` for a whole answer.
pub(crate) type StreamForm = Option<Fingerprint>;

/// Where an entry is filed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) request: Fingerprint,
    pub(crate) form: StreamForm,
}

pub(crate) struct Entry {
    pub(crate) stored: Stored,
    pub(crate) stamp: Stamp,
    /// The route that wrote it.
    pub(crate) route: Option<String>,
    pub(crate) freshness: Freshness,
    /// The fingerprint of the first contracts that it passed.
    pub(crate) passed: OnceLock<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Freshness {
    pub(crate) arrived: Instant,
    /// More than zero for an entry from a shared store.
    pub(crate) age_on_arrival: Duration,
    /// The age up to which it is served.
    pub(crate) fresh: Duration,
    /// How long after that it may stand in for a failure.
    pub(crate) stale: Duration,
}

impl Freshness {
    pub(crate) fn age(&self) -> Duration {
        self.age_on_arrival.saturating_add(self.arrived.elapsed())
    }

    /// The age up to which it is of any use.
    pub(crate) fn span(&self) -> Duration {
        self.fresh.saturating_add(self.stale)
    }

    /// When it reaches that age.
    pub(crate) fn expires(&self) -> Instant {
        let left = self.span().saturating_sub(self.age_on_arrival);
        saturating_add(self.arrived, left)
    }
}

pub(crate) enum Stored {
    Http(Recording),
    Custom {
        value: Box<dyn Any + Send + Sync>,
        weight: usize,
    },
}

/// An answer on a wire, as its first caller got it.
pub(crate) struct Recording {
    pub(crate) bytes: Bytes,
    pub(crate) form: StreamForm,
    pub(crate) answer: Arc<Answer>,
    /// The answer in the first other form that was asked for.
    pub(crate) rewritten: OnceLock<(StreamForm, Bytes)>,
}

impl Recording {
    /// The bytes are copied, since a slice would keep a connection's whole buffer alive.
    pub(crate) fn new(bytes: &[u8], form: StreamForm, answer: Arc<Answer>) -> Self {
        Self {
            bytes: Bytes::copy_from_slice(bytes),
            form,
            answer,
            rewritten: OnceLock::new(),
        }
    }

    /// The bytes of [`rewritten`](Self::rewritten) that the entry's weight allows for.
    pub(crate) fn room_to_rewrite(&self) -> usize {
        if self.answer.is_plain() {
            1024 + self.parsed_size() * 5 / 4
        } else {
            0
        }
    }

    /// The memory that the parsed answer takes.
    fn parsed_size(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Text(text) | Part::Reasoning(text) | Part::Refusal(text) => text.capacity(),
            Part::ToolCall(call) => call.id.len() + call.name.len() + call.arguments.capacity(),
            Part::Signature(signature) => signature.value.len(),
            _ => 0,
        };
        self.answer
            .choices
            .iter()
            .flat_map(|choice| &choice.parts)
            .map(|it| size_of::<Part>() + size(it))
            .sum()
    }
}

impl Entry {
    pub(crate) fn recording(&self) -> Option<&Recording> {
        if let Stored::Http(recording) = &self.stored {
            Some(recording)
        } else {
            None
        }
    }

    /// The model that wrote it, as the provider named it.
    pub(crate) fn model(&self) -> Option<String> {
        let model = &self.recording()?.answer.model;
        (!model.is_empty()).then(|| model.clone())
    }

    /// The one form that it can be served in, if it is a stream that cannot be written anew without loss.
    pub(crate) fn only_form(&self) -> StreamForm {
        self.recording()
            .filter(|recording| !recording.answer.is_plain())?
            .form
    }

    pub(crate) fn is_expired_or_void(&self) -> bool {
        self.freshness.age() >= self.freshness.span() || self.stamp.is_void()
    }

    pub(crate) fn weight(&self) -> usize {
        let stored = match &self.stored {
            Stored::Http(recording) => {
                recording.bytes.len() + recording.parsed_size() + recording.room_to_rewrite()
            }
            Stored::Custom { weight, .. } => *weight,
        };
        stored.saturating_add(OVERHEAD_BYTES + self.stamp.size())
    }
}
