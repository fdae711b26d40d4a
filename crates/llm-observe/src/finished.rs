use std::time::Duration;

use llm_core::{Report, Served, Verdict};

/// A request that has ended. See [`ObserveLayer::on_finish`](crate::ObserveLayer::on_finish).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Finished<'a> {
    /// The name that the layer was given.
    pub policy: &'a str,
    /// The scope's tenant.
    pub tenant: Option<&'a str>,
    /// How the answer was produced; `None` if the caller got no content.
    pub served: Option<Served>,
    /// How it ended. A caller who left is `cancelled`.
    pub outcome: Verdict,
    /// From its entry to its end, a stream's included.
    pub duration: Duration,
    /// Its attempts, usage and cost.
    pub report: &'a Report,
}

impl Finished<'_> {
    /// Whether the caller got a model's whole answer, fresh or stored.
    pub fn succeeded(&self) -> bool {
        !matches!(self.outcome, Verdict::Failed(_)) && self.served != Some(Served::Degraded)
    }

    /// The calls that repeated an earlier one on the same route.
    pub fn retries(&self) -> usize {
        self.report.with_attempts(|all| {
            (0..all.len())
                .filter(|&at| all[at].is_retry_after(&all[..at]))
                .count()
        })
    }
}
