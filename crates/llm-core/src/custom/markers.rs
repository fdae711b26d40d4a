//! What the type of a [`Classified`](super::Classified) layer remembers, so that a mistake does not build.

use crate::Failure;

/// Turns what a layer refuses, such as an open circuit, into the user's error.
#[diagnostic::on_unimplemented(
    message = "a layer cannot turn its own refusals into `{Err}`",
    note = "implement `From<Failure>` for `{Err}`, or add `.refuse_with(|failure| ..)` after `.classify(..)`"
)]
pub trait Refuse<Err>: Clone + Send + Sync + 'static {
    /// The error for `failure`.
    fn refuse(&self, failure: Failure) -> Err;
}

/// Refuses through `From<Failure>`.
#[derive(Clone, Copy, Debug)]
pub struct FromFailure;

#[diagnostic::do_not_recommend]
impl<Err: From<Failure>> Refuse<Err> for FromFailure {
    fn refuse(&self, failure: Failure) -> Err {
        failure.into()
    }
}

/// Refuses through a closure.
#[derive(Clone, Debug)]
pub struct RefuseWith<F>(pub(super) F);

impl<F, Err> Refuse<Err> for RefuseWith<F>
where
    F: Fn(Failure) -> Err + Clone + Send + Sync + 'static,
{
    fn refuse(&self, failure: Failure) -> Err {
        self.0(failure)
    }
}

/// A step that hands no tenant's answers or allowances to another, even if it cannot tell them apart.
pub trait TenantBlind {}

impl<Outer: TenantBlind, Inner: TenantBlind> TenantBlind for (Outer, Inner) {}

/// The layer has been told nothing about scopes.
#[derive(Clone, Copy, Debug)]
pub struct NoScope;

/// The layer has been told each request's scope, or that there is none.
#[derive(Clone, Copy, Debug)]
pub struct Scoped;

/// Holds where the step `L`, which has been told `T`, knows all that it needs about scopes.
///
/// It is asked of the inner service, whose type is not yet known when `layer` is looked up. So a mistake gets this
/// hint, rather than a missing method.
#[diagnostic::on_unimplemented(
    message = "`{L}` keeps things by tenant, and has not been told whose request it has",
    note = "add `.scope(|request| Scope::new().tenant(..))` after `.classify(..)`",
    note = "if every caller may share with every other, add `.unscoped()` instead"
)]
pub trait ScopeFor<L, T> {}

#[diagnostic::do_not_recommend]
impl<S, L> ScopeFor<L, Scoped> for S {}

#[diagnostic::do_not_recommend]
impl<S, L: TenantBlind> ScopeFor<L, NoScope> for S {}
