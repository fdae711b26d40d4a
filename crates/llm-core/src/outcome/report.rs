use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

use super::{Attempt, Leg};
use tokio::time::Instant;

use crate::{Failure, Usage, lock};

/// How an answer was produced: the header `x-llm-served`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Served {
    /// By the first step of the chain.
    Primary,
    /// By a later step.
    Fallback,
    /// From the cache, or from an identical call in flight.
    Cache,
    /// From the answer to a question that means the same.
    Semantic,
    /// From an expired cache entry, since no route answered.
    Stale,
    /// By the degrade layer, since no route answered.
    Degraded,
}

impl Served {
    /// The name used in headers and metrics.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Fallback => "fallback",
            Self::Cache => "cache",
            Self::Semantic => "semantic",
            Self::Stale => "stale",
            Self::Degraded => "degraded",
        }
    }
}

/// Something that the stack did to a request on its way: the header `x-llm-notes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note {
    /// The request was made smaller to fit the model.
    Shrunk,
    /// The model was shown its validation error and asked again.
    Reasked,
    /// Two calls ran at once.
    Hedged,
    /// The output cap was lowered to what a budget can pay for.
    CapLowered,
    /// The request's own schema could not be checked.
    Unchecked,
}

impl Note {
    /// The name used in headers and logs.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Shrunk => "shrunk",
            Self::Reasked => "reasked",
            Self::Hedged => "hedged",
            Self::CapLowered => "cap_lowered",
            Self::Unchecked => "unchecked",
        }
    }
}

/// What happened to a request. Every response carries one as an extension.
///
/// It is a live handle: a stream's usage and failure appear once the stream has ended.
#[derive(Clone)]
pub struct Report(Arc<Shared>);

struct Shared {
    started: Instant,
    record: Mutex<Record>,
}

#[derive(Debug, Default)]
pub(crate) struct Record {
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) served: Option<Served>,
    pub(crate) author: Author,
    pub(crate) notes: Vec<Note>,
    pub(crate) dropped: Vec<(Leg, String)>,
    pub(crate) failure: Option<Failure>,
    pub(crate) legs: u32,
    /// The legs whose call is waiting for a connection or a token.
    pub(crate) unsent: Vec<Leg>,
}

/// Who wrote the answer.
#[derive(Debug, Default)]
pub(crate) enum Author {
    #[default]
    Unknown,
    Leg(Leg),
    Stored {
        route: Option<String>,
        model: Option<String>,
    },
}

impl Record {
    fn answering_attempt(&self) -> Option<&Attempt> {
        let leg = match self.author {
            Author::Leg(leg) => leg,
            Author::Unknown => Leg::default(),
            Author::Stored { .. } => return None,
        };
        self.attempts
            .iter()
            .rfind(|attempt| attempt.leg.is_within(leg))
            .filter(|_| self.served.is_some())
    }

    fn trail(&self) -> String {
        let (mut attempts, start) = (Cow::Borrowed(&self.attempts[..]), |it: &Attempt| {
            (it.started, it.leg)
        });
        if !attempts.is_sorted_by_key(start) {
            attempts.to_mut().sort_by_key(start);
        }
        // Of the exact size, since a header value would otherwise take another allocation.
        let sizes = attempts
            .iter()
            .map(|it| it.route_name().len() + it.verdict.as_str().len() + "=, ".len());
        let mut trail = String::with_capacity(sizes.sum::<usize>().saturating_sub(", ".len()));
        for attempt in &*attempts {
            let separator = if trail.is_empty() { "" } else { ", " };
            trail.extend([
                separator,
                attempt.route_name(),
                "=",
                attempt.verdict.as_str(),
            ]);
        }
        trail
    }
}

impl Report {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Shared {
            started: Instant::now(),
            record: Mutex::default(),
        }))
    }

    pub(crate) fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.0.record)
    }

    /// Says that the caller has an answer, and returns how it was produced.
    #[doc(hidden)]
    pub fn mark_answered(&self) -> Served {
        *self.record().served.get_or_insert(Served::Primary)
    }

    /// When the request entered the first layer.
    #[doc(hidden)]
    pub fn started(&self) -> Instant {
        self.0.started
    }

    /// How the answer was produced; `None` if there is none.
    pub fn served(&self) -> Option<Served> {
        self.record().served
    }

    /// The name of the route that wrote the answer.
    pub fn route(&self) -> Option<String> {
        let record = self.record();
        match &record.author {
            Author::Stored { route, .. } => route.clone(),
            _ => Some(
                record
                    .answering_attempt()?
                    .route
                    .as_ref()?
                    .name()
                    .to_owned(),
            ),
        }
    }

    /// The model that wrote the answer, as the provider named it.
    pub fn model(&self) -> Option<String> {
        let record = self.record();
        match &record.author {
            Author::Stored { model, .. } => model.clone(),
            _ => record.answering_attempt()?.model.clone(),
        }
    }

    /// The provider's id for the call that answered or, if none did, for the last call that got an id.
    pub fn request_id(&self) -> Option<String> {
        let record = self.record();
        match record.answering_attempt() {
            Some(attempt) => attempt.request_id.clone(),
            None => record
                .attempts
                .iter()
                .rev()
                .find_map(|it| it.request_id.clone()),
        }
    }

    /// Every attempt, in the order in which they ended.
    pub fn attempts(&self) -> Vec<Attempt> {
        self.with_attempts(<[_]>::to_vec)
    }

    /// Reads the attempts without copying them. `read` must not use this report.
    #[doc(hidden)]
    pub fn with_attempts<T>(&self, read: impl FnOnce(&[Attempt]) -> T) -> T {
        read(&self.record().attempts)
    }

    /// The attempts in the order in which they began, as in `x-llm-trail`.
    pub fn trail(&self) -> String {
        self.record().trail()
    }

    /// What the stack did to the request on its way.
    pub fn notes(&self) -> Vec<Note> {
        self.record().notes.clone()
    }

    /// Why the request failed or its stream broke.
    pub fn failure(&self) -> Option<Failure> {
        self.record().failure.clone()
    }

    /// The usage that providers reported, over all attempts.
    pub fn usage(&self) -> Usage {
        self.with_attempts(|attempts| attempts.iter().filter_map(|attempt| attempt.usage).sum())
    }

    /// What the request cost in USD, or `None` if the [cost of any attempt](Attempt::cost) is unknown.
    pub fn cost(&self) -> Option<f64> {
        let add = |sum: f64, attempt: &Attempt| Some(sum + attempt.cost()?);
        self.with_attempts(|attempts| attempts.iter().try_fold(0.0, add))
    }

    /// The members of the request that the answering route was not sent, since it has no counterpart for them.
    pub fn dropped(&self) -> Vec<String> {
        let record = self.record();
        let Some(attempt) = record.answering_attempt() else {
            return Vec::new();
        };
        let mut members = Vec::new();
        for (leg, member) in &record.dropped {
            if attempt.leg.is_within(*leg) && !members.contains(member) {
                members.push(member.clone());
            }
        }
        members
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (served, trail) = (self.served(), self.trail());
        f.debug_struct("Report")
            .field("served", &served)
            .field("trail", &trail)
            .finish_non_exhaustive()
    }
}
