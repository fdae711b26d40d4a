//! How layers that know more than the edge correct an attempt's bill.

use super::Context;
use crate::{Attempt, Billing, Usage, Verdict, outcome::Author};

impl Context {
    /// Waits for something that a call needs before it can leave. A call that is dropped meanwhile is free.
    #[doc(hidden)]
    pub async fn before_sending<T>(&self, needed: impl Future<Output = T>) -> T {
        self.record(|record| record.unsent.push(self.leg()));
        let output = needed.await;
        self.take_unsent();
        output
    }

    /// Whether this context's call was still waiting in [`before_sending`](Self::before_sending).
    pub(crate) fn take_unsent(&self) -> bool {
        let was_unsent = self.record(|record| {
            let position = record.unsent.iter().position(|leg| *leg == self.leg());
            position.map(|position| record.unsent.swap_remove(position))
        });
        was_unsent.flatten().is_some()
    }

    /// The attempts under this context that called a backend, in the order in which they were recorded.
    #[doc(hidden)]
    pub fn calls(&self) -> Vec<Attempt> {
        let is_call = |attempt: &&Attempt| attempt.called && attempt.leg.is_within(self.leg());
        let calls = self.record(|record| record.attempts.iter().filter(is_call).cloned().collect());
        calls.unwrap_or_default()
    }

    /// Gives `usage` to the call that wrote the response at hand, unless the edge has read its usage already.
    #[doc(hidden)]
    pub fn record_usage(&self, usage: Usage) {
        self.record(|record| {
            if matches!(record.author, Author::Stored { .. }) {
                return;
            }
            let calls = record.attempts.iter_mut();
            let calls = calls.filter(|it| it.called && it.leg.is_within(self.leg()));
            // The losers of a race are recorded after its winner, and `max_by_key` takes the last of equals.
            let author = calls.max_by_key(|call| !matches!(call.verdict, Verdict::Failed(_)));
            if let Some(author) = author.filter(|author| author.usage.is_none()) {
                author.usage = Some(usage);
                author.billing = Billing::Reported;
            }
        });
    }
}
