//! A layer's settings, and what it must know of a protocol.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use llm_core::{Context, Failure, Protocol};
use llm_http::Answer;

use crate::{
    checks::{Check, Checking},
    rules::Rules,
    store::SchemaStore,
};

pub(crate) struct Settings<P: Protocol> {
    pub(crate) expectations_of: ExpectationsOf<P>,
    pub(crate) store: SchemaStore,
    pub(crate) rules: Rules,
    /// The checks on a user's own types.
    pub(crate) response_checks: Vec<Check<P::Request, P::Response>>,
    /// The checks on HTTP.
    pub(crate) answer_checks: Vec<Check<P::Request, Arc<Answer>>>,
    pub(crate) buffers: bool,
    pub(crate) reasks: bool,
}

impl<P: Protocol> Settings<P> {
    pub(crate) fn has_checks(&self) -> bool {
        !self.response_checks.is_empty() || !self.answer_checks.is_empty()
    }
}

impl<P: Protocol> Clone for Settings<P> {
    fn clone(&self) -> Self {
        Self {
            store: self.store.clone(),
            rules: self.rules.clone(),
            response_checks: self.response_checks.clone(),
            answer_checks: self.answer_checks.clone(),
            ..*self
        }
    }
}

/// Works out what is expected of the answer to a request. It gives `None` if nothing is, and an
/// error if no answer to that request could be checked.
pub(crate) type ExpectationsOf<P> = fn(
    &Arc<Settings<P>>,
    &<P as Protocol>::Request,
) -> Result<Option<Arc<dyn Expectations<P>>>, Failure>;

/// What is expected of the answer to one request.
pub(crate) trait Expectations<P: Protocol>: Send + Sync {
    /// Checks a whole response that no route has just written, such as a cached one.
    fn check_stored(self: Arc<Self>, response: &P::Response) -> Checking;

    /// Checks a route's response. A stream that is not held back passes now, and is checked at its
    /// end. A failure that [is an answer](Failure::is_answer) lets the response stand if no route
    /// does better.
    fn check_fresh<'a>(
        self: Arc<Self>,
        response: &'a mut P::Response,
        _cx: &Context,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        self.check_stored(response)
    }

    /// Whether the poor answer that `failure` stands for may reach the caller as it is.
    fn tolerates(&self, _failure: &Failure) -> bool {
        false
    }

    /// The request again, with the answer in `response` and what was wrong with it.
    fn reask(&self, _response: &P::Response, _breach: &Failure) -> Option<P::Request> {
        None
    }
}
