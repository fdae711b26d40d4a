//! What the layer must know of a protocol, and that for a user's own types.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use llm_core::{Context, Custom, Failure, Kind, Protocol};

use crate::rules::Rules;

/// A stream has no deadline once it has begun, so its check needs a limit of its own.
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) type Verdict = BoxFuture<'static, Result<(), Failure>>;

/// A user's async check of a request and its `Answer`, which is a response or what it says.
pub(crate) type Check<Request, Answer> =
    Arc<dyn Fn(&Request, &Answer) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub(crate) struct Settings<P: Protocol> {
    pub(crate) judge: Arc<dyn Judge<P>>,
    pub(crate) rules: Rules,
    /// For [`Custom`] types.
    pub(crate) response_checks: Vec<Check<P::Request, P::Response>>,
    /// For the wire.
    pub(crate) answer_checks: Vec<Check<P::Request, Arc<llm_http::Answer>>>,
    pub(crate) buffers: bool,
    pub(crate) reasks: bool,
}

impl<P: Protocol> Clone for Settings<P> {
    fn clone(&self) -> Self {
        Self {
            judge: self.judge.clone(),
            rules: self.rules.clone(),
            response_checks: self.response_checks.clone(),
            answer_checks: self.answer_checks.clone(),
            ..*self
        }
    }
}

pub(crate) type Prepared<P> = BoxFuture<'static, Result<Arc<dyn Terms<P>>, Failure>>;

pub(crate) trait Judge<P: Protocol>: Send + Sync {
    /// Draws up the contract of `request`; `None` if it has none.
    fn terms(&self, settings: &Arc<Settings<P>>, request: &P::Request) -> Option<Prepared<P>>;

    /// Judges a whole response that no route has just written.
    fn review(
        &self,
        settings: &Arc<Settings<P>>,
        request: &P::Request,
        response: &P::Response,
    ) -> Verdict;

    /// `request` again, with the answer in `response` and what was wrong with it.
    fn reask(
        &self,
        _request: &P::Request,
        _response: &P::Response,
        _breach: &Failure,
    ) -> Option<P::Request> {
        None
    }
}

/// The contract of one request.
pub(crate) trait Terms<P: Protocol>: Send + Sync {
    /// Judges a route's response. A stream that is not held back passes, and is judged at its end.
    fn enforce<'a>(
        self: Arc<Self>,
        response: &'a mut P::Response,
        cx: &Context,
    ) -> BoxFuture<'a, Result<(), Failure>>;
}

pub(crate) fn breach(cause: &'static str, detail: String) -> Failure {
    Failure::new(Kind::InvalidOutput, cause).with_message(detail)
}

/// Runs the user's checks in turn. One that does not finish has not passed.
pub(crate) fn run_checks<R, A>(checks: &[Check<R, A>], request: &R, answer: &A) -> Verdict {
    let checks: Vec<_> = checks.iter().map(|check| check(request, answer)).collect();
    Box::pin(async move {
        for check in checks {
            tokio::time::timeout_at(llm_core::Deadline::after(CHECK_TIMEOUT).instant(), check)
                .await
                .ok()
                .ok_or_else(|| {
                    Failure::new(
                        Kind::InvalidOutput,
                        "the check of the answer did not finish",
                    )
                })?
                .map_err(|objection| breach("a check turned the answer down", objection))?;
        }
        Ok(())
    })
}

/// Judges a user's own types by the user's checks alone.
pub(crate) struct Own;

struct OwnTerms<P: Protocol> {
    settings: Arc<Settings<P>>,
    request: P::Request,
}

impl<Req, Res, Err> Judge<Custom<Req, Res, Err>> for Own
where
    Req: Clone + Send + Sync + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    fn terms(
        &self,
        settings: &Arc<Settings<Custom<Req, Res, Err>>>,
        request: &Req,
    ) -> Option<Prepared<Custom<Req, Res, Err>>> {
        let terms: Arc<dyn Terms<_>> = Arc::new(OwnTerms {
            settings: settings.clone(),
            request: request.clone(),
        });
        Some(std::future::ready(Ok(terms)).boxed())
    }

    fn review(
        &self,
        settings: &Arc<Settings<Custom<Req, Res, Err>>>,
        request: &Req,
        response: &llm_core::Tracked<Res>,
    ) -> Verdict {
        run_checks(&settings.response_checks, request, response)
    }
}

impl<P: Protocol<Request: Sync>> Terms<P> for OwnTerms<P> {
    fn enforce<'a>(
        self: Arc<Self>,
        response: &'a mut P::Response,
        _: &Context,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        run_checks(&self.settings.response_checks, &self.request, response)
    }
}
