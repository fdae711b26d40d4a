use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{self, Poll},
};

use parking_lot::Mutex;
use spin::mutex::SpinMutex;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    Classified, Classify, ResponseFuture,
    attempt::Recorder,
    backstop::Backstop,
    handoff::{self, Refusal},
};
use crate::{
    Backend, Call, Context, Custom, Detached, Failed, Kind, Next, Outcome, Step, pin_in_place,
};

// The bounds go through `S`, which is not yet known when `layer` is looked up. So a mistake gets its trait's
// hint there, rather than a missing method on the service later.
impl<S, L, C, Req> Layer<S> for Classified<L, C, Req, S::Response, S::Error>
where
    S: Service<Req, Response: Send + 'static, Error: Send + 'static> + Clone,
    L: Step<Custom<Req, S::Response, S::Error>>,
    C: Classify<S::Response, S::Error>,
    Req: Send + 'static,
{
    type Service = Typed<S, Self>;

    fn layer(&self, inner: S) -> Self::Service {
        Typed {
            inner,
            layer: self.clone(),
        }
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
        f.debug_struct("Typed")
            .field("layer", &self.layer)
            .finish_non_exhaustive()
    }
}

impl<S, L, C, Req, Res, Err> Service<Req> for Typed<S, Classified<L, C, Req, Res, Err>>
where
    S: Service<Req, Response = Res, Error = Err, Future: Send> + Clone + Send + 'static,
    L: Step<Custom<Req, Res, Err>>,
    C: Classify<Res, Err>,
    Req: Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    type Response = Res;
    type Error = Err;
    type Future = ResponseFuture<Res, Err>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Err>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let Classified {
            step,
            classify,
            wishes,
            listener,
        } = &self.layer;
        let (mut cx, refusal) = handoff::accept();
        wishes.iter().for_each(|wishes| wishes(&request, &mut cx));
        if L::NEEDS_REPORT || listener.is_some() || cx.deadline().is_some() {
            cx = cx.reporting();
        }
        let (step, listener) = (
            step.clone(),
            listener
                .clone()
                .and_then(|it| Some((it, cx.report()?.clone()))),
        );
        let inner = Inner {
            service: SpinMutex::new(self.inner.clone()),
            classify: classify.clone(),
        };
        ResponseFuture(pin_in_place(|| async move {
            let outcome = Backstop::new(&cx)
                .run(pin!(step.run(Call::new(request, cx), &inner)))
                .await;
            if let Some((_, report)) = &listener {
                report.conclude(outcome.as_ref().err().map(|failed| failed.failure.clone()));
            }
            let mut result = outcome.or_else(|Failed { failure, reply }| match reply {
                Some(reply) => *reply,
                None => {
                    refusal.tell(&failure);
                    Err(inner.classify.refuse(failure))
                }
            });
            if let Some((listener, report)) = listener {
                listener(&mut result, &report);
            }
            result
        }))
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static> Backend<Custom<Req, Res, Err>> {
    /// Erases a service on a user's own types.
    pub fn custom<S>(service: S) -> Self
    where
        S: Service<Req, Response = Res, Error = Err, Future: Send> + Clone + Send + 'static,
    {
        let service = Mutex::new(service);
        Self(Arc::new(move |request| {
            let mut service = service.lock().clone();
            Box::pin(async move {
                poll_fn(|cx| service.poll_ready(cx)).await?;
                service.call(request).await
            })
        }))
    }
}

/// The inner service. The lock only lends it `Sync`. One request's attempts are its only users, so it is of the
/// cheapest kind.
struct Inner<S, C> {
    service: SpinMutex<S>,
    classify: C,
}

impl<S: Clone, C> Inner<S, C> {
    /// A service that is ready at once is called where it lies. Any other is replaced by a clone, so that what
    /// it has reserved, or its failure, goes with this attempt.
    fn call_when_ready<R>(
        &self,
        request: R,
        cx: &Context,
        refusal: &mut Refusal,
    ) -> impl Future<Output = Result<S::Future, S::Error>>
    where
        S: Service<R>,
    {
        let (mut request, mut waiting) = (Some(request), None);
        poll_fn(move |task| {
            let mut shared = self.service.lock();
            let service = waiting.as_mut().unwrap_or(&mut *shared);
            let readiness = service.poll_ready(task);
            if let Some(request) = request.take_if(|_| matches!(readiness, Poll::Ready(Ok(())))) {
                return Poll::Ready(Ok(handoff::offer(cx, refusal, || service.call(request))));
            }
            waiting.get_or_insert_with(|| {
                let fresh = shared.clone();
                std::mem::replace(&mut *shared, fresh)
            });
            if let Poll::Ready(Err(error)) = readiness {
                Poll::Ready(Err(error))
            } else {
                Poll::Pending
            }
        })
    }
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
        Call {
            request,
            cx,
            backend,
        }: Call<Custom<Req, Res, Err>>,
    ) -> Outcome<Custom<Req, Res, Err>> {
        let recorder = Recorder::start(&cx);
        let mut refusal = Refusal::default();
        let reply = match backend {
            Some(backend) => backend.0(request).await,
            None => match self.call_when_ready(request, &cx, &mut refusal).await {
                Ok(called) => called.await,
                Err(error) => Err(error),
            },
        };
        let refused = refusal.into_failure();
        let outcome = match (self.classify.classify(&reply), reply) {
            (_, Err(_)) if let Some(refused) = refused => Err(refused.into()),
            (None, Ok(response)) => Ok(response),
            // An error that the closure does not claim is the caller's own: nothing retries, falls back or counts it.
            (failure, reply) => Err(Failed::with_reply(
                failure.unwrap_or_else(|| Kind::InvalidRequest.into()),
                reply,
            )),
        };
        recorder.finish(&outcome, None);
        outcome
    }

    fn detach(&self) -> Detached<Custom<Req, Res, Err>> {
        Detached::new(Self {
            service: SpinMutex::new(self.service.lock().clone()),
            classify: self.classify.clone(),
        })
    }
}
