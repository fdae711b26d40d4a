use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    Billing, Ending, Failure, Kind, Outcome, Price, Protocol, RouteInfo, Summary, Usage, lock,
};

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

/// How one attempt went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It answered.
    Ok,
    /// It answered, up to the output cap.
    Truncated,
    /// It failed.
    Failed(Kind),
}

impl Verdict {
    /// The verdict on an answer that arrived whole.
    #[doc(hidden)]
    pub fn of_answer(summary: Option<Summary<'_>>) -> Self {
        if summary.is_some_and(|summary| summary.is_truncated) {
            Self::Truncated
        } else {
            Self::Ok
        }
    }

    /// The name used in `x-llm-trail`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Truncated => "truncated",
            Self::Failed(kind) => kind.as_str(),
        }
    }
}

/// One try on one route.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The route, if a chain chose one.
    pub route: Option<RouteInfo>,
    /// How it went.
    pub verdict: Verdict,
    /// Whether the backend was called; a local outcome such as `circuit_open` makes no call.
    pub called: bool,
    /// When it began.
    pub started: Instant,
    /// The time to the whole answer or the failure, or to a stream's first content.
    pub first_content: Duration,
    /// The time to its end; for a stream that is still open, the same as `first_content`.
    pub latency: Duration,
    /// What the provider said it used.
    pub usage: Option<Usage>,
    /// How far `usage` can be trusted as the provider's bill.
    #[doc(hidden)]
    pub billing: Billing,
    /// The price of the model that was called.
    pub price: Option<Price>,
    /// The model as the provider named it, which server-side fallback can change.
    pub model: Option<String>,
    /// The provider's id for the call, which its support asks for.
    pub request_id: Option<String>,
    pub(crate) leg: Leg,
}

impl Attempt {
    /// Whether it called a route that one of the `earlier` attempts had called.
    #[doc(hidden)]
    pub fn is_retry_after(&self, earlier: &[Self]) -> bool {
        self.called && earlier.iter().any(|it| it.called && it.leg == self.leg)
    }

    /// The route's name, or `backend` where no chain chose one.
    pub fn route_name(&self) -> &str {
        self.route
            .as_ref()
            .map_or(RouteInfo::UNNAMED, RouteInfo::name)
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

/// One route's run for one request; runs may overlap. It has a bit of its own and those of the chains around
/// it, so the default, with none, is the whole request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Leg(u64);

impl Leg {
    pub(crate) fn branch(self, number: u32) -> Self {
        Self(self.0 | 1 << (number % u64::BITS))
    }

    pub(crate) fn is_within(self, outer: Self) -> bool {
        self.0 & outer.0 == outer.0
    }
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

    /// Says how the request ended for its caller. A stream that breaks later is recorded then.
    #[doc(hidden)]
    pub fn conclude<P: Protocol>(&self, outcome: &mut Outcome<P>) {
        let mut failure = None;
        if let Err(failed) = outcome {
            // The copy that the report keeps must not point back at it, or neither would be freed.
            failure = Some(failed.failure.clone().with_report(None));
            failed.failure = failed.failure.clone().with_report(Some(self.clone()));
        }
        let mut record = self.record();
        let is_answer = failure.as_ref().is_none_or(Failure::is_answer);
        record.served = is_answer.then(|| record.served.unwrap_or(Served::Primary));
        record.failure = failure;
        drop(record);

        if let Ok(response) = outcome
            && !P::is_whole(response)
        {
            let report = self.clone();
            P::on_end(response, move |end| {
                if let Ending::Failed(failure) = end.ending {
                    report.record().failure = Some(failure.clone().with_report(None));
                }
            });
        }
    }

    /// Says that the caller has an answer, and returns how it was produced.
    #[doc(hidden)]
    pub fn mark_answered(&self) -> Served {
        *self.record().served.get_or_insert(Served::Primary)
    }

    /// When the request entered the first layer.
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
