use std::{fmt, sync::Arc};

use futures_core::future::BoxFuture;

use crate::{Call, ConfigError, Outcome, Protocol, SizeLimits};

/// A layer's logic, written once for every [`Protocol`] that it supports.
///
/// [`layer!`](crate::layer) turns a step into a tower `Layer`, whose service sees to readiness, buffering,
/// classification and the caller's error format. A pair of steps, `(outer, inner)`, is a step too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not work on these request and response types",
    note = "a layer that may send a request twice, such as retry, fallback or cache, needs it to be `Clone`"
)]
pub trait Step<P: Protocol>: Clone + Send + Sync + 'static {
    /// Handles `call`, sending it on through `next` any number of times.
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send;

    /// Reports the first setting that cannot work. A stack is not built with such a step, and a lone layer fails
    /// every request with the error.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    /// The size limits that the step was given, for requests that bring none of their own.
    #[doc(hidden)]
    fn limits(&self) -> Option<SizeLimits> {
        None
    }

    /// Whether the step sends requests to providers of its own, whatever their address.
    #[doc(hidden)]
    fn has_providers(&self) -> bool {
        false
    }
}

/// Everything inside a [`Step`], down to the backend.
pub trait Next<P: Protocol>: Send + Sync {
    /// Sends `call` on. Dropping the future stops it.
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send;

    /// An owned copy, for calls that outlive the request.
    fn detach(&self) -> Detached<P>;
}

type RunFn<P> = dyn Fn(Call<P>) -> BoxFuture<'static, Outcome<P>> + Send + Sync;

/// A [`Next`] that borrows nothing.
pub struct Detached<P: Protocol>(Arc<RunFn<P>>);

impl<P: Protocol> Detached<P> {
    #[doc(hidden)]
    pub fn new(next: impl Next<P> + 'static) -> Self {
        let next = Arc::new(next);
        Self(Arc::new(move |call| {
            let next = next.clone();
            Box::pin(async move { next.run(call).await })
        }))
    }
}

impl<P: Protocol> Next<P> for Detached<P> {
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.0(call)
    }

    fn detach(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for Detached<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Detached")
    }
}

/// A step with all that is inside it, as the `next` of the step outside.
struct Then<'a, S, N> {
    step: &'a S,
    next: &'a N,
}

impl<P: Protocol, S: Step<P>, N: Next<P>> Next<P> for Then<'_, S, N> {
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.step.run(call, self.next)
    }

    fn detach(&self) -> Detached<P> {
        let owned = Arc::new((self.step.clone(), self.next.detach()));
        Detached(Arc::new(move |call| {
            let owned = owned.clone();
            Box::pin(async move {
                let (step, next) = &*owned;
                step.run(call, next).await
            })
        }))
    }
}

impl<P: Protocol, Outer: Step<P>, Inner: Step<P>> Step<P> for (Outer, Inner) {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let (outer, step) = self;
        outer.run(call, &Then { step, next }).await
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.0.check()?;
        self.1.check()
    }

    fn limits(&self) -> Option<SizeLimits> {
        let both = self.0.limits().into_iter().chain(self.1.limits());
        both.reduce(SizeLimits::tighter)
    }

    fn has_providers(&self) -> bool {
        self.0.has_providers() || self.1.has_providers()
    }
}

impl<P: Protocol, S: Step<P>> Step<P> for Option<S> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        match self {
            Some(step) => step.run(call, next).await,
            None => next.run(call).await,
        }
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.as_ref().map_or(Ok(()), S::check)
    }

    fn limits(&self) -> Option<SizeLimits> {
        self.as_ref()?.limits()
    }

    fn has_providers(&self) -> bool {
        self.as_ref().is_some_and(S::has_providers)
    }
}
