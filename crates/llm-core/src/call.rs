use std::{fmt, sync::Arc};

use futures_core::future::BoxFuture;

use crate::{Context, Failure, Kind, Kinds, Protocol};

/// A request on its way through the layers.
pub struct Call<P: Protocol> {
    /// The request.
    pub request: P::Request,
    /// What layers tell each other about it.
    pub cx: Context,
    /// The route's own service, which takes the place of the inner one.
    #[doc(hidden)]
    pub backend: Option<Backend<P>>,
}

impl<P: Protocol> Call<P> {
    /// A call for the inner service.
    #[doc(hidden)]
    pub fn new(request: P::Request, cx: Context) -> Self {
        Self {
            request,
            cx,
            backend: None,
        }
    }
}

impl<P: Protocol<Request: Clone>> Clone for Call<P> {
    fn clone(&self) -> Self {
        Self {
            request: self.request.clone(),
            cx: self.cx.clone(),
            backend: self.backend.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for Call<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("cx", &self.cx)
            .finish_non_exhaustive()
    }
}

type Received<P> = Result<<P as Protocol>::Incoming, <P as Protocol>::Error>;
type SendFn<P> = dyn Fn(<P as Protocol>::Outgoing) -> BoxFuture<'static, Received<P>> + Send + Sync;

/// A service with its type erased.
pub struct Backend<P: Protocol>(Arc<SendFn<P>>);

impl<P: Protocol> Backend<P> {
    /// A backend that calls `send`.
    pub fn new<F>(send: impl Fn(P::Outgoing) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Received<P>> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(send(request))))
    }

    /// Waits for the service's readiness, then calls it.
    pub fn send(&self, request: P::Outgoing) -> BoxFuture<'static, Received<P>> {
        self.0(request)
    }
}

impl<P: Protocol> Clone for Backend<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for Backend<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Backend")
    }
}

/// A usable response, or why there is none. A usable stream has delivered its first content.
pub type Outcome<P> = Result<<P as Protocol>::Response, Failed<P>>;

/// A failure, with what the caller gets if no layer does better.
pub struct Failed<P: Protocol> {
    /// The classification.
    pub failure: Failure,
    /// The backend's own reply. Without one, the caller gets `failure` in their own error format.
    pub reply: Option<Box<Result<P::Response, P::Error>>>,
}

impl<P: Protocol> Failed<P> {
    /// A failure that the backend's `reply` stands for.
    #[doc(hidden)]
    pub fn with_reply(failure: Failure, reply: Result<P::Response, P::Error>) -> Self {
        Self {
            failure,
            reply: Some(Box::new(reply)),
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> Kind {
        self.failure.kind()
    }

    /// The backend's response, if it sent one that the caller may see.
    pub fn response(&self) -> Option<&P::Response> {
        self.reply.as_deref()?.as_ref().ok()
    }

    /// [`response`](Self::response), to change.
    #[doc(hidden)]
    pub fn response_mut(&mut self) -> Option<&mut P::Response> {
        self.reply.as_deref_mut()?.as_mut().ok()
    }

    /// Whether it stands for an `Err` of the inner service.
    pub(crate) fn is_inner_error(&self) -> bool {
        matches!(self.reply.as_deref(), Some(Err(_)))
            || std::error::Error::source(&self.failure).is_some()
    }

    /// Whether a stale or degraded answer may take this failure's place.
    #[doc(hidden)]
    pub fn allows_stand_in(&self) -> bool {
        !self.failure.is_answer() && !Kinds::CALLERS_OWN.contains(self.kind())
    }
}

impl<P: Protocol> From<Failure> for Failed<P> {
    fn from(failure: Failure) -> Self {
        Self {
            failure: failure.with_is_answer(false),
            reply: None,
        }
    }
}

impl<P: Protocol> fmt::Debug for Failed<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}
