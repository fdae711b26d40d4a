//! The assembled stack, and what every layer promises alone.

mod affinity;
mod config;
mod contract;
mod namespaces;
mod order;
mod prices;
mod providers;
mod semantic;

use std::time::Duration;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
