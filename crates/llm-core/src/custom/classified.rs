//! A layer for a user's own types: a step, and the closures that read those types for it.

use std::{fmt, marker::PhantomData, sync::Arc};

use futures_core::stream::BoxStream;
use http::Extensions;

use super::{
    markers::{FromFailure, NoScope, RefuseWith, Scoped},
    stream::{Gate, StreamReader},
};
use crate::{Deadline, Failure, Report, Scope, Usage};

type Reader<T, U> = Arc<dyn Fn(&T) -> U + Send + Sync>;
type ExtensionsFn<Req> = dyn Fn(&mut Req) -> &mut Extensions + Send + Sync;
type Listener<Res, Err> = dyn Fn(&mut Result<Res, Err>, &Report) + Send + Sync;

/// A layer for a user's own types, made by a layer's `classify` method.
///
/// Layers that stand directly inside one another share each request's route, deadline and report. With other
/// middleware in between, they do so only if the request carries [`extensions`](Self::extensions) for them.
pub struct Classified<L, Req, Res, Err, R = FromFailure, T = NoScope> {
    pub(super) step: L,
    pub(super) closures: Closures<Req, Res, Err>,
    pub(super) refuse: R,
    scoping: PhantomData<T>,
}

pub(super) struct Closures<Req, Res, Err> {
    pub(super) classify: Reader<Result<Res, Err>, Option<Failure>>,
    pub(super) scope: Option<Reader<Req, Scope>>,
    pub(super) deadline: Option<Reader<Req, Option<Deadline>>>,
    pub(super) extensions: Option<Arc<ExtensionsFn<Req>>>,
    pub(super) usage: Option<Reader<Res, Option<Usage>>>,
    pub(super) stream: Option<Arc<dyn Gate<Res, Err>>>,
    pub(super) listener: Option<Arc<Listener<Res, Err>>>,
}

impl<L, Req, Res: 'static, Err: 'static> Classified<L, Req, Res, Err> {
    #[doc(hidden)]
    pub fn new<V: Into<Failure> + 'static>(
        step: L,
        classify: impl Fn(&Result<Res, Err>) -> Option<V> + Send + Sync + 'static,
    ) -> Self {
        let closures = Closures {
            classify: Arc::new(move |result| classify(result).map(V::into)),
            scope: None,
            deadline: None,
            extensions: None,
            usage: None,
            stream: None,
            listener: None,
        };
        Self::of(step, closures, FromFailure)
    }
}

impl<L, Req, Res, Err, R, T> Classified<L, Req, Res, Err, R, T> {
    fn of(step: L, closures: Closures<Req, Res, Err>, refuse: R) -> Self {
        Self {
            step,
            closures,
            refuse,
            scoping: PhantomData,
        }
    }

    /// Makes the layer's own refusals into errors with `refuse`, for an error type that is not `From<Failure>`.
    pub fn refuse_with<F>(self, refuse: F) -> Classified<L, Req, Res, Err, RefuseWith<F>, T>
    where
        F: Fn(Failure) -> Err,
    {
        Classified::of(self.step, self.closures, RefuseWith(refuse))
    }

    /// Reads whose request this is. Requests with different scopes never share an answer, and the scope's
    /// tenant owns the limits and the budget.
    pub fn scope(
        mut self,
        scope: impl Fn(&Req) -> Scope + Send + Sync + 'static,
    ) -> Classified<L, Req, Res, Err, R, Scoped> {
        self.closures.scope = Some(Arc::new(scope));
        Classified::of(self.step, self.closures, self.refuse)
    }

    /// Says that there are no tenants: every caller may be served any other's answer, and all share one quota.
    pub fn unscoped(self) -> Classified<L, Req, Res, Err, R, Scoped> {
        Classified::of(self.step, self.closures, self.refuse)
    }

    /// Reads the caller's own deadline, which can only shorten a stack's.
    pub fn deadline(
        mut self,
        deadline: impl Fn(&Req) -> Option<Deadline> + Send + Sync + 'static,
    ) -> Self {
        self.closures.deadline = Some(Arc::new(deadline));
        self
    }

    /// Points at a field of the request in which layers leave their [`Context`](crate::Context) for each other, as
    /// they do on HTTP. Give it to each of them, and any middleware may stand in between.
    pub fn extensions(
        mut self,
        extensions: impl Fn(&mut Req) -> &mut Extensions + Send + Sync + 'static,
    ) -> Self {
        self.closures.extensions = Some(Arc::new(extensions));
        self
    }

    /// Reads the tokens that a whole response used, for the report, the metrics and the budgets.
    pub fn usage(mut self, usage: impl Fn(&Res) -> Option<Usage> + Send + Sync + 'static) -> Self {
        self.closures.usage = Some(Arc::new(usage));
        self
    }

    /// Points at the stream in a response, if it has one, so that the layers follow it.
    ///
    /// The call then lasts until the first item, and an error in its place is retried like any other. Idle limits,
    /// permits and circuits go on to the last item. An error ends the stream, and is read by the `classify` closure.
    /// `usage` reads an item that states the tokens used so far; the last such item counts.
    pub fn stream<Item: Send + 'static>(
        mut self,
        stream: impl Fn(&mut Res) -> Option<&mut BoxStream<'static, Result<Item, Err>>>
        + Send
        + Sync
        + 'static,
        usage: impl Fn(&Item) -> Option<Usage> + Send + Sync + 'static,
    ) -> Self
    where
        Res: 'static,
        Err: Send + 'static,
    {
        self.closures.stream = Some(Arc::new(StreamReader {
            find: Box::new(stream),
            usage: Arc::new(usage),
        }));
        self
    }

    /// Shows `listener` each result with its report, so that it can mark a degraded, stale or fallback answer.
    /// What it changes is the caller's alone: a cache inside keeps the response as it was.
    pub fn on_report(
        mut self,
        listener: impl Fn(&mut Result<Res, Err>, &Report) + Send + Sync + 'static,
    ) -> Self {
        self.closures.listener = Some(Arc::new(listener));
        self
    }
}

impl<Req, Res, Err> Clone for Closures<Req, Res, Err> {
    fn clone(&self) -> Self {
        Self {
            classify: self.classify.clone(),
            scope: self.scope.clone(),
            deadline: self.deadline.clone(),
            extensions: self.extensions.clone(),
            usage: self.usage.clone(),
            stream: self.stream.clone(),
            listener: self.listener.clone(),
        }
    }
}

impl<L: Clone, Req, Res, Err, R: Clone, T> Clone for Classified<L, Req, Res, Err, R, T> {
    fn clone(&self) -> Self {
        Self::of(
            self.step.clone(),
            self.closures.clone(),
            self.refuse.clone(),
        )
    }
}

impl<L: fmt::Debug, Req, Res, Err, R, T> fmt::Debug for Classified<L, Req, Res, Err, R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classified")
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}
