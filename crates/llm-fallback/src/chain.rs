use std::sync::Arc;

use llm_core::{Failure, Kind, Kinds, Protocol};

use crate::{
    link::Link,
    overlap::{Hedge, HedgeBudget},
    patience::Patience,
    plan::{Candidate, Order},
};

pub(crate) type Hook = dyn Fn(&FallbackEvent<'_>) + Send + Sync;

/// A request's move to another route. See [`FallbackLayer::on_fallback`](crate::FallbackLayer::on_fallback).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FallbackEvent<'a> {
    /// The name of the route that failed or is slow.
    pub from: &'a str,
    /// The name of the route that starts now.
    pub to: &'a str,
    /// How `from` failed; `None` if it is only slow, and goes on running beside `to`.
    pub failure: Option<&'a Failure>,
}

/// What all the requests of one fallback layer share.
pub(crate) struct Chain<P: Protocol> {
    pub(crate) links: Arc<[Link<P>]>,
    /// The kinds of failure that move on, if the user chose them.
    pub(crate) kinds: Option<Kinds>,
    pub(crate) order: Order,
    pub(crate) hedge: Option<Hedge>,
    pub(crate) hedge_budget: Arc<HedgeBudget>,
    pub(crate) patience: Arc<Patience>,
    pub(crate) hook: Option<Arc<Hook>>,
}

impl<P: Protocol> Chain<P> {
    pub(crate) fn has_one_route(&self) -> bool {
        matches!(&*self.links, [link] if link.members.len() == 1)
    }

    pub(crate) fn announce(
        &self,
        from: &Candidate<'_, P>,
        to: &Candidate<'_, P>,
        failure: Option<&Failure>,
    ) {
        let from = from.member.info().name();
        let to = to.member.info().name();
        match failure {
            Some(failure) if failure.kind() == Kind::Auth => {
                tracing::warn!(from, to, %failure, "falling back");
            }
            Some(failure) => tracing::debug!(from, to, %failure, "falling back"),
            None => tracing::debug!(from, to, "starting a second call beside a slow one"),
        }
        if let Some(hook) = &self.hook {
            hook(&FallbackEvent { from, to, failure });
        }
    }
}

impl<P: Protocol> Clone for Chain<P> {
    fn clone(&self) -> Self {
        Self {
            links: self.links.clone(),
            hedge_budget: self.hedge_budget.clone(),
            patience: self.patience.clone(),
            hook: self.hook.clone(),
            ..*self
        }
    }
}
