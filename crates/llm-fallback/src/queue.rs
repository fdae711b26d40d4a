//! The routes that one request has left, and how each failure changes them.

use std::collections::VecDeque;

use llm_core::{Deferral, Failure, Kind, Kinds, Position, Protocol, saturating_add};
use tokio::time::Instant;

use crate::plan::Candidate;

pub(crate) struct Queue<'a, P: Protocol> {
    /// The routes not yet started, the next one first.
    untried: VecDeque<Candidate<'a, P>>,
    /// Of the routes that were left only because others remained, the one that is ready first.
    deferred: Option<Deferred<'a, P>>,
    /// The kinds that the user said move on.
    kinds: Option<Kinds>,
    /// Whether a provider has judged the request yet, rather than being skipped as unfit.
    has_been_judged: bool,
}

pub(crate) struct Deferred<'a, P: Protocol> {
    pub(crate) candidate: Candidate<'a, P>,
    pub(crate) ready_at: Instant,
    /// Whether a layer of ours refused the call, and so will do the waiting in its own queue.
    pub(crate) was_refused: bool,
}

impl<'a, P: Protocol> Queue<'a, P> {
    pub(crate) fn new(plan: Vec<Candidate<'a, P>>, kinds: Option<Kinds>) -> Self {
        Self {
            untried: plan.into(),
            deferred: None,
            kinds,
            has_been_judged: false,
        }
    }

    pub(crate) fn peek(&self) -> Option<&Candidate<'a, P>> {
        self.untried.front()
    }

    pub(crate) fn pop(&mut self) -> Option<Candidate<'a, P>> {
        self.untried.pop_front()
    }

    pub(crate) fn deferred(&self) -> Option<&Deferred<'a, P>> {
        self.deferred.as_ref()
    }

    pub(crate) fn take_deferred(&mut self) -> Option<Deferred<'a, P>> {
        let deferred = self.deferred.take()?;
        // What the first route says of the request when we come back to it is still the first word.
        self.has_been_judged = !deferred.candidate.is_primary;
        Some(deferred)
    }

    /// Where a route stands that has just been taken from the queue.
    pub(crate) fn position(&self) -> Position {
        let mut routes = self.untried.iter().map(|it| it.member.info());
        if routes.any(|route| route.is_usable()) {
            Position::Ahead
        } else {
            Position::Last
        }
    }

    /// Takes in a route's failure, and returns whether the chain goes on.
    pub(crate) fn record_failure(
        &mut self,
        candidate: Candidate<'a, P>,
        failure: &Failure,
        is_dead_key: bool,
        deferral: Option<Deferral>,
    ) -> bool {
        let moves_on = is_dead_key || self.moves_on(failure);
        self.has_been_judged |= failure.kind() != Kind::Unsupported;
        if !moves_on {
            self.untried.clear();
            self.deferred = None;
        }
        if failure.blocks_provider() {
            // The other members of its group may be other accounts at the same provider.
            let provider = candidate.member.info().provider();
            self.untried.retain(|other| {
                other.step == candidate.step || other.member.info().provider() != provider
            });
        }
        if let Some(deferral) = deferral {
            self.defer(candidate, deferral, Kinds::LOCAL.contains(failure.kind()));
        }
        moves_on
    }

    fn moves_on(&self, failure: &Failure) -> bool {
        let kind = failure.kind();
        if Kinds::LOCAL.contains(kind) || failure.blocks_provider() {
            return true;
        }
        let is_chosen = self.kinds.map(|kinds| kinds.contains(kind));
        if matches!(kind, Kind::Auth | Kind::InvalidRequest) {
            // The caller's own mistake would fail everywhere, but a spare route's quirk must not end the chain.
            return self.has_been_judged || is_chosen == Some(true);
        }
        is_chosen.unwrap_or(true)
    }

    fn defer(&mut self, mut candidate: Candidate<'a, P>, deferral: Deferral, was_refused: bool) {
        let ready_at = saturating_add(Instant::now(), deferral.wait);
        if self.deferred().is_some_and(|it| it.ready_at <= ready_at) {
            return;
        }
        candidate.retries = deferral.retries;
        self.deferred = Some(Deferred {
            candidate,
            ready_at,
            was_refused,
        });
    }
}
