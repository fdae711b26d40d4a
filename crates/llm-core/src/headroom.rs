use std::time::Duration;

/// What a response says is left of the provider's rate limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headroom {
    /// The limit on requests. Its period is not stated, and may be as long as a day.
    pub requests: Option<Remaining>,
    /// The limit on tokens with the least left, leaving out one that counts output alone.
    pub tokens: Option<Remaining>,
}

/// What is left of one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remaining {
    /// How many are left.
    pub remaining: u64,
    /// How long until the limit is full again.
    pub reset: Option<Duration>,
    /// How many there are when it is full.
    pub limit: Option<u64>,
}
