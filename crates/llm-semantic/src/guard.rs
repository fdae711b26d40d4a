//! Keeps a slow or broken model from holding up requests.

use std::time::Duration;

use llm_core::saturating_add;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::ModelError;

const FAILURES_TO_PAUSE: u32 = 3;
const PAUSE: Duration = Duration::from_secs(5);

/// The time that one lookup has.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    until: Instant,
    /// Whether one caller's deadline cut it short, so that missing it says nothing about a model.
    shortened: bool,
}

impl Budget {
    /// `timeout`, but at most a quarter of the request's `remaining` time: the provider needs the rest.
    pub(crate) fn new(timeout: Duration, remaining: Duration) -> Self {
        Self {
            until: saturating_add(Instant::now(), timeout.min(remaining / 4)),
            shortened: remaining / 4 < timeout,
        }
    }
}

/// A model gave no result in time.
pub(crate) struct Unavailable;

/// One model's recent record. After a few failures in a row it gets one call a pause, until one succeeds.
pub(crate) struct Guard {
    model: &'static str,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    failures: u32,
    paused_until: Option<Instant>,
}

impl Guard {
    pub(crate) fn new(model: &'static str) -> Self {
        Self {
            model,
            record: Mutex::default(),
        }
    }

    pub(crate) async fn run<T>(
        &self,
        budget: Budget,
        work: impl Future<Output = Result<T, ModelError>>,
    ) -> Result<T, Unavailable> {
        self.admit()?;
        match timeout_at(budget.until, work).await {
            Ok(Ok(output)) => {
                *self.record.lock() = Record::default();
                Ok(output)
            }
            Ok(Err(error)) => Err(self.fail(&error)),
            Err(_) if budget.shortened => Err(Unavailable),
            Err(elapsed) => Err(self.fail(&elapsed.into())),
        }
    }

    fn admit(&self) -> Result<(), Unavailable> {
        if let Some(until) = &mut self.record.lock().paused_until {
            if Instant::now() < *until {
                return Err(Unavailable);
            }
            *until = Instant::now() + PAUSE;
        }
        Ok(())
    }

    fn fail(&self, error: &ModelError) -> Unavailable {
        let mut record = self.record.lock();
        record.failures = record.failures.saturating_add(1);
        if record.failures == FAILURES_TO_PAUSE {
            record.paused_until = Some(Instant::now() + PAUSE);
            tracing::warn!(model = self.model, %error, "the semantic cache is paused until its model works");
        }
        Unavailable
    }
}
