//! Keeps a slow or broken model from holding up requests.

use std::time::Duration;

use llm_core::saturating_add;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::model::ModelError;

const FAILURES_TO_PAUSE: u32 = 3;
const PAUSE: Duration = Duration::from_secs(5);

/// The time that one lookup has.
#[derive(Clone, Copy)]
pub(crate) struct TimeLimit {
    until: Instant,
    /// Whether one caller's deadline cut it short, so that missing it says nothing about a model.
    shortened: bool,
}

impl TimeLimit {
    /// `timeout`, but at most a quarter of the request's `remaining` time: the provider needs the rest.
    pub(crate) fn new(timeout: Duration, remaining: Duration) -> Self {
        Self {
            until: saturating_add(Instant::now(), timeout.min(remaining / 4)),
            shortened: remaining / 4 < timeout,
        }
    }

    /// The moment at which half of the time that is left now will have passed.
    pub(crate) fn halfway(self) -> Instant {
        let now = Instant::now();
        now + self.until.saturating_duration_since(now) / 2
    }
}

/// A model gave no result in time.
pub(crate) struct Unavailable;

/// A circuit breaker for one model. After a few failures in a row, it lets one call through in each pause until one
/// succeeds.
pub(crate) struct Guard {
    model: &'static str,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    failures: u32,
    paused_until: Option<Instant>,
}

impl Guard {
    pub(crate) fn new(model: &'static str) -> Self {
        Self {
            model,
            health: Mutex::default(),
        }
    }

    pub(crate) async fn run<T>(
        &self,
        limit: TimeLimit,
        work: impl Future<Output = Result<T, ModelError>>,
    ) -> Result<T, Unavailable> {
        self.admit()?;
        match timeout_at(limit.until, work).await {
            Ok(Ok(output)) => {
                *self.health.lock() = Health::default();
                Ok(output)
            }
            Ok(Err(error)) => Err(self.fail(&error)),
            Err(_) if limit.shortened => Err(Unavailable),
            Err(elapsed) => Err(self.fail(&elapsed.into())),
        }
    }

    fn admit(&self) -> Result<(), Unavailable> {
        if let Some(until) = &mut self.health.lock().paused_until {
            if Instant::now() < *until {
                return Err(Unavailable);
            }
            *until = Instant::now() + PAUSE;
        }
        Ok(())
    }

    fn fail(&self, error: &ModelError) -> Unavailable {
        let mut health = self.health.lock();
        health.failures = health.failures.saturating_add(1);
        if health.failures == FAILURES_TO_PAUSE {
            health.paused_until = Some(Instant::now() + PAUSE);
            tracing::warn!(model = self.model, %error, "the semantic cache is paused until its model works");
        }
        Unavailable
    }
}
