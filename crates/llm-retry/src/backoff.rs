use std::time::Duration;

/// How the delay grows from one retry to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Growth {
    /// `base`, `2 * base`, `4 * base`, ...
    #[default]
    Exponential,
    /// `base`, `2 * base`, `3 * base`, ...
    Linear,
    /// Always `base`.
    Fixed,
}

/// How much of a delay is left to chance, so that callers who failed together do not return together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Jitter {
    /// Anywhere from nothing to the delay.
    #[default]
    Full,
    /// From half the delay.
    Equal,
    /// From three quarters of the delay, as the official SDKs do.
    Slight,
    /// Exactly the delay.
    None,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) base: Duration,
    pub(crate) max_delay: Duration,
    pub(crate) growth: Growth,
    pub(crate) jitter: Option<Jitter>,
}

impl Backoff {
    /// The delay after `retries` retries, at most `ceiling`.
    pub(crate) fn delay(&self, retries: u32, ceiling: Duration, others_remain: bool) -> Duration {
        let factor = match self.growth {
            Growth::Exponential => 2u32.saturating_pow(retries),
            Growth::Linear => retries.saturating_add(1),
            Growth::Fixed => 1,
        };
        // On the last route the retries must span as long an outage as an SDK's would.
        let usual = if others_remain {
            Jitter::Full
        } else {
            Jitter::Slight
        };
        let by_chance = match self.jitter.unwrap_or(usual) {
            Jitter::Full => 1.0,
            Jitter::Equal => 0.5,
            Jitter::Slight => 0.25,
            Jitter::None => 0.0,
        };
        let delay = self
            .base
            .saturating_mul(factor)
            .min(self.max_delay)
            .min(ceiling);
        scale(delay, 1.0 - by_chance * fastrand::f64())
    }
}

/// `duration * factor`, saturating.
pub(crate) fn scale(duration: Duration, factor: f64) -> Duration {
    Duration::try_from_secs_f64(duration.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}
