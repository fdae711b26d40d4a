use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use llm_breaker::Circuits;
use llm_cache::Invalidator;
use llm_core::{Call, Custom, Detached, Next, Outcome, Protocol, SizeLimits, Step};
use llm_http::Http;

use crate::StackBuilder;

/// Every layer in the canonical order, as one `Layer`. Clones share all state.
///
/// Make one with [`Stack::builder`], from TOML with `Stack::from_file`, or for your own types with
/// [`Stack::custom`].
pub struct Stack<P: Protocol = Http>(Arc<Parts<P, dyn Erased<P>>>);

pub(crate) struct Parts<P: Protocol, S: ?Sized> {
    pub(crate) routes: Vec<P::Route>,
    pub(crate) circuits: Circuits,
    pub(crate) invalidator: Invalidator,
    pub(crate) has_providers: bool,
    pub(crate) limits: SizeLimits,
    #[cfg(feature = "semantic")]
    pub(crate) semantic: Option<crate::SemanticLayer>,
    pub(crate) steps: S,
}

llm_core::layer!(Stack<P>, by_tenant);
llm_http::layer!(Stack => Stacked);

impl Stack {
    /// A stack for `http` requests, with the defaults and no route yet.
    pub fn builder() -> StackBuilder {
        StackBuilder::new()
    }

    /// What the semantic cache has done, if the stack has one.
    #[cfg(feature = "semantic")]
    pub fn semantic_stats(&self) -> Option<llm_semantic::Stats> {
        self.0.semantic.as_ref().map(crate::SemanticLayer::stats)
    }
}

impl<Req: Clone + Send + 'static, Res: Send + 'static, Err: Send + 'static>
    Stack<Custom<Req, Res, Err>>
{
    /// A stack for your own types. Finish it with `.build()?.classify(..)`.
    pub fn custom() -> StackBuilder<Custom<Req, Res, Err>> {
        StackBuilder::new()
    }
}

impl<P: Protocol> Stack<P> {
    pub(crate) fn new(parts: Parts<P, impl Step<P>>) -> Self {
        Self(Arc::new(parts))
    }

    /// The chain's routes, as they were given.
    pub fn routes(&self) -> &[P::Route] {
        &self.0.routes
    }

    /// The routes' circuits, to read, watch or steer.
    pub fn circuits(&self) -> &Circuits {
        &self.0.circuits
    }

    /// Invalidates cached answers by tenant, policy or label.
    pub fn invalidator(&self) -> &Invalidator {
        &self.0.invalidator
    }
}

impl<P: Protocol> Clone for Stack<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for Stack<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack")
            .field("routes", &self.0.routes)
            .finish_non_exhaustive()
    }
}

impl<P: Protocol> Step<P> for Stack<P> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        self.0.steps.run_erased(call, Inner(next)).await
    }

    fn limits(&self) -> Option<SizeLimits> {
        Some(self.0.limits)
    }

    fn has_providers(&self) -> bool {
        self.0.has_providers
    }
}

// The steps and the backend meet through trait objects, so the steps are compiled once, here, rather than for
// each backend in each user's crate.

trait Erased<P: Protocol>: Send + Sync {
    fn run_erased<'a>(&'a self, call: Call<P>, next: Inner<'a, P>) -> BoxFuture<'a, Outcome<P>>;
}

impl<P: Protocol, S: Step<P>> Erased<P> for S {
    fn run_erased<'a>(&'a self, call: Call<P>, next: Inner<'a, P>) -> BoxFuture<'a, Outcome<P>> {
        Box::pin(async move { self.run(call, &next).await })
    }
}

trait ErasedNext<P: Protocol>: Sync {
    fn run_erased(&self, call: Call<P>) -> BoxFuture<'_, Outcome<P>>;
    fn detach_erased(&self) -> Detached<P>;
}

impl<P: Protocol, N: Next<P>> ErasedNext<P> for N {
    fn run_erased(&self, call: Call<P>) -> BoxFuture<'_, Outcome<P>> {
        Box::pin(self.run(call))
    }

    fn detach_erased(&self) -> Detached<P> {
        self.detach()
    }
}

struct Inner<'a, P: Protocol>(&'a dyn ErasedNext<P>);

impl<P: Protocol> Next<P> for Inner<'_, P> {
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.0.run_erased(call)
    }

    fn detach(&self) -> Detached<P> {
        self.0.detach_erased()
    }
}
