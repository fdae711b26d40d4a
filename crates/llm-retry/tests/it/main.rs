//! Retry, deadline, timeout and shrink, on tokio's paused clock.

mod own_types;
mod retry;
mod shrink;
mod time;

use std::time::Duration;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn gaps(provider: &llm_mock::Mock) -> Vec<Duration> {
    provider
        .arrivals()
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .collect()
}
