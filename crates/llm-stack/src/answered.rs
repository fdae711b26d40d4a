use std::ops::Deref;

use llm_core::{Report, Served};
use llm_http::Answer;

/// What a [`Client`](crate::Client) was answered, whose methods it has, and how that came about.
#[derive(Clone, Debug)]
pub struct Answered<T = Answer> {
    pub(crate) value: T,
    pub(crate) report: Report,
}

impl<T> Answered<T> {
    /// Whether the first route wrote it, or a fallback, the cache or the degrade layer.
    pub fn served(&self) -> Served {
        self.report.served().unwrap_or(Served::Primary)
    }

    /// Every attempt, with usage and cost.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The answer alone.
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T> Deref for Answered<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
