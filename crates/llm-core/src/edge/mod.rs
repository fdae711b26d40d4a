//! Where steps meet tower: the services that run a step around an inner service.

mod attempt;
mod backstop;
mod classified;
mod errors;
mod handoff;
mod http;
mod inspect;
mod typed;

use std::{fmt, pin::Pin, task};

use futures_util::future::BoxFuture;

pub use self::{
    classified::{Classified, Classify, RefuseWith},
    errors::{ClassifyErrors, ClassifyErrorsLayer, ResponseExt},
    http::{HttpService, Layered},
    typed::Typed,
};

/// The future of every layer's service. Dropping it stops the call and frees what it held.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<Res, Err>(BoxFuture<'static, Result<Res, Err>>);

impl<Res, Err> ResponseFuture<Res, Err> {
    /// Boxes `future`.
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

/// Makes a [`Step`](crate::Step) a tower `Layer`, with a name for its service and a `classify` method.
///
/// `layer!(FooLayer => Foo)` is for a step that is the same for every protocol, and `layer!(FooLayer<P> => Foo)`
/// for one that holds requests or responses, where `P` defaults to [`Http`](crate::Http).
#[macro_export]
macro_rules! layer {
    ($layer:ident => $service:ident) => {
        $crate::layer!(@http $layer => $service);

        impl $layer {
            $crate::layer!(@classify <Req, Res, Err>);
        }
    };
    ($layer:ident<P> => $service:ident) => {
        $crate::layer!(@http $layer => $service);

        impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static> $layer<$crate::Custom<Req, Res, Err>> {
            $crate::layer!(@classify <>);
        }
    };
    (@http $layer:ident => $service:ident) => {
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
    (@classify <$($generic:ident),*>) => {
        /// Makes this a layer for your own request, response and error types.
        ///
        /// `classify` names the failure in a result, as a `Kind` or a `Failure`. With `None`, a response is
        /// good and an error passes through untouched. What the layer itself refuses becomes an error through
        /// `From<Failure>`, or through `refuse_with`.
        pub fn classify<$($generic,)* F, V>(self, classify: F) -> $crate::Classified<Self, F, Req, Res, Err>
        where
            F: Fn(&Result<Res, Err>) -> Option<V>,
            V: Into<$crate::Failure>,
        {
            $crate::Classified::new(self, classify)
        }
    };
}
