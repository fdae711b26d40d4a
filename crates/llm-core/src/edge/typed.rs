use std::{
    fmt,
    sync::Arc,
    task::{self, Poll},
};

use parking_lot::Mutex;
use tower_layer::Layer;
use tower_service::Service;

use super::{ResponseFuture, attempt::Recorder, call_when_ready};
use crate::{Backend, Call, Context, Custom, Detached, Failed, Failure, Kind, Next, Outcome, Report, Step};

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

/// A layer for a user's own types, made by a layer's `classify` method.
#[derive(Clone)]
pub struct Classified<L, C> {
    step: L,
    classify: C,
}

impl<L, C> Classified<L, C> {
    /// Joins a step and the closure that reads results for it.
    pub fn new(step: L, classify: C) -> Self {
        Self { step, classify }
    }

    /// Makes the layer's own refusals into errors with `refuse`, for an error type that is not `From<Failure>`.
    pub fn refuse_with<R: Fn(Failure) -> Err, Err>(self, refuse: R) -> Classified<L, RefuseWith<C, R>> {
        Classified::new(self.step, RefuseWith(self.classify, refuse))
    }
}

impl<L: fmt::Debug, C> fmt::Debug for Classified<L, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classified").field("step", &self.step).finish_non_exhaustive()
    }
}

impl<S, L: Clone, C: Clone> Layer<S> for Classified<L, C> {
    type Service = Typed<S, Self>;

    fn layer(&self, inner: S) -> Self::Service {
        Typed { inner, layer: self.clone() }
    }
}

/// A layer's service on a user's own types. Its request, response and error types are `S`'s.
#[derive(Clone)]
pub struct Typed<S, L> {
    inner: S,
    layer: L,
}

impl<S, L: fmt::Debug> fmt::Debug for Typed<S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Typed").field("layer", &self.layer).finish_non_exhaustive()
    }
}

impl<S, L, C, Req> Service<Req> for Typed<S, Classified<L, C>>
where
    S: Service<Req, Response: Send + 'static, Error: Send + 'static, Future: Send> + Clone + Send + 'static,
    L: Step<Custom<Req, S::Response, S::Error>>,
    C: Classify<S::Response, S::Error>,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Response, S::Error>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let Classified { step, classify } = self.layer.clone();
        let inner = Inner { service: Mutex::new(self.inner.clone()), classify };
        let report = L::NEEDS_REPORT.then(Report::new);
        ResponseFuture::new(async move {
            let outcome =
                step.run(Call::new(request, Context { report, ..Context::default() }), &inner).await;
            outcome.or_else(|Failed { failure, reply }| match reply {
                Some(reply) => *reply,
                None => Err(inner.classify.refuse(failure)),
            })
        })
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static> Backend<Custom<Req, Res, Err>> {
    /// Erases a service on a user's own types.
    pub fn custom<S>(service: S) -> Self
    where
        S: Service<Req, Response = Res, Error = Err, Future: Send> + Clone + Send + 'static,
    {
        let service = Mutex::new(service);
        Self(Arc::new(move |request| Box::pin(call_when_ready(service.lock().clone(), request))))
    }
}

/// The inner service. The lock only lends it `Sync`; one request's attempts are its only users.
struct Inner<S, C> {
    service: Mutex<S>,
    classify: C,
}

impl<S, C, Req, Res, Err> Next<Custom<Req, Res, Err>> for Inner<S, C>
where
    S: Service<Req, Response = Res, Error = Err, Future: Send> + Clone + Send + 'static,
    C: Classify<Res, Err>,
    Req: Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    async fn run(
        &self,
        Call { request, cx, backend }: Call<Custom<Req, Res, Err>>,
    ) -> Outcome<Custom<Req, Res, Err>> {
        let recorder = Recorder::start(&cx);
        let reply = match backend {
            Some(backend) => backend.0(request).await,
            None => {
                let service = self.service.lock().clone();
                call_when_ready(service, request).await
            }
        };
        let outcome = match (self.classify.classify(&reply), reply) {
            (None, Ok(response)) => Ok(response),
            // An error that the closure does not claim is the caller's own: nothing retries, falls back or counts it.
            (failure, reply) => {
                Err(Failed::with_reply(failure.unwrap_or_else(|| Kind::InvalidRequest.into()), reply))
            }
        };
        recorder.finish(&outcome, None);
        outcome
    }

    fn detach(&self) -> Detached<Custom<Req, Res, Err>> {
        Detached::new(Self {
            service: Mutex::new(self.service.lock().clone()),
            classify: self.classify.clone(),
        })
    }
}
