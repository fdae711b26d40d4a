//! Fallback, hedging and degraded answers, on tokio's paused clock.

mod chain;
mod degrade;
mod lateness;
mod ordering;
mod overlap;

use std::time::Duration;

use llm_fallback::{FallbackLayer, Link};
use llm_mock::{Mock, Reply};

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A chain `a/m`, `b/m`, ... in which each route has a provider of its own that repeats one reply.
fn chain<const N: usize>(replies: [Reply; N]) -> (FallbackLayer, [Mock; N]) {
    let providers = replies.map(|reply| Mock::new([reply]));
    let links = providers
        .iter()
        .zip(["a/m", "b/m", "c/m"])
        .map(|(mock, name)| Link::with_service(name, mock.clone()));
    (FallbackLayer::new(links).unwrap(), providers)
}

fn unused() -> Mock {
    Mock::from_fn(|_| panic!("every route has its own service"))
}
