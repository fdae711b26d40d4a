//! A layer for a user's own types: a step, and the closures that read those types for it.

use std::{fmt, sync::Arc};

use crate::{Context, Deadline, Failure, Report, Scope};

/// Reads a user's own results. It is implemented for the closures that `classify` takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot classify a `Result<{Res}, {Err}>`",
    note = "give a `Clone + Send + Sync` closure from `&Result<{Res}, {Err}>` to `Option<Kind>` or `Option<Failure>`",
    note = "`{Err}` must implement `From<Failure>`, or else add `.refuse_with(|failure| ..)`"
)]
pub trait Classify<Res, Err>: Clone + Send + Sync + 'static {
    /// The failure in `result`, if it is one that layers should act on.
    fn classify(&self, result: &Result<Res, Err>) -> Option<Failure>;

    /// The error for something that a layer refused, such as an open circuit.
    fn refuse(&self, failure: Failure) -> Err;
}

#[diagnostic::do_not_recommend]
impl<F, V, Res, Err> Classify<Res, Err> for F
where
    F: Fn(&Result<Res, Err>) -> Option<V> + Clone + Send + Sync + 'static,
    V: Into<Failure>,
    Err: From<Failure>,
{
    fn classify(&self, result: &Result<Res, Err>) -> Option<Failure> {
        self(result).map(V::into)
    }

    fn refuse(&self, failure: Failure) -> Err {
        failure.into()
    }
}

/// A classifying closure with one that makes errors. See [`Classified::refuse_with`].
#[derive(Clone, Debug)]
pub struct RefuseWith<F, R>(F, R);

impl<F, R, V, Res, Err> Classify<Res, Err> for RefuseWith<F, R>
where
    F: Fn(&Result<Res, Err>) -> Option<V> + Clone + Send + Sync + 'static,
    R: Fn(Failure) -> Err + Clone + Send + Sync + 'static,
    V: Into<Failure>,
{
    fn classify(&self, result: &Result<Res, Err>) -> Option<Failure> {
        self.0(result).map(V::into)
    }

    fn refuse(&self, failure: Failure) -> Err {
        self.1(failure)
    }
}

type Wish<Req> = dyn Fn(&Req, &mut Context) + Send + Sync;
type Listener<Res, Err> = dyn Fn(&mut Result<Res, Err>, &Report) + Send + Sync;

/// A layer for a user's own types, made by a layer's `classify` method.
///
/// Such layers share a request's scope, deadline, route and report when one calls the next directly, or through
/// middleware that calls its inner service at once. So set these on the outermost.
pub struct Classified<L, C, Req, Res, Err> {
    pub(super) step: L,
    pub(super) classify: C,
    pub(super) wishes: Option<Arc<Wish<Req>>>,
    pub(super) listener: Option<Arc<Listener<Res, Err>>>,
}

impl<L, C, Req, Res, Err> Classified<L, C, Req, Res, Err> {
    /// Joins a step and the closure that reads results for it.
    pub fn new(step: L, classify: C) -> Self {
        Self {
            step,
            classify,
            wishes: None,
            listener: None,
        }
    }

    /// Makes the layer's own refusals into errors with `refuse`, for an error type that is not `From<Failure>`.
    pub fn refuse_with<R>(self, refuse: R) -> Classified<L, RefuseWith<C, R>, Req, Res, Err>
    where
        R: Fn(Failure) -> Err,
    {
        let Self {
            step,
            classify,
            wishes,
            listener,
        } = self;
        Classified {
            step,
            classify: RefuseWith(classify, refuse),
            wishes,
            listener,
        }
    }

    /// Shows `listener` each result with its report, so that it can mark a degraded, stale or fallback answer.
    /// What it changes is the caller's alone: a cache inside keeps the response as it was.
    pub fn on_report(
        self,
        listener: impl Fn(&mut Result<Res, Err>, &Report) + Send + Sync + 'static,
    ) -> Self {
        Self {
            listener: Some(Arc::new(listener)),
            ..self
        }
    }
}

impl<L, C, Req: 'static, Res, Err> Classified<L, C, Req, Res, Err> {
    /// Reads whose request this is. Requests with different scopes never share an answer, and the scope's
    /// tenant owns the limits and the budget.
    pub fn scope(self, scope: impl Fn(&Req) -> Scope + Send + Sync + 'static) -> Self {
        self.wish(move |request, cx| cx.set_scope(scope(request)))
    }

    /// Reads the caller's own deadline, which can only shorten a stack's.
    pub fn deadline(
        self,
        deadline: impl Fn(&Req) -> Option<Deadline> + Send + Sync + 'static,
    ) -> Self {
        self.wish(move |request, cx| {
            deadline(request)
                .into_iter()
                .for_each(|deadline| cx.shorten(deadline))
        })
    }

    fn wish(mut self, wish: impl Fn(&Req, &mut Context) + Send + Sync + 'static) -> Self {
        let earlier = self.wishes.take();
        self.wishes = Some(Arc::new(move |request, cx| {
            earlier.iter().for_each(|earlier| earlier(request, cx));
            wish(request, cx);
        }));
        self
    }
}

impl<L: Clone, C: Clone, Req, Res, Err> Clone for Classified<L, C, Req, Res, Err> {
    fn clone(&self) -> Self {
        let Self {
            step,
            classify,
            wishes,
            listener,
        } = self;
        Self {
            step: step.clone(),
            classify: classify.clone(),
            wishes: wishes.clone(),
            listener: listener.clone(),
        }
    }
}

impl<L: fmt::Debug, C, Req, Res, Err> fmt::Debug for Classified<L, C, Req, Res, Err> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classified")
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}
