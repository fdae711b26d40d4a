use std::{any::Any, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    Attempt, Deadline, Failure, Kind, Note, Report, RouteInfo, Scope, Served, Verdict,
    report::{Author, Leg, Record},
    saturating_add,
};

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

/// What layers tell each other about one request. A backend finds it among the request's extensions.
///
/// Layers copy it far more often than they change it, so copies share their facts until one does.
#[derive(Clone, Debug, Default)]
pub struct Context(Option<Arc<Facts>>);

#[derive(Clone, Debug, Default)]
struct Facts {
    deadline: Option<Deadline>,
    scope: Option<Scope>,
    route: Option<RouteInfo>,
    position: Position,
    leg: Leg,
    retries: u32,
    /// Absent only until the request enters its first layer.
    report: Option<Report>,
    ledger: Option<Arc<dyn Any + Send + Sync>>,
}

impl Context {
    /// This context, with a new report if it has none.
    #[doc(hidden)]
    pub fn reporting(mut self) -> Self {
        if self.report().is_none() {
            self.edit().report = Some(Report::new());
        }
        self
    }

    fn edit(&mut self) -> &mut Facts {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    /// A context of its own, with a new report, for a call made on this request's behalf in the background.
    pub fn detached(&self) -> Self {
        let mut detached = Self::default().reporting();
        detached.edit().scope = self.scope().cloned();
        detached
    }

    /// When the answer is due.
    pub fn deadline(&self) -> Option<Deadline> {
        self.0.as_ref()?.deadline
    }

    /// The time to the deadline; [`Duration::MAX`] without one.
    pub fn remaining(&self) -> Duration {
        self.deadline().map_or(Duration::MAX, Deadline::remaining)
    }

    /// Sets the deadline to `limit` after the request's entry, unless it is sooner already.
    pub fn limit_to(&mut self, limit: Duration) -> Deadline {
        if self.deadline().is_some_and(Deadline::is_callers_own) {
            self.record(|record| record.is_timed = true);
        }
        let entry = self.report().map_or_else(Instant::now, Report::started);
        let deadline = Deadline::of_policy(saturating_add(entry, limit));
        self.shorten(deadline);
        self.deadline().unwrap_or(deadline)
    }

    #[doc(hidden)]
    pub fn shorten(&mut self, deadline: Deadline) {
        let deadline = Some(deadline.or_sooner(self.deadline()));
        if self.deadline() != deadline {
            self.edit().deadline = deadline;
        }
    }

    /// Whose request this is.
    pub fn scope(&self) -> Option<&Scope> {
        self.0.as_ref()?.scope.as_ref()
    }

    /// Replaces the scope.
    pub fn set_scope(&mut self, scope: Scope) {
        self.edit().scope = Some(scope);
    }

    /// What the layer that admitted the request left for its attempts to be charged to.
    pub fn ledger<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.ledger.as_deref()?.downcast_ref()
    }

    /// Has the attempts under this copy of the context charged to `ledger`.
    pub fn set_ledger(&mut self, ledger: Arc<dyn Any + Send + Sync>) {
        self.edit().ledger = Some(ledger);
    }

    /// The route being tried.
    pub fn route(&self) -> Option<&RouteInfo> {
        self.0.as_ref()?.route.as_ref()
    }

    /// Where that route stands.
    pub fn position(&self) -> Position {
        self.0
            .as_ref()
            .map_or(Position::Only, |facts| facts.position)
    }

    /// Whether a usable route remains behind this one.
    pub fn others_remain(&self) -> bool {
        self.position() == Position::Ahead
    }

    /// Points this copy of the context at `route`. A chain inside a chain keeps the outer one's spare routes.
    pub fn enter(&mut self, route: RouteInfo, position: Position) {
        let next_leg = |record: &mut Record| {
            record.legs = record.legs.wrapping_add(1);
            self.leg().branch(record.legs)
        };
        let leg = self.record(next_leg).unwrap_or_default();
        let facts = self.edit();
        (facts.route, facts.leg) = (Some(route), leg);
        if position != Position::Only && facts.position != Position::Ahead {
            facts.position = position;
        }
    }

    pub(crate) fn leg(&self) -> Leg {
        self.0.as_ref().map_or(Leg::default(), |facts| facts.leg)
    }

    /// How many times this route has been tried already.
    pub fn retries(&self) -> u32 {
        self.0.as_ref().map_or(0, |facts| facts.retries)
    }

    /// Counts one more try of this route.
    pub fn count_retry(&mut self) {
        self.edit().retries = self.retries().saturating_add(1);
    }

    /// The request's report.
    pub fn report(&self) -> Option<&Report> {
        self.0.as_ref()?.report.as_ref()
    }

    pub(crate) fn record<T>(&self, edit: impl FnOnce(&mut Record) -> T) -> Option<T> {
        self.report().map(|report| edit(&mut report.record()))
    }

    /// Reports that this context's route wrote the answer, unless a layer inside has said otherwise.
    pub fn served_by_route(&self, served: Served) {
        self.record(|record| {
            if matches!(record.author, Author::Unknown) {
                (record.served, record.author) = (Some(served), Author::Leg(self.leg()));
            }
        });
    }

    /// Reports an answer that no attempt of this request wrote: a stored or a degraded one.
    pub fn served_without_call(
        &self,
        served: Served,
        route: Option<String>,
        model: Option<String>,
    ) {
        self.record(|record| {
            (record.served, record.author) = (Some(served), Author::Stored { route, model })
        });
    }

    /// Adds a note to the report.
    pub fn note(&self, note: Note) {
        self.record(|record| {
            if !record.notes.contains(&note) {
                record.notes.push(note);
            }
        });
    }

    /// Names, in the report, a member of the request that this context's route was not sent.
    #[doc(hidden)]
    pub fn name_dropped(&self, member: impl Into<String>) {
        self.record(|record| record.dropped.push((self.leg(), member.into())));
    }

    /// Says that retrying has been seen to, so that a failure tells the caller's SDK not to retry on top.
    pub fn give_up(&self) {
        self.record(|record| record.gave_up = true);
    }

    /// Changes the verdict on this route's latest attempt.
    pub fn amend(&self, kind: Kind) {
        self.edit_latest(|attempt| attempt.verdict = Verdict::Failed(kind));
    }

    pub(crate) fn edit_latest(&self, edit: impl FnOnce(&mut Attempt)) {
        self.record(|record| {
            record
                .attempts
                .iter_mut()
                .rfind(|attempt| attempt.leg.is_within(self.leg()))
                .map(edit)
        });
    }

    /// Says that the calls under this context are about to be dropped for being too slow.
    pub fn mark_too_slow(&self) {
        self.record(|record| record.too_slow.push(self.leg()));
    }

    /// Whether the call that has just been dropped under this context was too slow, with a fair part of the request's
    /// time. One that began near the deadline, after retries or in a queue, says nothing about its route.
    pub fn route_was_too_slow(&self) -> bool {
        const FAIR_PART: u32 = 5;
        let Some(report) = self
            .report()
            .filter(|_| self.drop_reason() == Kind::Timeout)
        else {
            return false;
        };
        let fair = report.started().elapsed() / FAIR_PART;
        report.with_attempts(|attempts| {
            let latest = attempts
                .iter()
                .rfind(|attempt| attempt.leg.is_within(self.leg()));
            latest.is_some_and(|it| {
                it.verdict == Verdict::Failed(Kind::Timeout) && it.latency >= fair
            })
        })
    }

    /// Why a call under this context is being dropped: `Timeout` if it was too slow, else `Cancelled`.
    pub fn drop_reason(&self) -> Kind {
        let slow =
            self.record(|record| record.too_slow.iter().any(|&leg| self.leg().is_within(leg)));
        if slow == Some(true) {
            Kind::Timeout
        } else {
            Kind::Cancelled
        }
    }

    /// Puts a local outcome on the trail, and hands it back.
    pub fn refuse(&self, failure: impl Into<Failure>) -> Failure {
        let failure = failure.into();
        self.record(|record| {
            record
                .attempts
                .push(self.attempt(Verdict::Failed(failure.kind()), Instant::now()))
        });
        failure
    }

    pub(crate) fn attempt(&self, verdict: Verdict, started: Instant) -> Attempt {
        Attempt {
            route: self.route().cloned(),
            verdict,
            called: false,
            started,
            first_content: Duration::ZERO,
            latency: Duration::ZERO,
            usage: None,
            model: None,
            request_id: None,
            leg: self.leg(),
        }
    }
}
