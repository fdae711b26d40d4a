use std::time::Duration;

use llm_core::{Call, Failure, Kind, Next, Outcome, Protocol, Step};

/// One deadline for the whole request, over every retry and route. It covers a stream up to its first content.
///
/// The clock starts when the request enters the first layer. A caller shortens it with a
/// [`Deadline`](llm_core::Deadline) extension or the header `x-llm-deadline-ms`.
#[derive(Clone, Copy, Debug)]
pub struct DeadlineLayer {
    limit: Duration,
}

llm_core::layer!(DeadlineLayer);
llm_http::layer!(DeadlineLayer => WithDeadline);

impl DeadlineLayer {
    /// A deadline of `limit`.
    pub fn new(limit: Duration) -> Self {
        Self { limit }
    }

    /// The time that a request is given.
    pub fn limit(&self) -> Duration {
        self.limit
    }
}

/// 10 minutes, as in the official SDKs.
impl Default for DeadlineLayer {
    fn default() -> Self {
        Self::new(Duration::from_secs(600))
    }
}

impl<P: Protocol> Step<P> for DeadlineLayer {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let deadline = call.cx.limit_to(self.limit);
        let cx = call.cx.clone();
        // The deadline may be over on arrival, and then no provider should be paid.
        if !deadline.remaining().is_zero() {
            let answer = std::pin::pin!(next.run(call));
            if let Some(outcome) = tokio::time::timeout_at(deadline.instant(), answer)
                .await
                .ok()
            {
                return outcome;
            }
            if !deadline.is_callers_own() {
                cx.mark_too_slow();
            }
        }
        cx.give_up();
        Err(Failure::new(Kind::Timeout, "the deadline passed").into())
    }
}
