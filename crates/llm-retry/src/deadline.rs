use std::{pin::pin, time::Duration};

use llm_core::{Call, Next, Outcome, Protocol, Step};
use tokio::time::timeout_at;

/// One deadline for the whole request, over every retry and route. It covers a stream up to its first content.
///
/// The clock starts when the request enters the first layer. A caller shortens it with a
/// [`Deadline`](llm_core::Deadline) extension or the header `x-llm-deadline-ms`.
#[derive(Clone, Copy, Debug)]
pub struct DeadlineLayer {
    limit: Duration,
}

llm_core::layer!(DeadlineLayer);
#[cfg(feature = "http")]
llm_http::layer!(DeadlineLayer => DeadlineService);

impl DeadlineLayer {
    /// A deadline of `limit`.
    pub fn new(limit: Duration) -> Self {
        Self { limit }
    }

    /// The time that a request is given.
    #[doc(hidden)]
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
        if deadline.remaining().is_zero() {
            return Err(cx.deadline_passed().into());
        }
        // The call is dropped only after it has been told why.
        let mut outcome = pin!(next.run(call));
        let timed = timeout_at(deadline.instant(), outcome.as_mut()).await;
        timed.unwrap_or_else(|_| Err(cx.deadline_passed().into()))
    }
}
