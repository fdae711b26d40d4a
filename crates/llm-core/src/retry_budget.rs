use std::{
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use crate::lock;

const ONE_CALL: u64 = 1000;
const FLOOR_INTERVAL: Duration = Duration::from_secs(1);

/// Extra calls (retries, hedges) as a share of traffic, with a floor of one a second for quiet services.
#[derive(Debug)]
pub struct RetryBudget {
    earned_per_request: u64,
    most: u64,
    balance: AtomicU64,
    next_free: Mutex<Option<Instant>>,
}

impl RetryBudget {
    /// Allows `share` extra calls a request and saves up at most `burst`, which it starts with.
    pub fn new(share: f64, burst: u32) -> Self {
        let most = u64::from(burst) * ONE_CALL;
        Self {
            earned_per_request: ((share * ONE_CALL as f64) as u64).min(most),
            most,
            balance: AtomicU64::new(most),
            next_free: Mutex::default(),
        }
    }

    /// Counts a request. A full allowance is only read, so healthy traffic does not contend for it.
    pub fn earn(&self) {
        let _ = self.balance.fetch_update(Relaxed, Relaxed, |balance| {
            (balance < self.most).then(|| (balance + self.earned_per_request).min(self.most))
        });
    }

    /// Takes one extra call, if there is one to take.
    pub fn spend(&self) -> bool {
        if self
            .balance
            .fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(ONE_CALL))
            .is_ok()
        {
            return true;
        }
        let (now, mut next_free) = (Instant::now(), lock(&self.next_free));
        let free = next_free.is_none_or(|at| at <= now);
        if free {
            *next_free = Some(now + FLOOR_INTERVAL);
        }
        free
    }
}
