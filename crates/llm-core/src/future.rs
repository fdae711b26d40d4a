use std::{fmt, pin::Pin, task};

use futures_core::future::BoxFuture;

/// The future of every layer's service. Dropping it stops the call and frees what it held.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<Res, Err>(BoxFuture<'static, Result<Res, Err>>);

impl<Res, Err> ResponseFuture<Res, Err> {
    #[doc(hidden)]
    pub fn new(future: impl Future<Output = Result<Res, Err>> + Send + 'static) -> Self {
        Self(Box::pin(future))
    }
}

impl<Res, Err> Future for ResponseFuture<Res, Err> {
    type Output = Result<Res, Err>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> task::Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<Res, Err> fmt::Debug for ResponseFuture<Res, Err> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ResponseFuture")
    }
}
