use futures_util::future::BoxFuture;

use crate::{Failure, Protocol};

/// Judges an answer that no route has just written: a cached, stale or degraded one.
///
/// `llm-validate` implements it, so that the layers which are handed one need no schema validator.
pub trait Contract<P: Protocol>: Send + Sync + 'static {
    /// Whether `response`, which is whole, is an acceptable answer to `request`.
    fn check(&self, request: &P::Request, response: &P::Response) -> BoxFuture<'static, Result<(), Failure>>;
}
