//! The edge for a user's own request, response and error types.

mod classified;
mod markers;
mod service;
mod stream;
mod tracked;

use std::{fmt, marker::PhantomData, time::Duration};

pub use self::{
    classified::Classified,
    markers::{FromFailure, NoScope, Refuse, RefuseWith, ScopeFor, Scoped, TenantBlind},
    service::{Outer, Typed},
    tracked::Tracked,
};
use crate::{End, Protocol, RouteInfo, Summary};

/// The [`Protocol`] of a user's own request, response and error types.
pub struct Custom<Req, Res, Err>(PhantomData<fn(Req, Res) -> Err>);

impl<Req, Res, Err> fmt::Debug for Custom<Req, Res, Err> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custom")
    }
}

impl<Req, Res, Err> Protocol for Custom<Req, Res, Err>
where
    Req: Send + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    type Request = Req;
    type Response = Tracked<Res>;
    type Error = Err;
    type Route = RouteInfo;
    type Outgoing = (Req, Outer);
    type Incoming = Res;

    fn on_end(response: &mut Tracked<Res>, hook: impl FnOnce(&End<'_>) + Send + 'static) {
        response.on_end(hook);
    }

    fn is_whole(response: &Tracked<Res>) -> bool {
        response.stream.is_none()
    }

    fn summary(response: &Tracked<Res>) -> Option<Summary<'_>> {
        response.summary()
    }

    fn limit_idle(response: &mut Tracked<Res>, limit: Duration) {
        if let Some(stream) = &response.stream {
            stream.limit_idle(limit);
        }
    }
}

/// Gives a [`Step`](crate::Step) the method `classify`, which makes it a tower `Layer` for a user's own types.
///
/// - `layer!(FooLayer)` is for a step that is the same for every protocol.
/// - `layer!(FooLayer<P>)` is for one that holds requests or responses, and so names its protocol.
/// - `layer!(FooLayer<P>, by_tenant)` is for one that keeps anything by tenant. It does not build until it has been
///   told the request's [`scope`](crate::Classified::scope), or that there is [none](crate::Classified::unscoped).
///
/// `llm_http::layer!` makes the same step a layer for HTTP services.
#[macro_export]
macro_rules! layer {
    ($layer:ident) => {
        impl $crate::TenantBlind for $layer {}

        impl $layer {
            $crate::layer!(@classify <Req, Res: 'static, Err: 'static>);
        }
    };
    ($layer:ident<P>) => {
        impl<P: $crate::Protocol> $crate::TenantBlind for $layer<P> {}

        $crate::layer!($layer<P>, by_tenant);
    };
    ($layer:ident<P>, by_tenant) => {
        impl<Req, Res, Err> $layer<$crate::Custom<Req, Res, Err>>
        where
            Req: Send + 'static,
            Res: Send + 'static,
            Err: Send + 'static,
        {
            $crate::layer!(@classify <>);
        }
    };
    (@classify <$($generic:ident $(: $bound:lifetime)?),*>) => {
        /// Makes this a layer for your own request, response and error types.
        ///
        /// `classify` names the failure in a result, as a `Kind` or a `Failure`. With `None`, a response is
        /// good and an error passes through untouched. What the layer itself refuses becomes an error through
        /// `From<Failure>`, or through `refuse_with`.
        pub fn classify<$($generic $(: $bound)?,)* F, V>(self, classify: F) -> $crate::Classified<Self, Req, Res, Err>
        where
            F: Fn(&Result<Res, Err>) -> Option<V> + Send + Sync + 'static,
            V: Into<$crate::Failure> + 'static,
        {
            $crate::Classified::new(self, classify)
        }
    };
}
