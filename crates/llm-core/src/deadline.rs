use std::time::Duration;

use tokio::time::Instant;

/// `start + delay`, without the panic that a huge delay from a setting or a provider would cause.
pub fn saturating_add(start: Instant, delay: Duration) -> Instant {
    const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    start + delay.min(FOREVER)
}

/// When the answer, or a stream's first content, is due. Insert one as a request extension to shorten
/// the deadline of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    at: Instant,
    callers_own: bool,
}

impl Deadline {
    /// A caller's deadline, `limit` from now.
    pub fn after(limit: Duration) -> Self {
        Self::at(saturating_add(Instant::now(), limit))
    }

    /// A caller's deadline.
    pub fn at(at: Instant) -> Self {
        Self {
            at,
            callers_own: true,
        }
    }

    pub(crate) fn of_policy(at: Instant) -> Self {
        Self {
            at,
            callers_own: false,
        }
    }

    /// The moment it passes.
    pub fn instant(self) -> Instant {
        self.at
    }

    /// The time left; zero once it has passed.
    pub fn remaining(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Whether one caller chose it, so that missing it says nothing about a route.
    #[doc(hidden)]
    pub fn is_callers_own(self) -> bool {
        self.callers_own
    }

    pub(crate) fn or_sooner(self, other: Option<Self>) -> Self {
        other.filter(|other| other.at < self.at).unwrap_or(self)
    }
}
