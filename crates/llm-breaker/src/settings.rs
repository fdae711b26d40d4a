use std::time::Duration;

use llm_core::Position;

const COOLDOWN: Duration = Duration::from_secs(60);
const LAST_ROUTE_COOLDOWN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) failures: u32,
    pub(crate) failure_rate: f64,
    pub(crate) window: u32,
    pub(crate) cooldown: Option<Duration>,
    pub(crate) last_route_cooldown: Option<Duration>,
    pub(crate) waits_for_recovery: bool,
    pub(crate) probes: u32,
    pub(crate) successes: u32,
    pub(crate) pause: Duration,
    pub(crate) max_pause: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            failures: 5,
            failure_rate: 0.9,
            window: 40,
            cooldown: None,
            last_route_cooldown: None,
            waits_for_recovery: false,
            probes: 1,
            successes: 2,
            pause: Duration::from_millis(500),
            max_pause: Duration::from_secs(60),
        }
    }
}

impl Settings {
    /// How many failed requests must speak against a call for an open circuit to refuse it. It is fewer than
    /// `failures` if fewer can open the circuit by their rate.
    pub(crate) fn failures_to_refuse(&self) -> u32 {
        let by_rate = (f64::from(self.window) * self.failure_rate).ceil() as u32;
        self.failures.min(by_rate)
    }

    /// How long an open circuit rests before a request at `position` may probe it.
    pub(crate) fn cooldown(&self, position: Position) -> Duration {
        let usual = self.cooldown.unwrap_or(COOLDOWN);
        let short = match position {
            Position::Ahead => return usual,
            Position::Last => self.last_route_cooldown,
            // With only one route, a cooldown that was set could mean nothing else.
            Position::Only => self.last_route_cooldown.or(self.cooldown),
        };
        short.unwrap_or(usual.min(LAST_ROUTE_COOLDOWN))
    }
}
