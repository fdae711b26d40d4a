//! Which of a request's failures its caller is told.

use llm_core::{Context, Failed, Kind, Kinds, Protocol, Served};

/// A failure, and the route that it came from.
pub(crate) struct RouteFailure<P: Protocol> {
    pub(crate) failed: Failed<P>,
    pub(crate) cx: Context,
    /// How the reply counts as served, if it is a poor answer.
    pub(crate) served: Served,
}

/// The most telling of the failures so far.
pub(crate) struct Failures<P: Protocol>(Option<(Rank, RouteFailure<P>)>);

/// From least to most worth telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The route could never have served this request.
    Unsupported,
    /// The route did not like the key or the request, and the chain went on.
    Rejected,
    /// The request is too long for a spare route, and an earlier one might have served it.
    SpareOverflow,
    /// We did not call the route, and it is no use coming back soon.
    LastingRefusal,
    /// The route failed, and it is no use coming back soon.
    LastingOutage,
    /// We did not call the route, which may serve the request later.
    Refusal,
    /// The route failed, and may serve the request later.
    Outage,
    /// The request is too long for the first route that judged it. An agent needs to hear this to compact.
    Overflow,
    /// It ends the chain.
    Final,
    /// A poor answer is better than an error.
    Answer,
}

impl<P: Protocol> Failures<P> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    pub(crate) fn add(&mut self, new: RouteFailure<P>, ends_chain: bool) {
        let rank = self.rank(&new.failed, ends_chain);
        let is_better = self.0.as_ref().is_none_or(|(best_rank, best)| {
            // The caller can come back as soon as any route will have them.
            let waits = new.failed.failure.wait().zip(best.failed.failure.wait());
            let ends_sooner = waits.is_some_and(|(new, best)| new < best);
            rank > *best_rank || (rank == *best_rank && ends_sooner)
        });
        if is_better {
            self.0 = Some((rank, new));
        }
    }

    fn rank(&self, failed: &Failed<P>, ends_chain: bool) -> Rank {
        if failed.failure.is_answer() {
            return Rank::Answer;
        }
        if ends_chain {
            return Rank::Final;
        }
        let is_local = Kinds::LOCAL.contains(failed.kind());
        match (failed.kind(), failed.failure.is_futile_to_retry()) {
            (Kind::Unsupported, _) => Rank::Unsupported,
            (Kind::Auth | Kind::InvalidRequest, _) => Rank::Rejected,
            (Kind::ContextTooLong, _) if self.best_rank() >= Some(Rank::Refusal) => {
                Rank::SpareOverflow
            }
            (Kind::ContextTooLong, _) => Rank::Overflow,
            (_, true) if is_local => Rank::LastingRefusal,
            (_, true) => Rank::LastingOutage,
            (_, false) if is_local => Rank::Refusal,
            (_, false) => Rank::Outage,
        }
    }

    fn best_rank(&self) -> Option<Rank> {
        self.0.as_ref().map(|(rank, _)| *rank)
    }

    /// Whether one of them is a poor answer, which the caller can be given.
    pub(crate) fn have_an_answer(&self) -> bool {
        self.best_rank() == Some(Rank::Answer)
    }

    /// Whether the caller would rather have one of them than a timeout.
    pub(crate) fn beat_a_timeout(&self) -> bool {
        self.best_rank() >= Some(Rank::Overflow)
    }

    pub(crate) fn take_best(&mut self) -> Option<RouteFailure<P>> {
        self.0.take().map(|(_, best)| best)
    }
}
