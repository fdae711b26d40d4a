use std::time::Duration;

use llm_core::{Call, ConfigError, Failure, Kind, Next, Outcome, Protocol, Step, saturating_add};
use tokio::time::{Instant, timeout_at};

use crate::backoff::scale;

/// Time limits for one attempt. Put it inside [`RetryLayer`](crate::RetryLayer), so that a timeout is retried.
///
/// By default only the idle limit is set, at 5 minutes.
#[derive(Clone, Copy, Debug)]
pub struct TimeoutLayer {
    attempt: Option<Duration>,
    first_content: Option<Duration>,
    idle: Duration,
    growth: f64,
}

llm_core::layer!(TimeoutLayer);
#[cfg(feature = "http")]
llm_http::layer!(TimeoutLayer => TimeoutService);

impl TimeoutLayer {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            attempt: None,
            first_content: None,
            idle: Duration::from_secs(300),
            growth: 1.0,
        }
    }

    /// The time to a whole answer, or to a stream's first content.
    pub fn attempt(self, limit: Duration) -> Self {
        Self {
            attempt: Some(limit),
            ..self
        }
    }

    /// The time to a stream's first content, in place of `attempt`. Pings and role chunks are not content.
    pub fn first_content(self, limit: Duration) -> Self {
        Self {
            first_content: Some(limit),
            ..self
        }
    }

    /// How long a stream that has begun may go without more content.
    pub fn idle(self, limit: Duration) -> Self {
        Self {
            idle: limit,
            ..self
        }
    }

    /// Multiplies `attempt` and `first_content` by `factor` with each retry. It must be at least 1.
    pub fn growth(self, factor: f64) -> Self {
        Self {
            growth: factor,
            ..self
        }
    }
}

impl Default for TimeoutLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Protocol> Step<P> for TimeoutLayer {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let first_content = self.first_content.filter(|_| P::streams(&call.request));
        let mut response = match first_content.or(self.attempt) {
            None => next.run(call).await?,
            Some(first_limit) => {
                let cx = call.cx.clone();
                let limit = scale(first_limit, self.growth.powf(cx.retries().into()));
                let due = saturating_add(Instant::now(), limit);
                let Ok(outcome) = timeout_at(due, next.run(call)).await else {
                    // The dropped call is on the trail as cancelled.
                    cx.amend(Kind::Timeout);
                    let cause = format!("the attempt took longer than {limit:?}");
                    return Err(Failure::new(Kind::Timeout, cause).into());
                };
                outcome?
            }
        };
        P::limit_idle(&mut response, self.idle);
        Ok(response)
    }

    fn check(&self) -> Result<(), ConfigError> {
        if !(1.0..f64::INFINITY).contains(&self.growth) {
            return Err(ConfigError::new("growth", "must be finite and at least 1"));
        }
        Ok(())
    }
}
