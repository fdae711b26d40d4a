//! The assembled stack.

mod builder;
mod order;
mod steps;

use std::{fmt, sync::Arc};

use llm_breaker::Circuits;
use llm_cache::Invalidator;
use llm_core::{Call, Custom, Next, Outcome, Protocol, SizeLimits, Step};
use llm_http::Http;

pub use self::builder::StackBuilder;
use self::steps::Steps;

/// Every layer in the canonical order, as one `Layer`. Clones share all state.
///
/// Make one with [`Stack::builder`], from TOML with `Stack::from_file`, or for your own types with
/// [`Stack::custom`].
pub struct Stack<P: Protocol = Http>(Arc<Parts<P>>);

pub(crate) struct Parts<P: Protocol> {
    pub(crate) routes: Vec<P::Route>,
    pub(crate) circuits: Circuits,
    pub(crate) invalidator: Invalidator,

    pub(crate) limits: SizeLimits,
    #[cfg(feature = "semantic")]
    pub(crate) semantic: Option<crate::SemanticLayer>,
    pub(crate) steps: Steps<P>,
}

llm_core::layer!(Stack<P>, by_tenant);
llm_http::layer!(Stack => StackService);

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
    pub(crate) fn new(parts: Parts<P>) -> Self {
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
        self.0.steps.run(call, next).await
    }

    fn limits(&self) -> Option<SizeLimits> {
        Some(self.0.limits)
    }

    fn has_providers(&self) -> bool {
        self.0.steps.has_providers()
    }
}
