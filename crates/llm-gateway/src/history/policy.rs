//! One policy's history.

use llm_stack::{Finished, Report};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    counts::{Clock, Ending, Slot, Slots, is_from_a_route},
    trails::{Trail, Trails},
    waiting::Waiting,
};

pub(crate) struct PolicyHistory {
    clock: Clock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slots: Slots<Slot>,
    trails: Trails,
    waiting: Waiting,
    last_unanswered: Option<Ending>,
}

/// A policy's history at one moment.
pub(crate) struct Recent {
    /// The last five minutes, the oldest slot first; empty if no request ended in them.
    pub(crate) slots: Vec<Slot>,
    pub(crate) trails: Vec<Trail>,
    pub(crate) waiting: Waiting,
    /// How the latest request that needed a route ended, if none answered it. This does not age.
    pub(crate) last_unanswered: Option<Ending>,
}

/// Counts a request as waiting until it is dropped.
pub(crate) struct Wait<'a> {
    history: &'a PolicyHistory,
    started: Instant,
    has_heard: bool,
}

impl PolicyHistory {
    pub(super) fn new(clock: Clock) -> Self {
        Self {
            clock,
            state: Mutex::default(),
        }
    }

    pub(crate) fn wait(&self) -> Wait<'_> {
        self.state.lock().waiting.begin();
        Wait {
            history: self,
            started: Instant::now(),
            has_heard: false,
        }
    }

    pub(crate) fn record(&self, request: &Finished<'_>) {
        let attempts = request.report.attempts();
        let ending = Ending::of(request, &attempts);
        let mut state = self.state.lock();
        let slot = state.slots.current(self.clock);
        slot.record(request, &attempts, ending);
        state.trails.record(request, &attempts, ending);
        if Ending::UNANSWERED.contains(&ending) {
            state.last_unanswered = Some(ending);
        }
    }

    pub(crate) fn recent(&self) -> Recent {
        let state = self.state.lock();
        Recent {
            slots: state.slots.window(self.clock),
            trails: state.trails.0.iter().cloned().collect(),
            waiting: state.waiting.clone(),
            last_unanswered: state.last_unanswered,
        }
    }
}

impl Wait<'_> {
    /// The request has its response, which carries `report`.
    pub(crate) fn end(mut self, report: Option<&Report>) {
        let Some(report) = report else {
            return;
        };
        self.has_heard = report.with_attempts(|attempts| attempts.iter().any(|it| it.called));
        if report.served().is_some_and(is_from_a_route) {
            let mut state = self.history.state.lock();
            state.waiting.answered_after(self.started.elapsed());
            state.last_unanswered = None;
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let mut state = self.history.state.lock();
        // A hang is not over just because its callers have given up.
        if !self.has_heard && state.waiting.hang().is_some() {
            state.last_unanswered = Some(Ending::Failed);
        }
        state.waiting.end(self.has_heard);
    }
}
