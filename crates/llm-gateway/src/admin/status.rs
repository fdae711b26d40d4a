//! What the status page shows, as JSON.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use llm_stack::{Circuits, Kind, RouteStatus, State as Circuit};
use serde::Serialize;

use super::problems::{self, Health, Problem};
use crate::{
    history::{ClientTotals, Cost, Counts, Ending, Recent, Refusals, RouteCounts, Trail},
    setup::Setup,
    state::State,
};

const TRAILS_SHOWN: usize = 20;

#[derive(Serialize)]
pub(super) struct Status<'a> {
    state: Health,
    /// The worst comes first.
    pub(super) problems: Vec<Problem>,
    pub(super) policies: Vec<PolicyStatus<'a>>,
    clients: Vec<ClientStatus>,
    trails: Vec<TrailStatus<'a>>,
    refusals: Refusals,
    /// Since the gateway started.
    total: Cost,
    safe_hit_ratio: Option<f64>,
    reload_error: Option<String>,
    #[serde(skip)]
    pub(super) circuits: BTreeMap<&'a str, RouteStatus>,
}

#[derive(Serialize)]
pub(super) struct PolicyStatus<'a> {
    pub(super) name: &'a str,
    state: Health,
    pub(super) waiting: u64,
    caches: bool,
    routes: Vec<RouteRow>,
    slots: Vec<Counts>,
}

#[derive(Serialize)]
struct RouteRow {
    name: String,
    circuit: &'static str,
    is_silent: bool,
    /// The kind of its latest failure, and that failure's HTTP status.
    cause: Option<&'static str>,
    cause_status: Option<u16>,
    next_probe_seconds: Option<f64>,
    open_seconds: f64,
    calls: u64,
    failed: u64,
    p95_latency_ms: Option<f64>,
    p95_first_content_ms: Option<f64>,
}

#[derive(Serialize)]
struct ClientStatus {
    name: Option<String>,
    is_over_budget: bool,
    #[serde(flatten)]
    totals: ClientTotals,
}

#[derive(Serialize)]
struct TrailStatus<'a> {
    policy: &'a str,
    seconds_ago: f64,
    #[serde(flatten)]
    trail: Trail,
}

impl<'a> Status<'a> {
    pub(super) fn new(state: &State, setup: &'a Setup) -> Self {
        let circuits = setup.lasting.shared.circuits();
        let routes = setup.routes().into_iter();
        let mut status = Self {
            state: Health::Idle,
            problems: Vec::new(),
            policies: Vec::new(),
            clients: Vec::new(),
            trails: Vec::new(),
            refusals: setup.lasting.history.refusals(),
            total: Cost::default(),
            safe_hit_ratio: safe_hit_ratio(setup),
            reload_error: state.reload_error.lock().clone(),
            circuits: routes.map(|name| (name, circuit(circuits, name))).collect(),
        };
        status.add_policies(setup);
        status.add_clients(setup);
        status
            .problems
            .extend(state.is_draining().then(Problem::draining));
        status
            .problems
            .extend(status.reload_error.as_deref().map(Problem::reload_refused));

        // A route that several policies use is one problem.
        status.problems.sort();
        status
            .problems
            .dedup_by(|a, b| a.kind == b.kind && a.subject == b.subject);
        let problems = status.problems.iter().map(|problem| problem.state);
        let policies = status.policies.iter().map(|policy| policy.state);
        status.state = problems.chain(policies).min().unwrap_or(Health::Idle);
        status
    }

    fn add_policies(&mut self, setup: &'a Setup) {
        for (name, policy) in &setup.policies {
            let recent = policy.history.recent();
            let circuits: Vec<_> = policy.routes().map(|it| &self.circuits[it]).collect();
            let problems = problems::of_policy(name, &recent, &circuits);
            let is_idle = recent.slots.is_empty() && recent.waiting.requests == 0;
            let otherwise = if is_idle {
                Health::Idle
            } else {
                Health::Normal
            };
            let settings = setup.config.policies.get(name);
            self.policies.push(PolicyStatus {
                name,
                state: problems.first().map_or(otherwise, |worst| worst.state),
                waiting: recent.waiting.requests,
                caches: settings.is_some_and(|it| it.cache.is_some() || it.semantic.is_some()),
                routes: circuits
                    .iter()
                    .map(|it| RouteRow::new(it, &recent))
                    .collect(),
                slots: recent.slots.into_iter().map(|slot| slot.counts).collect(),
            });
            self.problems.extend(problems);
            self.trails
                .extend(recent.trails.into_iter().map(|trail| TrailStatus {
                    policy: name,
                    seconds_ago: trail.ended.elapsed().as_secs_f64(),
                    trail,
                }));
        }
        self.choose_trails();
    }

    /// Keeps the latest trails, but lets no healthy one push out a failure of the last five minutes.
    fn choose_trails(&mut self) {
        let is_routine = |it: &TrailStatus<'_>| {
            matches!(it.trail.way.ending, Ending::Primary | Ending::Cache)
                || it.trail.ended.elapsed() > crate::history::WINDOW
        };
        self.trails
            .sort_by_key(|it| (is_routine(it), Reverse(it.trail.ended)));
        self.trails.truncate(TRAILS_SHOWN);
        // By their first request, so that rows do not trade places while somebody reads them.
        self.trails.sort_by_key(|it| Reverse(it.trail.first_ended));
    }

    fn add_clients(&mut self, setup: &Setup) {
        let mut clients = setup.lasting.history.clients();
        for totals in clients.values() {
            self.total.add(totals.cost);
        }
        let configured = &setup.config.clients;
        clients.retain(|name, _| name.as_ref().is_none_or(|it| configured.contains_key(it)));
        for name in configured.keys() {
            clients.entry(Some(name.clone())).or_default();
        }
        for (name, totals) in clients {
            let problem = Problem::over_budget(name.as_deref(), &totals);
            self.clients.push(ClientStatus {
                name,
                is_over_budget: problem.is_some(),
                totals,
            });
            self.problems.extend(problem);
        }
    }
}

/// A route `provider/*` has a circuit for each model, and is not down because a caller named one that does not exist.
fn circuit(circuits: &Circuits, route: &str) -> RouteStatus {
    let mut status = circuits.status(route);
    let is_wrong_model = route.ends_with("/*") && status.cause == Some(Kind::ModelUnavailable);
    if is_wrong_model && status.state != Circuit::ForcedOpen {
        status.state = Circuit::Closed;
        status.next_probe = None;
    }
    status
}

impl RouteRow {
    fn new(circuit: &RouteStatus, recent: &Recent) -> Self {
        let counts = RouteCounts::sum(&recent.slots, &circuit.route);
        Self {
            name: circuit.route.clone(),
            circuit: circuit.state.as_str(),
            is_silent: circuit.is_silent,
            cause: circuit.cause.or(counts.last_failure).map(Kind::as_str),
            cause_status: circuit.cause_status,
            next_probe_seconds: circuit.next_probe.as_ref().map(Duration::as_secs_f64),
            open_seconds: circuit.time_open.as_secs_f64(),
            calls: counts.calls,
            failed: counts.failed,
            p95_latency_ms: counts.latency.p95_ms(),
            p95_first_content_ms: counts.first_content.p95_ms(),
        }
    }
}

/// Over all policies, since the last reload.
#[cfg(feature = "semantic")]
fn safe_hit_ratio(setup: &Setup) -> Option<f64> {
    let mut all = llm_stack::semantic::Stats::default();
    let policies = setup.policies.values();
    for stats in policies.filter_map(|policy| policy.stack.semantic_stats()) {
        all.agreed += stats.agreed;
        all.disagreed += stats.disagreed;
    }
    all.safe_hit_ratio()
}

#[cfg(not(feature = "semantic"))]
fn safe_hit_ratio(_: &Setup) -> Option<f64> {
    None
}
