use futures_core::future::BoxFuture;

use crate::{Failure, Protocol};

/// Judges an answer that no route has just written: a cached, stale or degraded one.
///
/// `llm-validate` implements it, so that the layers which are handed one need no schema validator.
pub trait Contract<P: Protocol>: Send + Sync + 'static {
    /// Whether `response`, which is whole, is an acceptable answer to `request`.
    fn check(
        &self,
        request: &P::Request,
        response: &P::Response,
    ) -> BoxFuture<'static, Result<(), Failure>>;

    /// A number that is the same only for contracts that always judge alike, so that a stored answer which has
    /// passed is not checked again. With `None`, it is checked each time that it is served.
    #[doc(hidden)]
    fn fingerprint(&self) -> Option<u64> {
        None
    }
}
