//! What has happened lately, kept for the status page and its alerts. It outlives reloads.

mod counts;
mod policy;
mod trails;
mod waiting;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use http::StatusCode;
use llm_stack::{Finished, Kind, Verdict};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use self::counts::{Clock, Slots};
pub(crate) use self::{
    counts::{Cost, Counts, Ending, RouteCounts, Slot, WINDOW},
    policy::{PolicyHistory, Recent},
    trails::Trail,
};

/// The whole gateway's history.
#[derive(Default)]
pub(crate) struct History {
    clock: Clock,
    policies: Mutex<BTreeMap<String, Weak<PolicyHistory>>>,
    /// By the client's name; `None` on a gateway without clients.
    clients: Mutex<BTreeMap<Option<String>, ClientTotals>>,
    refusals: Mutex<Slots<Refusals>>,
}

/// One client's requests since the gateway started.
#[derive(Clone, Default, Serialize)]
pub(crate) struct ClientTotals {
    pub(crate) requests: u64,
    #[serde(flatten)]
    pub(crate) cost: Cost,
    /// When a budget last refused it and why, unless a model has answered it since.
    #[serde(skip)]
    pub(crate) over_budget: Option<(Instant, String)>,
}

/// Requests that were turned away before they reached a policy.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Refusals {
    pub(crate) wrong_key: u64,
    pub(crate) wrong_model: u64,
    pub(crate) other: u64,
}

impl History {
    /// The history of the policy `name`. It is forgotten once no configuration or request holds it.
    pub(crate) fn policy(&self, name: &str) -> Arc<PolicyHistory> {
        let mut policies = self.policies.lock();
        if let Some(history) = policies.get(name).and_then(Weak::upgrade) {
            return history;
        }
        policies.retain(|_, history| history.strong_count() > 0);
        let history = Arc::new(PolicyHistory::new(self.clock));
        policies.insert(name.to_owned(), Arc::downgrade(&history));
        history
    }

    /// Adds a request to its client's totals.
    pub(crate) fn record(&self, request: &Finished<'_>) {
        let cost = request.report.with_attempts(Cost::of);
        let is_over_budget = request.outcome == Verdict::Failed(Kind::OverBudget);
        let mut clients = self.clients.lock();
        let totals = clients
            .entry(request.tenant.map(str::to_owned))
            .or_default();
        totals.requests += 1;
        totals.cost.add(cost);
        if is_over_budget {
            let cause = request.report.failure().map(|it| it.message().to_owned());
            totals.over_budget = Some((Instant::now(), cause.unwrap_or_default()));
        } else if request.served.is_some_and(counts::is_from_a_route) {
            totals.over_budget = None;
        }
    }

    /// Counts a request that reached no policy.
    pub(crate) fn record_refusal(&self, kind: Kind, status: StatusCode) {
        let mut slots = self.refusals.lock();
        let refusals = slots.current(self.clock);
        match (kind, status) {
            (Kind::Auth, StatusCode::UNAUTHORIZED) => refusals.wrong_key += 1,
            (Kind::ModelUnavailable, _) => refusals.wrong_model += 1,
            _ => refusals.other += 1,
        }
    }

    /// Forgets that budgets refused anyone, after one of them has been corrected.
    pub(crate) fn forget_budget_refusals(&self) {
        for totals in self.clients.lock().values_mut() {
            totals.over_budget = None;
        }
    }

    pub(crate) fn clients(&self) -> BTreeMap<Option<String>, ClientTotals> {
        self.clients.lock().clone()
    }

    /// The refusals of the last five minutes.
    pub(crate) fn refusals(&self) -> Refusals {
        let mut sum = Refusals::default();
        for slot in self.refusals.lock().window(self.clock) {
            sum.wrong_key += slot.wrong_key;
            sum.wrong_model += slot.wrong_model;
            sum.other += slot.other;
        }
        sum
    }
}
