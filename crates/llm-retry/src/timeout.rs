use std::time::Duration;

use llm_core::{Call, Failure, Kind, Next, Outcome, Protocol, Step, saturating_add};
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
llm_http::layer!(TimeoutLayer => Timeout);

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

    /// Multiplies `attempt` and `first_content` by `factor` with each retry. A factor below 1 counts as 1.
    pub fn growth(self, factor: f64) -> Self {
        Self {
            growth: factor.max(1.0),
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
        let mut response = match self
            .first_content
            .filter(|_| P::streams(&call.request))
            .or(self.attempt)
        {
            None => next.run(call).await?,
            Some(first) => {
                let cx = call.cx.clone();
                let limit = || match cx.retries() {
                    0 => first,
                    retries => scale(first, self.growth.powf(retries.into())),
                };
                let outcome = timeout_at(
                    saturating_add(Instant::now(), limit()),
                    std::pin::pin!(next.run(call)),
                )
                .await
                .ok();
                outcome.ok_or_else(|| {
                    cx.amend(Kind::Timeout);
                    Failure::new(
                        Kind::Timeout,
                        format!("the attempt took longer than {:?}", limit()),
                    )
                })??
            }
        };
        P::limit_idle(&mut response, self.idle);
        Ok(response)
    }
}
