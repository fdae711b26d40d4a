use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) failures: u32,
    pub(crate) failure_rate: f64,
    pub(crate) window: u32,
    pub(crate) cooldown: Duration,
    pub(crate) last_route_cooldown: Duration,
    pub(crate) waits_for_recovery: bool,
    pub(crate) probes: u32,
    pub(crate) successes: u32,
    pub(crate) pause: Duration,
    pub(crate) max_pause: Duration,
}

impl Settings {
    pub(crate) const DEFAULT: Self = Self {
        failures: 5,
        failure_rate: 0.9,
        window: 40,
        cooldown: Duration::from_secs(60),
        last_route_cooldown: Duration::from_secs(1),
        waits_for_recovery: false,
        probes: 1,
        successes: 2,
        pause: Duration::from_millis(500),
        max_pause: Duration::from_secs(60),
    };

    /// How long an open circuit rests before a probe.
    pub(crate) fn rest(&self, others_remain: bool) -> Duration {
        if others_remain {
            self.cooldown
        } else {
            self.cooldown.min(self.last_route_cooldown)
        }
    }
}
