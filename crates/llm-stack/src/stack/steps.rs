//! A list of steps of any types, which is itself a step.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use llm_core::{Call, ConfigError, Detached, Next, Outcome, Protocol, Step};

/// Steps that run inside one another, the first outermost.
pub(crate) struct Steps<P: Protocol>(Arc<Vec<Arc<dyn DynStep<P>>>>);

impl<P: Protocol> Steps<P> {
    /// Adds `step` inside the others.
    pub(crate) fn push(&mut self, step: impl Step<P>) {
        Arc::make_mut(&mut self.0).push(Arc::new(step));
    }

    /// Adds `step` inside the others, if there is one.
    pub(crate) fn push_some(&mut self, step: Option<impl Step<P>>) {
        if let Some(step) = step {
            self.push(step);
        }
    }

    /// Adds `steps` inside the others.
    pub(crate) fn append(&mut self, steps: &Self) {
        Arc::make_mut(&mut self.0).extend(steps.0.iter().cloned());
    }
}

impl<P: Protocol> Step<P> for Steps<P> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        Rest {
            steps: &self.0,
            next,
        }
        .run_first(call)
        .await
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.0.iter().try_for_each(|step| step.check_dyn())
    }

    fn has_providers(&self) -> bool {
        self.0.iter().any(|step| step.has_providers_dyn())
    }
}

impl<P: Protocol> Default for Steps<P> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<P: Protocol> Clone for Steps<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The steps that a call has yet to pass, and what comes after them.
struct Rest<'a, P: Protocol> {
    steps: &'a [Arc<dyn DynStep<P>>],
    next: &'a dyn DynNext<P>,
}

impl<'a, P: Protocol> Rest<'a, P> {
    fn run_first(&self, call: Call<P>) -> BoxFuture<'a, Outcome<P>> {
        let next = self.next;
        match self.steps.split_first() {
            Some((first, steps)) => first.run_dyn(call, Rest { steps, next }),
            None => next.run_dyn(call),
        }
    }
}

impl<P: Protocol> Next<P> for Rest<'_, P> {
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.run_first(call)
    }

    fn detach(&self) -> Detached<P> {
        Detached::new(OwnedRest {
            steps: Steps(Arc::new(self.steps.to_vec())),
            next: self.next.detach_dyn(),
        })
    }
}

struct OwnedRest<P: Protocol> {
    steps: Steps<P>,
    next: Detached<P>,
}

impl<P: Protocol> Next<P> for OwnedRest<P> {
    fn run(&self, call: Call<P>) -> impl Future<Output = Outcome<P>> + Send {
        self.steps.run(call, &self.next)
    }

    fn detach(&self) -> Detached<P> {
        Rest {
            steps: &self.steps.0,
            next: &self.next,
        }
        .detach()
    }
}

/// [`Step`], in a form that can be a trait object.
trait DynStep<P: Protocol>: Send + Sync {
    fn run_dyn<'a>(&'a self, call: Call<P>, next: Rest<'a, P>) -> BoxFuture<'a, Outcome<P>>;
    fn check_dyn(&self) -> Result<(), ConfigError>;
    fn has_providers_dyn(&self) -> bool;
}

impl<P: Protocol, S: Step<P>> DynStep<P> for S {
    fn run_dyn<'a>(&'a self, call: Call<P>, next: Rest<'a, P>) -> BoxFuture<'a, Outcome<P>> {
        Box::pin(async move { self.run(call, &next).await })
    }

    fn check_dyn(&self) -> Result<(), ConfigError> {
        self.check()
    }

    fn has_providers_dyn(&self) -> bool {
        self.has_providers()
    }
}

/// [`Next`], in a form that can be a trait object.
trait DynNext<P: Protocol>: Sync {
    fn run_dyn(&self, call: Call<P>) -> BoxFuture<'_, Outcome<P>>;
    fn detach_dyn(&self) -> Detached<P>;
}

impl<P: Protocol, N: Next<P>> DynNext<P> for N {
    fn run_dyn(&self, call: Call<P>) -> BoxFuture<'_, Outcome<P>> {
        Box::pin(self.run(call))
    }

    fn detach_dyn(&self) -> Detached<P> {
        self.detach()
    }
}
