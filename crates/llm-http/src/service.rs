use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    sync::Mutex,
    task::{self, Poll},
};

use bytes::Bytes;
use http::Response;
use llm_core::{
    Backend, Backstop, Call, Context, Detached, Failed, Failure, Next, Outcome, Recorder, Report,
    ResponseFuture, Step, lock,
};
use llm_wire::Wire;
use tower_service::Service;

use crate::{
    Body, Http, InnerError, Request,
    address::{address, authorize},
    body::Whole,
    error_response, headers,
    inspect::inspect,
    intercept, redact,
    request::InjectedUsageOption,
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
    #[doc(hidden)]
    fn dispatch(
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

    async fn dispatch(mut self, request: http::Request<Body>) -> Result<Response<Body>, S::Error> {
        poll_fn(|cx| self.poll_ready(cx)).await?;
        Ok(self.call(request).await?.map(Body::new))
    }
}

/// Erases an HTTP service, for a route that brings its own.
pub fn backend(service: impl HttpService) -> Backend<Http> {
    let service = Mutex::new(service);
    Backend::new(move |request| {
        let sent = lock(&service).clone().dispatch(request);
        async { sent.await.map_err(InnerError::new) }
    })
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
        let request = request.map(Body::new);
        ResponseFuture::new(handle(self.step.clone(), self.inner.clone(), request))
    }
}

async fn handle<S: HttpService>(
    step: impl Step<Http>,
    service: S,
    request: http::Request<Body>,
) -> Result<Response<Body>, S::Error> {
    let (mut parts, mut body) = request.into_parts();
    let wire = Wire::of(&parts);
    let limits = parts
        .extensions
        .get()
        .copied()
        .or(step.limits())
        .unwrap_or_default();
    if !step.has_providers() && !intercept::is_for_provider(&parts) {
        match intercept::is_model_call(&parts, &mut body, limits.request_bytes).await {
            Ok(true) => {}
            Ok(false) => {
                return service
                    .dispatch(http::Request::from_parts(parts, body))
                    .await;
            }
            Err(failure) => return Ok(error_response(failure, wire)),
        }
    }

    let inherited = parts.extensions.remove::<Context>();
    let is_outermost = inherited.is_none();
    let mut cx = inherited.unwrap_or_default().reporting();
    let report = cx.report().filter(|_| is_outermost).cloned();
    let outcome = async {
        step.check().map_err(Failure::from)?;
        headers::take_scope(&mut parts, &mut cx)?;
        headers::take_deadline(&mut parts, &mut cx)?;
        let request = Request::read(parts, body, limits).await?;
        let inner = Inner(Mutex::new(service));
        Backstop::new(&cx)
            .run(pin!(step.run(Call::new(request, cx), &inner)))
            .await
    };
    respond(outcome.await, wire, report)
}

/// Turns an outcome into what the caller gets. The outermost layer adds the `report`.
fn respond<E: 'static>(
    mut outcome: Outcome<Http>,
    wire: Option<Wire>,
    report: Option<Report>,
) -> Result<Response<Body>, E> {
    if let Some(report) = &report {
        report.conclude(&mut outcome);
    }
    let mut response = match outcome {
        Ok(response) => response,
        Err(Failed { failure, reply }) => match reply.map(|reply| *reply) {
            Some(Ok(mut response)) => {
                headers::write_wait(&failure, response.headers_mut());
                response.extensions_mut().insert(failure);
                response
            }
            Some(Err(error)) => match error.restore(failure) {
                Ok(error) => return Err(error),
                Err(failure) => error_response(failure, wire),
            },
            None => error_response(failure, wire),
        },
    };
    if let Some(report) = report {
        headers::write_report(&report, response.headers_mut());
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
        if let Some(signals) = request.route().and_then(|route| route.0.signals.clone()) {
            request.parts_mut().extensions.insert(signals);
        }
        let mut outgoing = match request.route() {
            Some(route) => address(&request, route, &cx)?,
            None => request.clone().with_affordable_cap(&cx).into_http(),
        };
        outgoing.extensions_mut().insert(cx.clone());
        // The usage that a step here asked for must reach this layer, so no layer further in may hide it.
        outgoing.extensions_mut().remove::<InjectedUsageOption>();
        let mut recorder = Recorder::start(&cx);
        recorder.set_price(cx.route().and_then(|route| request.price_on(route)));
        let send = async |outgoing| match &backend {
            Some(backend) => backend.send(outgoing).await,
            None => {
                let service = lock(&self.0).clone();
                service.dispatch(outgoing).await.map_err(InnerError::new)
            }
        };
        let reply = authorize::send(outgoing, request.route(), &send).await;
        let mut outcome = match reply {
            Ok(response) => {
                recorder.set_request_id(headers::request_id(response.headers()));
                inspect(&request, response).await
            }
            Err(error) => Err(Failed::with_reply(error.classify(), Err(error))),
        };
        match (&mut outcome, request.route()) {
            (Ok(response), Some(route)) => {
                if let Some(events) = response.body_mut().events_mut() {
                    events.hide_keys_of(route);
                }
                // A cache outside the chain goes by the route that answered.
                response.extensions_mut().insert(route.clone());
            }
            (Err(failed), Some(route)) => redact::in_failed(failed, route),
            _ => {}
        }
        recorder.finish(&mut outcome);
        outcome
    }

    fn detach(&self) -> Detached<Http> {
        Detached::new(Self(Mutex::new(lock(&self.0).clone())))
    }
}

/// Makes a [`Step`](llm_core::Step) a tower `Layer` for HTTP services: `layer!(FooLayer => FooService)`, where `FooService<S>` names
/// its service. `llm_core::layer!` makes the same step a layer for a user's own types.
#[macro_export]
macro_rules! layer {
    ($layer:ident => $service:ident) => {
        #[doc = concat!("The service that [`", stringify!($layer), "`] makes.")]
        pub type $service<S> = $crate::Layered<S, $layer>;

        // Bounded here, so that a service of other types is an error at `layer`, with a hint.
        impl<S: $crate::HttpService> $crate::Layer<S> for $layer {
            type Service = $service<S>;

            fn layer(&self, inner: S) -> Self::Service {
                $crate::Layered::new(inner, self.clone())
            }
        }
    };
}
