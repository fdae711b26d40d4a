mod billing;
mod routing;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use self::routing::{Affinity, RouteRun};
use crate::{
    Attempt, Billing, Deadline, Failure, Kind, Note, Report, Reservation, RouteInfo, Scope, Served,
    Verdict,
    outcome::{Author, Leg, Record},
    saturating_add,
};

pub use self::routing::{CircuitView, Deferral, Position};
/// What layers tell each other about one request. A backend finds it among the request's extensions.
///
/// Layers copy it far more often than they change it, so copies share their facts until one does.
#[derive(Clone, Debug, Default)]
pub struct Context(Arc<Facts>);

#[derive(Clone, Debug, Default)]
struct Facts {
    deadline: Option<Deadline>,
    scope: Option<Scope>,
    route: Option<RouteInfo>,
    affinity: Affinity,
    run: Arc<RouteRun>,
    leg: Leg,
    retries: u32,
    /// Absent only until the request enters its first layer.
    report: Option<Report>,
    reservations: Vec<Arc<dyn Reservation>>,
}

impl Context {
    /// This context, with a new report if it has none.
    #[doc(hidden)]
    pub fn reporting(mut self) -> Self {
        if self.report().is_none() {
            let facts = self.edit();
            facts.report = Some(Report::new());
            // A caller may give the same context to many requests, and they must not hear each other's signals.
            facts.run = Arc::new(facts.run.afresh());
        }
        self
    }

    fn edit(&mut self) -> &mut Facts {
        Arc::make_mut(&mut self.0)
    }

    /// A context of its own, with a new report, for a call made on this request's behalf in the background.
    #[doc(hidden)]
    pub fn detached(&self) -> Self {
        let mut detached = Self::default().reporting();
        detached.edit().scope = self.scope().cloned();
        detached
    }

    /// When the answer is due.
    pub fn deadline(&self) -> Option<Deadline> {
        self.0.deadline
    }

    /// The time to the deadline; [`Duration::MAX`] without one.
    pub fn remaining(&self) -> Duration {
        self.deadline().map_or(Duration::MAX, Deadline::remaining)
    }

    /// Sets the deadline to `limit` after the request's entry, unless it is sooner already.
    #[doc(hidden)]
    pub fn limit_to(&mut self, limit: Duration) -> Deadline {
        self.mark_deadline_layer();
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
        self.0.scope.as_ref()
    }

    /// Replaces the scope.
    pub fn set_scope(&mut self, scope: Scope) {
        self.edit().scope = Some(scope);
    }

    /// What the layers that admitted the request left for its attempts to be charged to.
    #[doc(hidden)]
    pub fn reservations(&self) -> &[Arc<dyn Reservation>] {
        &self.0.reservations
    }

    /// Has the attempts under this copy of the context charged to `reservations`.
    #[doc(hidden)]
    pub fn set_reservations(&mut self, reservations: Vec<Arc<dyn Reservation>>) {
        self.edit().reservations = reservations;
    }

    pub(crate) fn leg(&self) -> Leg {
        self.0.leg
    }

    /// The request's report.
    pub fn report(&self) -> Option<&Report> {
        self.0.report.as_ref()
    }

    pub(crate) fn record<T>(&self, edit: impl FnOnce(&mut Record) -> T) -> Option<T> {
        self.report().map(|report| edit(&mut report.record()))
    }

    /// Reports that this context's route wrote the answer, unless a layer inside has said otherwise.
    #[doc(hidden)]
    pub fn served_by_route(&self, served: Served) {
        self.record(|record| {
            if matches!(record.author, Author::Unknown) {
                (record.served, record.author) = (Some(served), Author::Leg(self.leg()));
            }
        });
    }

    /// Reports an answer that no attempt of this request wrote: a stored or a degraded one.
    #[doc(hidden)]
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
    #[doc(hidden)]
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

    /// Changes the verdict on this route's latest attempt.
    #[doc(hidden)]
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

    /// Puts a local outcome on the trail, and hands it back.
    #[doc(hidden)]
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
            billing: Billing::Free,
            price: self.route().and_then(RouteInfo::price).copied(),
            model: None,
            request_id: None,
            leg: self.leg(),
        }
    }
}
