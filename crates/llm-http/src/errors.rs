//! Between a service's errors and failed responses, in both directions.

use std::{
    convert::Infallible,
    fmt,
    task::{self, Poll},
};

use http::{Request, Response};
use llm_core::{Failure, Report, ResponseFuture, Served};
use llm_wire::{Answer, Wire};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Body, HttpService};

/// Reads what layers add to a response.
pub trait ResponseExt: Sized {
    /// The response, or its failure as an `Err` for callers who prefer `?`. A refusal counts as a failure.
    fn error_for_failure(self) -> Result<Self, Failure>;

    /// What happened to the request.
    fn report(&self) -> Option<&Report>;

    /// How the answer was produced; `None` if there is none.
    fn served(&self) -> Option<Served> {
        self.report()?.served()
    }

    /// Reads the response to its end: what it says, or the failure of the request or of its stream.
    fn into_answer(self) -> impl Future<Output = Result<Answer, Failure>> + Send
    where
        Self: Into<Response<Body>>,
    {
        let response = self.into().error_for_failure();
        async {
            let response = response?;
            let report = response.report().cloned();
            let answer = response.into_body().into_answer().await;
            answer.map_err(|failure| failure.with_report(report))
        }
    }
}

impl<B> ResponseExt for Response<B> {
    fn error_for_failure(mut self) -> Result<Self, Failure> {
        self.extensions_mut().remove().map_or(Ok(self), Err)
    }

    fn report(&self) -> Option<&Report> {
        self.extensions().get()
    }
}

/// Says what an HTTP service's errors mean, where `network` is not right for all of them.
///
/// Put it directly around that service. Each error becomes a failed response.
#[derive(Clone)]
pub struct ClassifyErrorsLayer<F>(F);

impl<F> ClassifyErrorsLayer<F> {
    /// Classifies errors with `classify`, which returns a `Kind` or a `Failure`.
    pub fn new(classify: F) -> Self {
        Self(classify)
    }
}

impl<S, F: Clone> Layer<S> for ClassifyErrorsLayer<F> {
    type Service = ClassifyErrors<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        ClassifyErrors {
            inner,
            classify: self.0.clone(),
        }
    }
}

/// The service that [`ClassifyErrorsLayer`] makes.
#[derive(Clone)]
pub struct ClassifyErrors<S, F> {
    inner: S,
    classify: F,
}

impl<S, F, V> Service<Request<Body>> for ClassifyErrors<S, F>
where
    S: HttpService,
    F: Fn(S::Error) -> V + Clone + Send + 'static,
    V: Into<Failure>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = ResponseFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (Self { inner, classify }, (parts, body)) = (self.clone(), request.into_parts());
        let wire = Wire::of(&parts);
        ResponseFuture::new(async move {
            let reply = inner.dispatch(Request::from_parts(parts, body)).await;
            Ok(reply.unwrap_or_else(|error| crate::error_response(classify(error).into(), wire)))
        })
    }
}

impl<F> fmt::Debug for ClassifyErrorsLayer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClassifyErrorsLayer")
    }
}

impl<S, F> fmt::Debug for ClassifyErrors<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClassifyErrors")
    }
}
