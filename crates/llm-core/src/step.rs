use std::{fmt, pin::Pin, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{Call, Outcome, Protocol, SizeLimits};

/// A layer's logic, written once for every [`Protocol`] that it supports.
///
/// [`Layered`](crate::Layered) and [`Typed`](crate::Typed) turn a step into a tower `Service`; they see to
/// readiness, buffering, classification and the caller's error format. Steps joined as a pair `(outer, inner)`
/// run in one future, with no allocation or clone between them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not work on these request and response types",
    note = "a layer that may send a request twice, such as retry, fallback or cache, needs it to be `Clone`"
)]
pub trait Step<P: Protocol>: Clone + Send + Sync + 'static {
    /// Whether the step needs a [`Report`](crate::Report) even where the caller cannot read one.
    const NEEDS_REPORT: bool = false;

    /// Handles `call`, sending it on through `next` any number of times.
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send;

    /// The size limits for requests that bring none of their own.
    fn limits(&self) -> SizeLimits {
        SizeLimits::DEFAULT
    }
}

/// Everything inside a [`Step`], down to the backend.
pub trait Next<P: Protocol>: Send + Sync {
    /// Sends `call` on. Dropping the future stops it.
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send;

    /// An owned copy, for calls that outlive the request.
    fn detach(&self) -> Detached<P>;
}

/// `Box::pin(make())`, but made where it will lie. Most of a new future is room for later, which is not worth copying.
#[inline(always)]
pub fn pin_in_place<F>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}

type RunFn<P> = dyn Fn(Call<P>) -> BoxFuture<'static, Outcome<P>> + Send + Sync;

/// A [`Next`] that borrows nothing.
pub struct Detached<P: Protocol>(Arc<RunFn<P>>);

impl<P: Protocol> Detached<P> {
    pub(crate) fn new(next: impl Next<P> + 'static) -> Self {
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
            Box::pin(async move { owned.0.run(call, &owned.1).await })
        }))
    }
}

impl<P: Protocol, Outer: Step<P>, Inner: Step<P>> Step<P> for (Outer, Inner) {
    const NEEDS_REPORT: bool = true;

    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        self.0
            .run(
                call,
                &Then {
                    step: &self.1,
                    next,
                },
            )
            .await
    }
}

impl<P: Protocol, S: Step<P>> Step<P> for Option<S> {
    const NEEDS_REPORT: bool = S::NEEDS_REPORT;

    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        use futures_util::future::Either;
        match self {
            Some(step) => Either::Left(step.run(call, next)),
            None => Either::Right(next.run(call)),
        }
    }
}
