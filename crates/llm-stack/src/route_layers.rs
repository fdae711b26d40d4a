use std::fmt;

use llm_breaker::BreakerLayer;
use llm_core::Protocol;
use llm_http::Http;
use llm_limit::LimitLayer;
use llm_retry::{RetryLayer, TimeoutLayer};

/// Layers for one route, in place of the stack's. See [`StackBuilder::for_route`](crate::StackBuilder::for_route).
pub struct RouteLayers<P: Protocol = Http> {
    pub(crate) retry: Option<RetryLayer>,
    pub(crate) breaker: Option<BreakerLayer>,
    pub(crate) limit: Option<LimitLayer<P>>,
    pub(crate) timeout: Option<TimeoutLayer>,
}

impl<P: Protocol> RouteLayers<P> {
    /// No layer of its own yet.
    pub fn new() -> Self {
        Self {
            retry: None,
            breaker: None,
            limit: None,
            timeout: None,
        }
    }

    /// The route's retries.
    pub fn retry(self, retry: RetryLayer) -> Self {
        Self {
            retry: Some(retry),
            ..self
        }
    }

    /// The route's breaker.
    pub fn breaker(self, breaker: BreakerLayer) -> Self {
        Self {
            breaker: Some(breaker),
            ..self
        }
    }

    /// The route's limits.
    pub fn limit(self, limit: LimitLayer<P>) -> Self {
        Self {
            limit: Some(limit),
            ..self
        }
    }

    /// The route's attempt timeouts.
    pub fn timeout(self, timeout: TimeoutLayer) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    pub(crate) fn or(self, usual: &Self) -> Self {
        let usual = usual.clone();
        Self {
            retry: self.retry.or(usual.retry),
            breaker: self.breaker.or(usual.breaker),
            limit: self.limit.or(usual.limit),
            timeout: self.timeout.or(usual.timeout),
        }
    }
}

impl<P: Protocol> Default for RouteLayers<P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Protocol> Clone for RouteLayers<P> {
    fn clone(&self) -> Self {
        Self {
            retry: self.retry.clone(),
            breaker: self.breaker.clone(),
            limit: self.limit.clone(),
            ..*self
        }
    }
}

impl<P: Protocol> fmt::Debug for RouteLayers<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RouteLayers").finish_non_exhaustive()
    }
}
