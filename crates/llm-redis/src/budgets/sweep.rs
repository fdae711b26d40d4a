//! Deletes the budgets of past periods.
//!
//! A budget's keys have no expiry, since a full server under `volatile-lru` evicts any key that has one.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use redis::RedisResult;
use tokio::time::{sleep, timeout};

use crate::{link::Link, server::Connection};

const INTERVAL: Duration = Duration::from_secs(60 * 60);
const RETRY_DELAY: Duration = Duration::from_secs(60);
const MAX_DURATION: Duration = Duration::from_secs(10 * 60);
/// How long a period is kept after its end, for instances whose clocks are behind.
const GRACE_SECONDS: u64 = 60 * 60;

pub(crate) async fn keep_sweeping(link: Arc<Link>) {
    loop {
        link.until_up().await;
        let mut delay = RETRY_DELAY;
        if let Ok(connection) = link.connection()
            && let Ok(Ok(())) = timeout(MAX_DURATION, sweep(&link, connection)).await
        {
            delay = INTERVAL;
        }
        sleep(delay).await;
    }
}

async fn sweep(link: &Link, mut connection: Connection) -> RedisResult<()> {
    let prefix = link.key("budget", "");
    // An escaped character matches only itself, so the user's prefix cannot act as a pattern.
    let escaped: String = prefix.chars().flat_map(|it| ['\\', it]).collect();
    for counts in connection.scan(&format!("{escaped}*")).await? {
        let end = counts.rsplit_once(':').map(|(_, end)| end.parse::<u64>());
        let Some(Ok(end)) = end else { continue };
        // The first release gave these keys an expiry, which `PERSIST` removes.
        let is_over = end.saturating_add(GRACE_SECONDS) < now();
        let command = if is_over { "DEL" } else { "PERSIST" };
        for key in [link.leases_key(&counts), counts] {
            let mut command = redis::cmd(command);
            command.arg(key).exec_async(&mut connection).await?;
        }
    }
    Ok(())
}

/// Seconds since 1970.
pub(super) fn now() -> u64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed();
    since_1970.unwrap_or_default().as_secs()
}
