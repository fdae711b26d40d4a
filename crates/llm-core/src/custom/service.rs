//! The tower service that runs a step around a service of the user's own types.

use std::{
    any::Any,
    fmt,
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex, OnceLock},
    task::{self, Poll},
};

use tower_layer::Layer;
use tower_service::Service;

use super::{
    Classified, Custom, Refuse, ScopeFor, Tracked,
    classified::Closures,
    stream::{Errors, Start, UNCLAIMED},
};
use crate::{
    Backend, Backstop, Call, Context, Detached, Failed, Failure, Kind, Next, Outcome, Recorder,
    ResponseFuture, Step, lock,
};

/// A layer's service on a user's own types, which are those of the service inside it. Clones share all state.
///
/// It is always ready; each call to the inner service waits for the readiness of its own clone.
// The step and the closures are erased. In the type, they would keep a future that holds it from being `Send`
// whenever the response has a lifetime in it, as a `BoxStream` has.
pub struct Typed<Req, Res, Err>(Arc<Handler<Req, Res, Err>>);

type Handler<Req, Res, Err> = dyn Fn(Req, Option<Outer>) -> ResponseFuture<Res, Err> + Send + Sync;

impl<Req, Res, Err> Service<Req> for Typed<Req, Res, Err> {
    type Response = Res;
    type Error = Err;
    type Future = ResponseFuture<Res, Err>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Err>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        self.0(request, None)
    }
}

impl<Req, Res, Err> Clone for Typed<Req, Res, Err> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Req, Res, Err> fmt::Debug for Typed<Req, Res, Err> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Typed")
    }
}

// The bounds go through `S`, which is not yet known when `layer` is looked up. So a mistake gets its trait's
// hint there, rather than a missing method.
impl<S, L, Req, R, T> Layer<S> for Classified<L, Req, S::Response, S::Error, R, T>
where
    S: Service<Req, Response: Send + 'static, Error: Send + 'static, Future: Send>,
    S: Clone + Send + 'static,
    L: Step<Custom<Req, S::Response, S::Error>>,
    Req: Send + 'static,
    R: Refuse<S::Error>,
    S: ScopeFor<L, T>,
{
    type Service = Typed<Req, S::Response, S::Error>;

    fn layer(&self, service: S) -> Self::Service {
        let step = self.step.clone();
        let inner = Inner(Arc::new(Edge {
            service: Backend::custom(service),
            closures: self.closures.clone(),
            refuse: self.refuse.clone(),
        }));
        Typed(Arc::new(move |request, outer| {
            inner.clone().handle(step.clone(), request, outer)
        }))
    }
}

impl<Req, Res, Err> Backend<Custom<Req, Res, Err>>
where
    Req: Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    /// Erases a service on a user's own types.
    pub fn custom<S>(service: S) -> Self
    where
        S: Service<Req, Response = Res, Error = Err, Future: Send> + Clone + Send + 'static,
    {
        // Another of our layers takes the outer one's context as an argument, since the request has no place for it.
        if let Some(typed) = (&service as &dyn Any).downcast_ref::<Typed<Req, Res, Err>>() {
            let typed = typed.clone();
            return Self::new(move |(request, outer)| typed.0(request, Some(outer)));
        }
        // The lock only makes the service `Sync`.
        let service = Mutex::new(service);
        Self::new(move |(request, _)| {
            let mut service = lock(&service).clone();
            async move {
                poll_fn(|cx| service.poll_ready(cx)).await?;
                service.call(request).await
            }
        })
    }
}

/// What a layer hands to the next one further in, for one attempt.
#[derive(Clone, Debug)]
pub struct Outer {
    cx: Context,
    /// Where the inner layer leaves what it refused. The outer one would otherwise see only the user's own error,
    /// which its closure may not recognise.
    refusal: Refusal,
}

type Refusal = Arc<OnceLock<Failure>>;

struct Edge<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static, R> {
    service: Backend<Custom<Req, Res, Err>>,
    closures: Closures<Req, Res, Err>,
    refuse: R,
}

impl<Req: Send, Res: Send, Err: Send, R: Refuse<Err>> Errors<Err> for Edge<Req, Res, Err, R> {
    fn classify(&self, error: Err) -> (Err, Failure) {
        let result = Err(error);
        let failure = (self.closures.classify)(&result).unwrap_or_else(|| UNCLAIMED.into());
        match result {
            Err(error) => (error, failure),
            Ok(_) => unreachable!("the result was made from an error"),
        }
    }

    fn refuse(&self, failure: Failure) -> Err {
        self.refuse.refuse(failure)
    }
}

/// The user's service, as the `next` of the step.
struct Inner<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static, R>(
    Arc<Edge<Req, Res, Err, R>>,
);

impl<Req: Send, Res: Send, Err: Send, R> Clone for Inner<Req, Res, Err, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Req: Send, Res: Send, Err: Send, R: Refuse<Err>> Inner<Req, Res, Err, R> {
    fn handle(
        self,
        step: impl Step<Custom<Req, Res, Err>>,
        mut request: Req,
        outer: Option<Outer>,
    ) -> ResponseFuture<Res, Err> {
        let carried = self
            .0
            .closures
            .extensions
            .as_ref()
            .and_then(|extensions| extensions(&mut request).remove());
        let (inherited, refusal) = outer
            .or(carried)
            .map(|outer| (outer.cx, outer.refusal))
            .unzip();
        let cx = self.context_of(&request, inherited);
        ResponseFuture::new(async move {
            let mut outcome = match step.check() {
                Ok(()) => {
                    let work = pin!(step.run(Call::new(request, cx.clone()), &self));
                    Backstop::new(&cx).run(work).await
                }
                Err(error) => Err(Failure::from(error).into()),
            };
            // A layer further in leaves the ending to the outermost, unless it has a listener to tell.
            let listener = self.0.closures.listener.as_ref().zip(cx.report());
            if let Some(report) = cx
                .report()
                .filter(|_| refusal.is_none() || listener.is_some())
            {
                report.conclude(&mut outcome);
            }
            let mut result = self.result_of(outcome, refusal);
            if let Some((listener, report)) = listener {
                listener(&mut result, report);
            }
            result
        })
    }

    /// The outer layer's context, or a new one, with what the closures read from `request`.
    fn context_of(&self, request: &Req, inherited: Option<Context>) -> Context {
        let closures = &self.0.closures;
        let mut cx = inherited.unwrap_or_default().reporting();
        if let Some(scope) = &closures.scope {
            cx.set_scope(scope(request));
        }
        if let Some(deadline) = closures.deadline.as_ref().and_then(|read| read(request)) {
            cx.shorten(deadline);
        }
        cx
    }

    fn result_of(
        &self,
        outcome: Outcome<Custom<Req, Res, Err>>,
        refusal: Option<Refusal>,
    ) -> Result<Res, Err> {
        let Failed { failure, reply } = match outcome {
            Ok(response) => return Ok(response.value),
            Err(failed) => failed,
        };
        if let Some(reply) = reply {
            return reply.map(|response| response.value);
        }
        if let Some(refusal) = refusal {
            refusal.get_or_init(|| failure.clone());
        }
        Err(self.0.refuse(failure))
    }

    /// Reads a reply up to a stream's first item, and says whether it is a failure.
    async fn inspect(&self, reply: Result<Res, Err>) -> Outcome<Custom<Req, Res, Err>> {
        let closures = &self.0.closures;
        let failure = (closures.classify)(&reply);
        let mut response = match reply {
            Ok(response) => Tracked::from(response),
            Err(error) => {
                let failure = failure.unwrap_or_else(|| UNCLAIMED.into());
                return Err(Failed::with_reply(failure, Err(error)));
            }
        };
        response.usage = closures.usage.as_ref().and_then(|read| read(&response));
        if let Some(failure) = failure {
            return Err(Failed::with_reply(failure, Ok(response)));
        }
        let Some(gate) = &closures.stream else {
            return Ok(response);
        };
        match gate.open(&mut response.value, self.0.clone()).await {
            Start::Whole => Ok(response),
            Start::Streaming(stream) => {
                response.stream = Some(stream);
                Ok(response)
            }
            Start::Empty => {
                let failure = Failure::from(Kind::Empty).with_is_answer(true);
                Err(Failed::with_reply(failure, Ok(response)))
            }
            Start::Failed(error) => {
                let (error, failure) = self.0.classify(error);
                Err(Failed::with_reply(failure, Err(error)))
            }
        }
    }
}

impl<Req: Send, Res: Send, Err: Send, R: Refuse<Err>> Next<Custom<Req, Res, Err>>
    for Inner<Req, Res, Err, R>
{
    async fn run(&self, call: Call<Custom<Req, Res, Err>>) -> Outcome<Custom<Req, Res, Err>> {
        let Call {
            mut request,
            cx,
            backend,
        } = call;
        let refusal = Refusal::default();
        let outer = Outer {
            cx: cx.clone(),
            refusal: refusal.clone(),
        };
        if let Some(extensions) = &self.0.closures.extensions {
            extensions(&mut request).insert(outer.clone());
        }
        let recorder = Recorder::start(&cx);
        let service = backend.as_ref().unwrap_or(&self.0.service);
        let reply = service.send((request, outer)).await;
        let mut outcome = match refusal.get().cloned() {
            Some(refused) if reply.is_err() => Err(refused.into()),
            _ => self.inspect(reply).await,
        };
        recorder.finish(&mut outcome);
        outcome
    }

    fn detach(&self) -> Detached<Custom<Req, Res, Err>> {
        Detached::new(self.clone())
    }
}
