use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{HeaderName, Response, request::Parts};
use parking_lot::Mutex;
use tower_service::Service;

use super::{
    ResponseFuture,
    attempt::{Recorder, stream_ended},
    backstop::Backstop,
    inspect::inspect,
};
use crate::{
    Backend, Body, Call, Context, Deadline, Detached, Ending, Failed, Failure, Http, InnerError,
    Kind, Next, Outcome, Report, Request, Scope, Step, Wire, address::address, body::Whole,
    pin_in_place, redact,
};

/// A service that a layer can wrap: it takes an `http::Request<Body>` and returns any body of bytes.
///
/// It is implemented for every such service.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP service that an llm layer can wrap",
    note = "it must be a `Service<http::Request<Body>>` that returns an `http::Response`, and `Clone + Send + 'static`",
    note = "for your own request and response types, call `.classify(..)` on the layer"
)]
pub trait HttpService: Clone + Send + 'static {
    /// The service's error.
    type Error: Send + 'static;

    /// Waits for readiness, then calls the service.
    fn send(
        self,
        request: http::Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, Self::Error>> + Send;
}

#[diagnostic::do_not_recommend]
impl<S, B> HttpService for S
where
    S: Service<http::Request<Body>, Response = Response<B>, Error: Send + 'static, Future: Send>,
    S: Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Error = S::Error;

    async fn send(mut self, request: http::Request<Body>) -> Result<Response<Body>, S::Error> {
        poll_fn(|cx| self.poll_ready(cx)).await?;
        Ok(self.call(request).await?.map(Body::new))
    }
}

fn erase(error: impl Send + 'static) -> InnerError {
    InnerError(Box::new(error))
}

impl Backend<Http> {
    /// Erases an HTTP service.
    pub fn http(service: impl HttpService) -> Self {
        let service = Mutex::new(service);
        Self(Arc::new(move |request| {
            Box::pin(service.lock().clone().send(request).map_err(erase))
        }))
    }
}

/// A layer's service on `http` types: the step `L` around the inner service `S`.
///
/// It is always ready; each call to `S` waits for the readiness of its own clone. What a layer refuses is a
/// response, so the error type stays `S`'s.
#[derive(Clone)]
pub struct Layered<S, L> {
    inner: S,
    step: L,
}

impl<S, L> Layered<S, L> {
    /// Puts `step` around `inner`.
    pub fn new(inner: S, step: L) -> Self {
        Self { inner, step }
    }
}

impl<S, L: fmt::Debug> fmt::Debug for Layered<S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layered")
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}

impl<S, L, B> Service<http::Request<B>> for Layered<S, L>
where
    S: HttpService,
    L: Step<Http>,
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = ResponseFuture<Response<Body>, S::Error>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let (step, inner) = (self.step.clone(), Inner(Mutex::new(self.inner.clone())));
        let (mut parts, body) = request.map(Body::new).into_parts();
        let (wire, inherited) = (Wire::of(&parts), parts.extensions.remove::<Context>());
        let is_outermost = inherited.is_none();
        let mut cx = inherited.unwrap_or_default().reporting();
        let report = cx.report().filter(|_| is_outermost).cloned();
        ResponseFuture(pin_in_place(|| async move {
            let outcome = async {
                read_wishes(&mut parts, &mut cx)?;
                let request = Request::read(parts, body, step.limits()).await?;
                Backstop::new(&cx)
                    .run(pin!(step.run(Call::new(request, cx), &inner)))
                    .await
            };
            respond(outcome.await, wire, report)
        }))
    }
}

/// Moves the caller's scope and deadline, given as extensions or as headers, into the context.
fn read_wishes(parts: &mut Parts, cx: &mut Context) -> Result<(), Failure> {
    const SCOPE: HeaderName = HeaderName::from_static("x-llm-scope");
    const DEADLINE: HeaderName = HeaderName::from_static("x-llm-deadline-ms");

    if let Some(scope) = parts.extensions.remove::<Scope>() {
        cx.set_scope(scope);
    }
    if parts.headers.contains_key(SCOPE) {
        let labels = parts
            .headers
            .get_all(SCOPE)
            .into_iter()
            .map(|value| value.as_bytes());
        cx.set_scope(cx.scope().cloned().unwrap_or_default().narrowed(labels)?);
        parts.headers.remove(SCOPE);
    }
    let stated = parts.headers.remove(DEADLINE).map(|value| {
        let millis = value
            .to_str()
            .ok()
            .and_then(|millis| millis.trim().parse().ok());
        let invalid = || {
            Failure::new(
                Kind::InvalidRequest,
                "x-llm-deadline-ms takes a whole number of milliseconds",
            )
        };
        millis
            .map(|millis| Deadline::after(Duration::from_millis(millis)))
            .ok_or_else(invalid)
    });
    for deadline in [parts.extensions.remove::<Deadline>(), stated.transpose()?]
        .into_iter()
        .flatten()
    {
        cx.shorten(deadline);
    }
    Ok(())
}

/// Turns an outcome into what the caller gets. The outermost layer adds the `report`.
fn respond<E: 'static>(
    outcome: Outcome<Http>,
    wire: Option<Wire>,
    report: Option<Report>,
) -> Result<Response<Body>, E> {
    let mut response = match outcome {
        Ok(response) => response,
        Err(Failed { failure, reply }) => match reply.map(|reply| *reply) {
            Some(Ok(mut response)) => {
                failure.state_wait(response.headers_mut());
                response.extensions_mut().insert(failure);
                response
            }
            Some(Err(InnerError(error))) => match error.downcast() {
                Ok(error) => return Err(*error),
                // It came from a route's own service, whose error type is not the caller's.
                Err(_) => failure.into_response(wire),
            },
            None => failure.into_response(wire),
        },
    };
    if let Some(report) = report {
        report.conclude(response.extensions().get().cloned());
        if response.body().is_stream() {
            let report = report.clone();
            response.body_mut().on_end(move |end| {
                if let Ending::Failed(failure) = end.ending {
                    report.record().failure = Some(failure.clone());
                }
            });
        }
        report.write_headers(response.headers_mut());
        response.extensions_mut().insert(report);
    }
    Ok(response)
}

/// The inner service. The lock only lends it `Sync`; one request's attempts are its only users.
struct Inner<S>(Mutex<S>);

impl<S: HttpService> Next<Http> for Inner<S> {
    async fn run(
        &self,
        Call {
            mut request,
            cx,
            backend,
        }: Call<Http>,
    ) -> Outcome<Http> {
        request.whole().map_or(Ok(()), Whole::check_depth)?;
        if let Some(signals) = cx.route().and_then(|route| route.0.signals.clone()) {
            request.parts_mut().extensions.insert(signals);
        }
        let mut outgoing = match cx.route() {
            Some(route) => address(&request, route, &cx)?,
            None => request.to_http(),
        };
        outgoing.extensions_mut().insert(cx.clone());
        let recorder = Recorder::start(&cx);
        let reply = match backend {
            Some(backend) => backend.0(outgoing).await,
            None => {
                let service = self.0.lock().clone();
                service.send(outgoing).await.map_err(erase)
            }
        };
        let mut outcome = match reply {
            Ok(response) => inspect(&request, response).await,
            Err(error) => Err(Failed::with_reply(Kind::Network.into(), Err(error))),
        };
        match (&mut outcome, cx.route()) {
            (Ok(response), Some(route)) => response
                .body_mut()
                .events_mut()
                .into_iter()
                .for_each(|events| events.hide_keys_of(route)),
            (Err(failed), Some(route)) => redact::in_failed(failed, route),
            _ => {}
        }
        let response = match &outcome {
            Ok(response) => Some(response),
            Err(failed) => failed
                .reply
                .as_deref()
                .and_then(|reply| reply.as_ref().ok()),
        };
        if recorder.finish(
            &outcome,
            response.and_then(|response| response.body().answer()),
        ) && let Ok(response) = &mut outcome
            && response.body().as_bytes().is_none()
        {
            response
                .body_mut()
                .on_end(move |end| stream_ended(&cx, end));
        }
        outcome
    }

    fn detach(&self) -> Detached<Http> {
        Detached::new(Self(Mutex::new(self.0.lock().clone())))
    }
}
