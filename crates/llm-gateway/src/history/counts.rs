//! Requests and calls, counted in slots of five seconds.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use llm_stack::{Attempt, Finished, Kind, Served, Verdict};
use serde::Serialize;
use tokio::time::Instant;

const SLOT_SECONDS: u64 = 5;
const SLOTS: u64 = 60;
/// How far back the slots go.
pub(crate) const WINDOW: Duration = Duration::from_secs(SLOTS * SLOT_SECONDS);

/// Numbers the slots, alike for all policies so that their charts add up.
#[derive(Clone, Copy)]
pub(super) struct Clock(Instant);

impl Default for Clock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock {
    fn slot(self) -> u64 {
        self.0.elapsed().as_secs() / SLOT_SECONDS
    }
}

/// The latest slots in which something happened, with their numbers.
#[derive(Clone, Default)]
pub(super) struct Slots<T>(VecDeque<(u64, T)>);

impl<T: Clone + Default> Slots<T> {
    pub(super) fn current(&mut self, clock: Clock) -> &mut T {
        let now = clock.slot();
        if self.0.back().is_none_or(|(number, _)| *number < now) {
            self.0.retain(|(number, _)| number + SLOTS > now);
            self.0.push_back((now, T::default()));
        }
        let last = self.0.len() - 1;
        &mut self.0[last].1
    }

    /// Every slot of the window, the oldest first; none if nothing happened in it.
    pub(super) fn window(&self, clock: Clock) -> Vec<T> {
        let now = clock.slot();
        let mut window = Vec::new();
        for (number, slot) in self.0.iter().filter(|(number, _)| number + SLOTS > now) {
            window.resize_with(SLOTS as usize, T::default);
            window[(number + SLOTS - 1 - now) as usize] = slot.clone();
        }
        window
    }
}

/// One policy's requests in one slot.
#[derive(Clone, Default)]
pub(crate) struct Slot {
    pub(crate) counts: Counts,
    pub(crate) routes: BTreeMap<String, RouteCounts>,
}

impl Slot {
    pub(super) fn record(&mut self, request: &Finished<'_>, attempts: &[Attempt], ending: Ending) {
        *self.counts.endings.entry(ending).or_default() += 1;
        self.counts.cost.add(Cost::of(attempts));
        self.counts.retries += request.retries() as u64;
        for call in attempts.iter().filter(|attempt| attempt.called) {
            let route = self.routes.entry(call.route_name().to_owned());
            route.or_default().record(call);
        }
    }
}

/// How a request ended, as far as an operator is concerned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Primary,
    Cache,
    Fallback,
    Stale,
    Degraded,
    Failed,
    /// A budget or the client's own limit refused it.
    Limited,
    /// The caller left, or asked for what cannot be had.
    CallersOwn,
}

impl Ending {
    /// The endings of requests that no route could answer.
    pub(crate) const UNANSWERED: [Self; 3] = [Self::Failed, Self::Stale, Self::Degraded];

    pub(super) fn of(request: &Finished<'_>, attempts: &[Attempt]) -> Self {
        let reached_a_route = attempts.iter().any(|attempt| attempt.route.is_some());
        match (request.outcome, request.served) {
            (Verdict::Failed(Kind::ModelUnavailable), _) if attempts.iter().any(is_wrong_model) => {
                Self::CallersOwn
            }
            (Verdict::Failed(Kind::OverBudget), _) => Self::Limited,
            (Verdict::Failed(Kind::RateLimited), _) if !reached_a_route => Self::Limited,
            (outcome, _) if fault(outcome).is_some() => Self::Failed,
            (Verdict::Failed(_), _) => Self::CallersOwn,
            (_, Some(Served::Fallback)) => Self::Fallback,
            (_, Some(Served::Cache | Served::Semantic)) => Self::Cache,
            (_, Some(Served::Stale)) => Self::Stale,
            (_, Some(Served::Degraded)) => Self::Degraded,
            _ => Self::Primary,
        }
    }
}

/// The kind of failure, unless it is the caller's own.
fn fault(verdict: Verdict) -> Option<Kind> {
    match verdict {
        Verdict::Failed(
            Kind::Cancelled
            | Kind::InvalidRequest
            | Kind::ContextTooLong
            | Kind::Refused
            | Kind::Unsupported,
        ) => None,
        Verdict::Failed(kind) => Some(kind),
        _ => None,
    }
}

/// On a route `provider/*` the caller chose the model, so a missing one is no fault of the route's.
fn is_wrong_model(attempt: &Attempt) -> bool {
    let keeps_model = attempt
        .route
        .as_ref()
        .is_some_and(|it| it.model().is_none());
    keeps_model && attempt.verdict == Verdict::Failed(Kind::ModelUnavailable)
}

pub(super) fn is_from_a_route(served: Served) -> bool {
    matches!(served, Served::Primary | Served::Fallback)
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Counts {
    endings: BTreeMap<Ending, u64>,
    retries: u64,
    #[serde(flatten)]
    cost: Cost,
}

impl Counts {
    /// How many requests ended in one of these ways.
    pub(crate) fn ended(&self, endings: &[Ending]) -> u64 {
        endings.iter().filter_map(|it| self.endings.get(it)).sum()
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Cost {
    cost_usd: f64,
    /// Calls with no price or no reported usage, which are missing from `cost_usd`.
    unknown_cost_calls: u64,
}

impl Cost {
    pub(super) fn of(attempts: &[Attempt]) -> Self {
        let mut cost = Self::default();
        for attempt in attempts {
            match attempt.cost() {
                Some(usd) => cost.cost_usd += usd,
                None => cost.unknown_cost_calls += 1,
            }
        }
        cost
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.cost_usd += other.cost_usd;
        self.unknown_cost_calls += other.unknown_cost_calls;
    }
}

/// The calls to one route.
#[derive(Clone, Default)]
pub(crate) struct RouteCounts {
    pub(crate) calls: u64,
    pub(crate) failed: u64,
    pub(crate) last_failure: Option<Kind>,
    pub(crate) latency: Histogram,
    pub(crate) first_content: Histogram,
}

impl RouteCounts {
    /// The calls to `route` in all of `slots`.
    pub(crate) fn sum(slots: &[Slot], route: &str) -> Self {
        let mut sum = Self::default();
        for counts in slots.iter().filter_map(|slot| slot.routes.get(route)) {
            sum.calls += counts.calls;
            sum.failed += counts.failed;
            sum.last_failure = counts.last_failure.or(sum.last_failure);
            sum.latency.merge(&counts.latency);
            sum.first_content.merge(&counts.first_content);
        }
        sum
    }

    fn record(&mut self, call: &Attempt) {
        self.calls += 1;
        if let Some(kind) = fault(call.verdict).filter(|_| !is_wrong_model(call)) {
            self.failed += 1;
            self.last_failure = Some(kind);
        }
        if !matches!(call.verdict, Verdict::Failed(_)) {
            self.latency.add(call.latency);
            self.first_content.add(call.first_content);
        }
    }
}

/// Durations, counted in buckets that are each 9% longer than the one before.
#[derive(Clone, Default)]
pub(crate) struct Histogram(BTreeMap<u16, u64>);

impl Histogram {
    const BUCKETS_PER_DOUBLING: f64 = 8.0;

    fn add(&mut self, duration: Duration) {
        let bucket = (duration.as_micros() as f64).log2() * Self::BUCKETS_PER_DOUBLING;
        *self.0.entry(bucket.round() as u16).or_default() += 1;
    }

    fn merge(&mut self, other: &Self) {
        for (bucket, count) in &other.0 {
            *self.0.entry(*bucket).or_default() += count;
        }
    }

    pub(crate) fn p95_ms(&self) -> Option<f64> {
        let rank = (self.0.values().sum::<u64>() * 95).div_ceil(100);
        let mut seen = 0;
        let (bucket, _) = self.0.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        Some((f64::from(*bucket) / Self::BUCKETS_PER_DOUBLING).exp2() / 1e3)
    }
}
