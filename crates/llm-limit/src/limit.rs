use std::time::Duration;

use llm_core::{ConfigError, Context};
use serde::Deserialize;

use crate::{store::Rate, window::InitialBurst};

const MINUTE: Duration = Duration::from_secs(60);
/// The longest wait while another route remains.
const MAX_WAIT_BEFORE_FALLBACK: Duration = Duration::from_secs(2);
/// The calls that a route may make at once until its provider objects.
const INITIAL_BURST_CALLS: f64 = 20.0;

/// How much a route or a tenant may do. The default is no limit at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    rpm: Option<u64>,
    pub(crate) tpm: Option<u64>,
    pub(crate) max_in_flight: Option<u32>,
    pub(crate) adaptive: bool,
    #[serde(with = "humantime_serde")]
    burst: Option<Duration>,
    #[serde(with = "humantime_serde")]
    max_wait: Option<Duration>,
    max_queue: Option<u32>,
}

/// Whose limit it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Route,
    Tenant,
}

impl Subject {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Route => "route",
            Self::Tenant => "tenant",
        }
    }

    fn rate(self, per_minute: u64, burst: Duration) -> Rate {
        // A route's provider enforces the limit too, on a clock of its own, so the route stays a little under it.
        let margin = if self == Self::Route { 0.98 } else { 1.0 };
        let per_minute = per_minute as f64;
        Rate {
            per_second: per_minute * margin / 60.0,
            burst: (per_minute * burst.div_duration_f64(MINUTE)).max(1.0),
        }
    }
}

impl Limit {
    /// No limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requests a minute.
    pub fn rpm(self, requests: impl Into<Option<u64>>) -> Self {
        Self {
            rpm: requests.into(),
            ..self
        }
    }

    /// Tokens a minute, input and output together. A prompt that is longer than that is refused at once.
    pub fn tpm(self, tokens: impl Into<Option<u64>>) -> Self {
        Self {
            tpm: tokens.into(),
            ..self
        }
    }

    /// Calls at once. A stream counts until it ends or is dropped.
    pub fn max_in_flight(self, calls: impl Into<Option<u32>>) -> Self {
        Self {
            max_in_flight: calls.into(),
            ..self
        }
    }

    /// Finds a cap on calls in flight from the provider's refusals, for batch jobs whose limit is unknown.
    pub fn adaptive(self, adaptive: bool) -> Self {
        Self { adaptive, ..self }
    }

    /// How much of `rpm` may go at once, up to a minute's worth. By default a minute's for a tenant, and half a
    /// second's for a route, since some providers check second by second. One request always may.
    ///
    /// Without this setting a route may also make 20 calls at once, within `rpm` in any minute, until its provider
    /// first answers with a rate limit.
    pub fn burst(self, worth: impl Into<Option<Duration>>) -> Self {
        Self {
            burst: worth.into(),
            ..self
        }
    }

    /// The longest wait for room, if that is sooner than the deadline. Zero refuses instead of queueing.
    pub fn max_wait(self, wait: impl Into<Option<Duration>>) -> Self {
        Self {
            max_wait: wait.into(),
            ..self
        }
    }

    /// How many requests may wait; 10,000 by default.
    pub fn max_queue(self, requests: impl Into<Option<u32>>) -> Self {
        Self {
            max_queue: requests.into(),
            ..self
        }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let counts = [
            ("rpm", self.rpm),
            ("tpm", self.tpm),
            ("max_in_flight", self.max_in_flight.map(u64::from)),
        ];
        if let Some((key, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            return Err(ConfigError::new(
                key,
                "must be at least 1; leave it out for no limit",
            ));
        }
        if self.burst > Some(MINUTE) {
            return Err(ConfigError::new("burst", "must be at most a minute"));
        }
        Ok(())
    }

    pub(crate) fn has_numbers(&self) -> bool {
        self.rpm.is_some() || self.tpm.is_some() || self.max_in_flight.is_some()
    }

    pub(crate) fn is_set(&self) -> bool {
        self.has_numbers() || self.adaptive
    }

    pub(crate) fn requests(&self, subject: Subject) -> Option<Rate> {
        let usual = if subject == Subject::Route {
            Duration::from_millis(500)
        } else {
            MINUTE
        };
        Some(subject.rate(self.rpm?, self.burst.unwrap_or(usual)))
    }

    /// The burst that a route may make until its provider objects, where that allows more at once than [`requests`](Self::requests).
    pub(crate) fn initial_burst(&self, subject: Subject) -> Option<InitialBurst> {
        let rpm = self
            .rpm
            .filter(|_| subject == Subject::Route && self.burst.is_none())?;
        let strict = self.requests(subject)?;
        let burst = INITIAL_BURST_CALLS.min(rpm as f64);
        (burst > strict.burst).then(|| InitialBurst {
            rate: Rate { burst, ..strict },
            calls: rpm as usize,
            span: Duration::from_secs_f64(rpm as f64 / strict.per_second),
        })
    }

    /// Whether a request that found no room while other routes remained would wait for it on the last one.
    pub(crate) fn would_wait_on_last_route(&self, wait: Option<Duration>) -> bool {
        self.max_wait
            .is_none_or(|longest| longest > wait.unwrap_or_default().max(MAX_WAIT_BEFORE_FALLBACK))
    }

    pub(crate) fn tokens(&self, subject: Subject) -> Option<Rate> {
        Some(subject.rate(self.tpm?, MINUTE))
    }

    pub(crate) fn queue(&self) -> u32 {
        self.max_queue.unwrap_or(10_000)
    }

    /// How long a request may wait in all, where a call takes about `latency`.
    pub(crate) fn patience(&self, cx: &Context, latency: Duration) -> Duration {
        let remaining = cx.remaining();
        let patience = if cx.others_remain() {
            (remaining / 10).min(MAX_WAIT_BEFORE_FALLBACK)
        } else {
            // A call that starts as the deadline passes would be paid for, lost, and blamed on the route.
            let time_to_answer = latency.saturating_mul(2);
            remaining - time_to_answer.clamp(remaining / 50, remaining / 2)
        };
        patience.min(self.max_wait.unwrap_or(Duration::MAX))
    }
}
