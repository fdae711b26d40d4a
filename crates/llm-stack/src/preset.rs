use std::time::Duration;

use llm_breaker::BreakerLayer;
use llm_limit::Limit;
use llm_retry::{Jitter, RetryLayer};
#[cfg(feature = "validate")]
use llm_validate::ValidateLayer;

/// A starting point for a stack's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "toml",
    derive(serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[cfg_attr(
    all(feature = "toml", feature = "schemars"),
    derive(schemars::JsonSchema)
)]
#[non_exhaustive]
pub enum Preset {
    /// The defaults: as patient as an official SDK, and no more.
    #[default]
    Standard,
    /// For work that nobody waits on: 5 retries from 1 s to 60 s, and an adaptive cap on calls in flight.
    Batch,
    /// For a short deadline: leaves a failing route at once, spends all the time left on the last one, and holds
    /// back a stream under a contract until it has passed.
    Persistent,
}

impl Preset {
    pub(crate) fn retry(self) -> RetryLayer {
        match self {
            Self::Standard => RetryLayer::new(),
            Self::Batch => RetryLayer::batch(),
            Self::Persistent => RetryLayer::new()
                .max_retries(0)
                .last_route_retries(20)
                .base(Duration::from_millis(25))
                .jitter(Jitter::Full),
        }
    }

    pub(crate) fn breaker(self) -> BreakerLayer {
        match self {
            Self::Standard | Self::Batch => BreakerLayer::new(),
            Self::Persistent => BreakerLayer::new()
                .last_route_cooldown(Duration::from_millis(100))
                .wait_for_recovery(true),
        }
    }

    #[cfg(feature = "validate")]
    pub(crate) fn validate(self) -> ValidateLayer {
        ValidateLayer::new().buffer(self == Self::Persistent)
    }

    pub(crate) fn limit(self) -> Limit {
        Limit::new().adaptive(self == Self::Batch)
    }
}
