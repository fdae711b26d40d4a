//! A policy's last five minutes, kept for the status page.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use llm_core::{Attempt, Kind, Kinds, Served, Verdict};
use llm_observe::Finished;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

pub(super) const SLOT_SECONDS: u64 = 5;
pub(super) const SLOTS: u64 = 60;

/// How many different trails are kept. Alike ones are counted as one, so that a flood hides no rare one.
const TRAILS: usize = 16;

/// The board of each policy that a request or the configuration still holds. Their slots begin together.
pub(crate) struct Boards {
    epoch: Instant,
    boards: Mutex<BTreeMap<String, Arc<Board>>>,
}

pub(crate) struct Board {
    epoch: Instant,
    history: Mutex<History>,
}

#[derive(Clone, Default)]
pub(super) struct History {
    pub(super) slots: VecDeque<Slot>,
    pub(super) trails: VecDeque<Trail>,
}

#[derive(Clone, Default)]
pub(super) struct Slot {
    pub(super) index: u64,
    pub(super) counts: Counts,
    pub(super) routes: BTreeMap<String, RouteTally>,
}

/// Requests by how they ended; each is in one of the first seven.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Counts {
    pub(super) primary: u64,
    pub(super) cache: u64,
    pub(super) fallback: u64,
    pub(super) stale: u64,
    pub(super) degraded: u64,
    pub(super) failed: u64,
    /// The caller left, or asked for what cannot be had.
    pub(super) callers_own: u64,
    retries: u64,
    cost_usd: f64,
}

#[derive(Clone, Default)]
pub(super) struct RouteTally {
    pub(super) calls: u64,
    pub(super) failed: u64,
    pub(super) latency: Spread,
    pub(super) first_content: Spread,
}

/// Durations, counted in steps of 9%.
#[derive(Clone, Default)]
pub(super) struct Spread(BTreeMap<u16, u64>);

/// Requests that went the same way; `ended` and `duration_ms` are the latest one's.
#[derive(Clone, Serialize)]
pub(super) struct Trail {
    #[serde(skip)]
    pub(super) ended: Instant,
    times: u64,
    tenant: Option<String>,
    served: Option<&'static str>,
    outcome: &'static str,
    duration_ms: f64,
    attempts: Vec<(String, &'static str)>,
}

impl Default for Boards {
    fn default() -> Self {
        Self {
            epoch: Instant::now(),
            boards: Mutex::default(),
        }
    }
}

impl Boards {
    pub(crate) fn of(&self, policy: &str) -> Arc<Board> {
        let mut boards = self.boards.lock();
        boards.retain(|_, board| Arc::strong_count(board) > 1);
        let new = || {
            Arc::new(Board {
                epoch: self.epoch,
                history: Mutex::default(),
            })
        };
        boards.entry(policy.to_owned()).or_insert_with(new).clone()
    }
}

impl Board {
    pub(super) fn slot_at(&self, moment: Instant) -> u64 {
        moment.duration_since(self.epoch).as_secs() / SLOT_SECONDS
    }

    pub(super) fn history(&self) -> History {
        self.history.lock().clone()
    }

    pub(crate) fn record(&self, request: &Finished<'_>) {
        let (ended, retries) = (
            request.report.started() + request.duration,
            request.retries(),
        );
        let index = self.slot_at(ended);
        let known_costs = |attempts: &[Attempt]| attempts.iter().filter_map(Attempt::cost).sum();
        let cost_usd: f64 = request.report.with_attempts(known_costs);
        request.report.with_attempts(|attempts| {
            let mut history = self.history.lock();
            if history.slots.back().is_none_or(|slot| slot.index < index) {
                push(
                    &mut history.slots,
                    Slot {
                        index,
                        ..Slot::default()
                    },
                    SLOTS as usize,
                );
            }
            if let Some(slot) = history.slots.back_mut() {
                *slot.counts.of(request) += 1;
                slot.counts.retries += retries as u64;
                slot.counts.cost_usd += cost_usd;
                attempts
                    .iter()
                    .filter(|attempt| attempt.called)
                    .for_each(|attempt| slot.tally(attempt));
            }
            let alike = history
                .trails
                .iter()
                .rposition(|trail| trail.is_like(request, attempts));
            let alike = alike
                .and_then(|at| history.trails.remove(at))
                .filter(|it| ended.duration_since(it.ended).as_secs() < SLOTS * SLOT_SECONDS);
            let mut trail = alike.unwrap_or_else(|| Trail::new(request, attempts, ended));
            (trail.ended, trail.duration_ms) = (ended, request.duration.as_secs_f64() * 1e3);
            trail.times += 1;
            push(&mut history.trails, trail, TRAILS);
        });
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T, capacity: usize) {
    if ring.len() == capacity {
        ring.pop_front();
    }
    ring.push_back(item);
}

fn is_a_fault(verdict: Verdict) -> bool {
    const BLAMELESS: Kinds = Kinds::of(&[
        Kind::Cancelled,
        Kind::InvalidRequest,
        Kind::ContextTooLong,
        Kind::Refused,
        Kind::Unsupported,
    ]);
    matches!(verdict, Verdict::Failed(kind) if !BLAMELESS.contains(kind))
}

impl Counts {
    fn of(&mut self, request: &Finished<'_>) -> &mut u64 {
        match (request.outcome, request.served) {
            (outcome, _) if is_a_fault(outcome) => &mut self.failed,
            (Verdict::Failed(_), _) => &mut self.callers_own,
            (_, Some(Served::Fallback)) => &mut self.fallback,
            (_, Some(Served::Cache | Served::Semantic)) => &mut self.cache,
            (_, Some(Served::Stale)) => &mut self.stale,
            (_, Some(Served::Degraded)) => &mut self.degraded,
            _ => &mut self.primary,
        }
    }
}

impl Slot {
    fn tally(&mut self, attempt: &Attempt) {
        let tally = match self.routes.get_mut(attempt.route_name()) {
            Some(tally) => tally,
            None => self
                .routes
                .entry(attempt.route_name().to_owned())
                .or_default(),
        };
        tally.calls += 1;
        tally.failed += u64::from(is_a_fault(attempt.verdict));
        if !matches!(attempt.verdict, Verdict::Failed(_)) {
            tally.latency.add(attempt.latency);
            tally.first_content.add(attempt.first_content);
        }
    }
}

impl RouteTally {
    pub(super) fn merge(mut self, other: &Self) -> Self {
        self.calls += other.calls;
        self.failed += other.failed;
        self.latency.merge(&other.latency);
        self.first_content.merge(&other.first_content);
        self
    }
}

impl Spread {
    const STEPS_PER_DOUBLING: f64 = 8.0;

    fn add(&mut self, duration: Duration) {
        let step = (duration.as_micros() as f64).log2() * Self::STEPS_PER_DOUBLING;
        *self.0.entry(step.round() as u16).or_default() += 1;
    }

    fn merge(&mut self, other: &Self) {
        other
            .0
            .iter()
            .for_each(|(step, count)| *self.0.entry(*step).or_default() += count);
    }

    pub(super) fn p95_ms(&self) -> Option<f64> {
        let (rank, mut seen) = ((self.0.values().sum::<u64>() * 95).div_ceil(100), 0);
        let (step, _) = self.0.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        Some((f64::from(*step) / Self::STEPS_PER_DOUBLING).exp2() / 1e3)
    }
}

impl Trail {
    fn is_like(&self, request: &Finished<'_>, attempts: &[Attempt]) -> bool {
        let is_known = |attempt: &Attempt| {
            self.attempts.iter().any(|(route, verdict)| {
                (&**route, *verdict) == (attempt.route_name(), attempt.verdict.as_str())
            })
        };
        (
            self.served,
            self.outcome,
            self.tenant.as_deref(),
            self.attempts.len(),
        ) == (
            request.served.map(Served::as_str),
            request.outcome.as_str(),
            request.tenant,
            attempts.len(),
        ) && attempts.iter().all(is_known)
    }

    fn new(request: &Finished<'_>, attempts: &[Attempt], ended: Instant) -> Self {
        let mut attempts: Vec<_> = attempts.iter().collect();
        attempts.sort_by_key(|attempt| attempt.started);
        Self {
            ended,
            times: 0,
            tenant: request.tenant.map(str::to_owned),
            served: request.served.map(Served::as_str),
            outcome: request.outcome.as_str(),
            duration_ms: 0.0,
            attempts: attempts
                .iter()
                .map(|it| (it.route_name().to_owned(), it.verdict.as_str()))
                .collect(),
        }
    }
}
