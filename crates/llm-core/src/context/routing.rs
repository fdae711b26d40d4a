//! What fallback, retry, the breaker and limits tell each other while one route is tried for one request.
//!
//! Fallback starts a [`RouteRun`] for each route that it tries, and every layer inside finds it in its
//! [`Context`]. The request as a whole is a run too, so the layers work the same without a chain.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::Instant;

use super::Context;
use crate::{Failure, Kind, RouteInfo, Verdict, lock};

/// Where a route stands among the routes left for a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    /// The only route there is. A layer used alone is here.
    #[default]
    Only,
    /// Usable routes remain behind it.
    Ahead,
    /// The last usable route of several.
    Last,
}

/// Says that a route was left only because others remained. The chain comes back to it if they fail.
#[derive(Clone, Copy, Debug)]
pub struct Deferral {
    /// How long until the route will take the request.
    pub wait: Duration,
    /// How many of its retries are used.
    pub retries: u32,
}

/// The circuit that a call goes through, as the layers around the breaker may read it.
pub trait CircuitView: fmt::Debug + Send + Sync {
    /// When the pause that the provider asked for ends, if there is one now.
    fn paused_until(&self) -> Option<Instant>;

    /// Whether the route is taken to be down.
    fn is_open(&self) -> bool;
}

/// The routes that a request must or should go to, because they hold what it refers to.
#[derive(Clone, Debug, Default)]
pub struct Affinity {
    /// If any are named, no other route may be tried.
    pub pinned: Vec<Arc<str>>,
    /// The route to try first.
    pub preferred: Option<Arc<str>>,
}

/// One request's time on one route. Runs overlap when a call is hedged, and nest when chains do.
#[derive(Debug, Default)]
pub(super) struct RouteRun {
    outer: Option<Arc<Self>>,
    position: Position,
    signals: Mutex<Signals>,
}

#[derive(Debug, Default)]
struct Signals {
    /// Set by whoever is about to drop the run's calls for taking too long.
    is_timed_out: bool,
    /// Set by a deadline layer, so that the edges outside it leave the deadline to it.
    has_deadline_layer: bool,
    deferral: Option<Deferral>,
    circuit: Option<Arc<dyn CircuitView>>,
}

impl RouteRun {
    /// A chain inside a chain keeps the outer one's spare routes.
    fn inside(outer: Arc<Self>, position: Position) -> Self {
        let position = match (outer.position, position) {
            (Position::Ahead, _) | (_, Position::Only) => outer.position,
            _ => position,
        };
        Self {
            outer: Some(outer),
            position,
            signals: Mutex::default(),
        }
    }

    pub(super) fn afresh(&self) -> Self {
        Self {
            position: self.position,
            ..Self::default()
        }
    }

    fn signals(&self) -> MutexGuard<'_, Signals> {
        lock(&self.signals)
    }

    /// This run, then each run that it is part of.
    fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |run| run.outer.as_deref())
    }
}

impl Context {
    /// The route being tried.
    pub fn route(&self) -> Option<&RouteInfo> {
        self.0.route.as_ref()
    }

    /// Whether a usable route remains behind this one. Layers give up sooner if so.
    pub fn others_remain(&self) -> bool {
        self.position() == Position::Ahead
    }

    /// How many times this route has been tried already.
    pub fn retries(&self) -> u32 {
        self.0.retries
    }

    /// Lets the request go only to the routes of these names, because only they hold what it refers to. It fails
    /// as `unsupported` in a chain that has none of them.
    pub fn pin_routes(&mut self, names: impl IntoIterator<Item = impl Into<Arc<str>>>) {
        self.edit().affinity.pinned = names.into_iter().map(Into::into).collect();
    }

    /// Has the chain try the route of this name first, if it has one.
    pub fn prefer_route(&mut self, name: impl Into<Arc<str>>) {
        self.edit().affinity.preferred = Some(name.into());
    }
}

#[doc(hidden)]
impl Context {
    /// The routes that the request must or should go to.
    pub fn affinity(&self) -> &Affinity {
        &self.0.affinity
    }

    /// Starts a run on `route` for this copy of the context.
    pub fn enter(&mut self, route: RouteInfo, position: Position) {
        let leg = self.record(|record| {
            record.legs = record.legs.wrapping_add(1);
            self.leg().branch(record.legs)
        });
        let facts = self.edit();
        facts.route = Some(route);
        facts.leg = leg.unwrap_or_default();
        facts.run = Arc::new(RouteRun::inside(facts.run.clone(), position));
    }

    /// Where the route stands.
    pub fn position(&self) -> Position {
        self.0.run.position
    }

    /// Counts one more try of this route.
    pub fn count_retry(&mut self) {
        self.edit().retries = self.retries().saturating_add(1);
    }

    /// Says that this route is being left only because others remain, and would take the request after `wait`.
    /// On the last route it does nothing.
    pub fn defer(&self, wait: impl Into<Option<Duration>>) {
        if self.others_remain() {
            self.0.run.signals().deferral = Some(Deferral {
                wait: wait.into().unwrap_or_default(),
                retries: self.retries(),
            });
        }
    }

    /// What a layer inside said through [`defer`](Self::defer).
    pub fn deferral(&self) -> Option<Deferral> {
        self.0.run.signals().deferral
    }

    /// Tells the other layers which circuit this run's calls go through.
    pub fn set_circuit(&self, circuit: Arc<dyn CircuitView>) {
        self.0.run.signals().circuit = Some(circuit);
    }

    fn circuit(&self) -> Option<Arc<dyn CircuitView>> {
        self.0.run.signals().circuit.clone()
    }

    /// Whether the breaker takes this route to be down.
    pub fn circuit_is_open(&self) -> bool {
        self.circuit().is_some_and(|circuit| circuit.is_open())
    }

    /// When the pause that this route's provider asked for ends, if there is one now.
    pub fn paused_until(&self) -> Option<Instant> {
        self.circuit()?.paused_until()
    }

    pub(super) fn mark_deadline_layer(&self) {
        for run in self.0.run.outwards() {
            run.signals().has_deadline_layer = true;
        }
    }

    pub(crate) fn has_deadline_layer(&self) -> bool {
        let mut runs = self.0.run.outwards();
        runs.any(|run| run.signals().has_deadline_layer)
    }

    /// The failure for a request whose deadline has passed. Call it before dropping the request's calls: they then
    /// count as timeouts, unless the deadline was the caller's own.
    pub fn deadline_passed(&self) -> Failure {
        if self.deadline().is_some_and(|it| !it.is_callers_own()) {
            self.mark_timed_out();
        }
        Failure::new(Kind::Timeout, "the deadline passed")
    }

    /// Says that this run's calls are about to be dropped for taking too long.
    pub fn mark_timed_out(&self) {
        self.0.run.signals().is_timed_out = true;
    }

    /// Why a call under this context is being dropped: `Timeout` if it took too long, else `Cancelled`.
    pub fn drop_reason(&self) -> Kind {
        if self.0.run.outwards().any(|run| run.signals().is_timed_out) {
            Kind::Timeout
        } else {
            Kind::Cancelled
        }
    }

    /// Whether the call that has just been dropped under this context took too long, with a fair part of the
    /// request's time. One that began near the deadline, after retries or in a queue, says nothing about its route.
    pub fn route_was_too_slow(&self) -> bool {
        const FAIR_PART: u32 = 5;
        let is_timed_out = self.drop_reason() == Kind::Timeout;
        let Some(report) = self.report().filter(|_| is_timed_out) else {
            return false;
        };
        let fair = report.started().elapsed() / FAIR_PART;
        report.with_attempts(|attempts| {
            let latest = attempts.iter().rfind(|it| it.leg.is_within(self.leg()));
            latest.is_some_and(|it| {
                it.verdict == Verdict::Failed(Kind::Timeout) && it.latency >= fair
            })
        })
    }
}
