//! Goes through the budgets in Redis: reads those of current periods, and deletes those of past ones.
//!
//! Reading lets this instance restore spend that it had no part in, after the instances that did have exited.
//! Deleting is needed because a budget's keys have no expiry: a full server under `volatile-lru` evicts any key that has one.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use llm_limit::store::{Key, Period};
use redis::RedisResult;
use tokio::time::{Instant, sleep, timeout};

use super::Accounts;
use crate::server::Connection;

/// The pause after a sweep is this many times as long as the sweep, so that a large server is swept less often.
const PAUSE_FACTOR: u32 = 100;
const MIN_PAUSE: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_secs(60 * 60);
const MAX_DURATION: Duration = Duration::from_secs(10 * 60);
/// How long a period is kept after its end, for instances whose clocks are behind.
const GRACE_SECONDS: u64 = 60 * 60;

pub(crate) async fn keep_sweeping(accounts: Arc<Accounts>) {
    loop {
        accounts.link.until_up().await;
        let started = Instant::now();
        let mut pause = MIN_PAUSE;
        if let Ok(connection) = accounts.link.connection()
            && let Ok(Ok(())) = timeout(MAX_DURATION, sweep(&accounts, connection)).await
        {
            pause = (started.elapsed() * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        }
        sleep(pause).await;
    }
}

async fn sweep(accounts: &Accounts, mut connection: Connection) -> RedisResult<()> {
    let link = &accounts.link;
    let prefix = link.key("budget", "");
    // An escaped character matches only itself, so the user's prefix cannot act as a pattern.
    let escaped: String = prefix.chars().flat_map(|it| ['\\', it]).collect();
    let mut current = Vec::new();
    for counts in connection.scan(&format!("{escaped}*")).await? {
        let Some(period) = counts.strip_prefix(&prefix).and_then(period_named) else {
            continue;
        };
        if period.ends.saturating_add(GRACE_SECONDS) >= now() {
            current.push(period);
            continue;
        }
        for key in [link.leases_key(&counts), counts] {
            redis::cmd("DEL")
                .arg(key)
                .exec_async(&mut connection)
                .await?;
        }
    }
    // The script that reads a budget also removes the expiry that the first release gave its keys.
    accounts.read(current).await;
    Ok(())
}

fn period_named(name: &str) -> Option<Period> {
    let (key, ends) = name.split_once(':')?;
    Some(Period {
        key: Key::from_hex(key)?,
        ends: ends.parse().ok()?,
    })
}

/// Seconds since 1970.
pub(super) fn now() -> u64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed();
    since_1970.unwrap_or_default().as_secs()
}
