//! What the status page shows, as JSON.

use llm_breaker::State as Circuit;
use serde::Serialize;
use tokio::time::Instant;

use super::board::{Counts, History, RouteTally, SLOTS, Trail};
use crate::{
    setup::{Policy, Setup},
    state::State,
};

/// The slots that decide a policy's state: the last 10 to 15 seconds.
const LATELY: usize = 3;
const TRAILS_SHOWN: usize = 20;

#[derive(Serialize)]
pub(super) struct Status<'a> {
    policies: Vec<PolicyStatus<'a>>,
    trails: Vec<TrailStatus<'a>>,
    safe_hit_ratio: Option<f64>,
    reload_error: Option<String>,
}

#[derive(Serialize)]
struct PolicyStatus<'a> {
    name: &'a str,
    state: Engine,
    routes: Vec<RouteStatus<'a>>,
    slots: Vec<Counts>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Engine {
    Idle,
    Ok,
    Spare,
    Down,
}

#[derive(Serialize)]
struct RouteStatus<'a> {
    name: &'a str,
    circuit: &'static str,
    open_seconds: f64,
    calls: u64,
    failed: u64,
    p95_latency_ms: Option<f64>,
    p95_first_content_ms: Option<f64>,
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
        let now = Instant::now();
        let (mut policies, mut trails) = (Vec::new(), Vec::new());
        for (name, policy) in &setup.policies {
            let history = policy.board.history();
            policies.push(PolicyStatus::new(setup, name, policy, &history, now));
            let dated = |trail: Trail| TrailStatus {
                policy: name,
                seconds_ago: now.duration_since(trail.ended).as_secs_f64(),
                trail,
            };
            trails.extend(history.trails.into_iter().map(dated));
        }
        trails.sort_by(|a, b| a.seconds_ago.total_cmp(&b.seconds_ago));
        trails.truncate(TRAILS_SHOWN);
        let reload_error = state.reload_error.lock().clone();
        Self {
            policies,
            trails,
            safe_hit_ratio: safe_hit_ratio(setup),
            reload_error,
        }
    }
}

/// Over all policies, since the last reload.
#[cfg(feature = "semantic")]
fn safe_hit_ratio(setup: &Setup) -> Option<f64> {
    let mut all = llm_stack::semantic::Stats::default();
    for stats in setup
        .policies
        .values()
        .filter_map(|policy| policy.stack.semantic_stats())
    {
        all.agreed += stats.agreed;
        all.disagreed += stats.disagreed;
    }
    all.safe_hit_ratio()
}

#[cfg(not(feature = "semantic"))]
fn safe_hit_ratio(_: &Setup) -> Option<f64> {
    None
}

impl<'a> PolicyStatus<'a> {
    fn new(
        setup: &Setup,
        name: &'a str,
        policy: &'a Policy,
        history: &History,
        now: Instant,
    ) -> Self {
        let current = policy.board.slot_at(now);
        let slot = |age| {
            history
                .slots
                .iter()
                .find(|slot| slot.index + age == current)
        };
        let window: Vec<_> = (0..SLOTS).rev().map(slot).collect();
        let slots: Vec<_> = window
            .iter()
            .map(|slot| slot.map(|slot| slot.counts).unwrap_or_default())
            .collect();
        let circuits: Vec<_> = policy
            .routes()
            .map(|route| setup.lasting.shared.circuits().status(route))
            .collect();
        let routes = policy.routes().zip(&circuits).map(|(name, circuit)| {
            let tallies = window
                .iter()
                .flatten()
                .filter_map(|slot| slot.routes.get(name));
            let tally = tallies.fold(RouteTally::default(), RouteTally::merge);
            RouteStatus {
                name,
                circuit: circuit.state.as_str(),
                open_seconds: circuit.time_open.as_secs_f64(),
                calls: tally.calls,
                failed: tally.failed,
                p95_latency_ms: tally.latency.p95_ms(),
                p95_first_content_ms: tally.first_content.p95_ms(),
            }
        });
        let in_service: Vec<_> = circuits
            .iter()
            .map(|circuit| circuit.state == Circuit::Closed)
            .collect();
        Self {
            name,
            state: Engine::of(&in_service, &slots),
            routes: routes.collect(),
            slots,
        }
    }
}

impl Engine {
    /// Cache hits are left out, since they say nothing of the routes.
    fn of(in_service: &[bool], slots: &[Counts]) -> Self {
        let lately =
            |count: fn(&Counts) -> u64| slots.iter().rev().take(LATELY).map(count).sum::<u64>();
        let (primary, unanswered) = (
            lately(|it| it.primary),
            lately(|it| it.failed + it.degraded),
        );
        let spare = lately(|it| it.fallback + it.stale);
        if unanswered > primary + spare || (!in_service.contains(&true) && primary + spare == 0) {
            Self::Down
        } else if in_service.first() == Some(&false) || (spare + unanswered) * 3 > primary {
            Self::Spare
        } else if slots
            .iter()
            .any(|it| it.primary + it.cache + it.fallback + it.failed + it.callers_own > 0)
        {
            Self::Ok
        } else {
            Self::Idle
        }
    }
}
