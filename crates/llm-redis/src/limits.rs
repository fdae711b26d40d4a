//! Rates and calls in flight. Each decision is one run of `limit.lua`, so it is atomic and on the server's clock.
//!
//! A call holds its place on a lease, which is renewed while it runs and settled when it ends, both in the
//! background. The leases of an instance that died run out.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use llm_limit::store::{Admission, Demand, Key, Lease, Rate, Unavailable};
use parking_lot::Mutex;
use redis::{Script, ScriptInvocation};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::link::{Link, millis, unique};

/// Past this many settlements that wait for Redis, a lease is left to run out.
const MAX_UNSETTLED: usize = 100_000;
const BATCH: usize = 128;
const RETRY_DELAY: Duration = Duration::from_millis(100);

static LIMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/limit.lua")));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct LeaseId {
    limit: Key,
    number: u64,
}

/// What this instance's calls hold in Redis.
pub(crate) struct Leases {
    link: Arc<Link>,
    instance: u64,
    next_number: AtomicU64,
    /// The open leases, with when each began.
    open: Mutex<HashMap<LeaseId, Instant>>,
    /// The leases that have ended, with the tokens that each used.
    unsettled: Mutex<VecDeque<(LeaseId, u64)>>,
    has_unsettled: Notify,
    settling: tokio::sync::Mutex<()>,
}

/// A lease that Redis may have granted. Dropping it gives it back unused, which also covers a lost reply.
struct OpenLease {
    leases: Arc<Leases>,
    id: LeaseId,
    used: u64,
    is_in_redis: bool,
}

impl Leases {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            instance: unique(),
            next_number: AtomicU64::new(0),
            open: Mutex::default(),
            unsettled: Mutex::default(),
            has_unsettled: Notify::new(),
            settling: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) async fn try_acquire(
        self: &Arc<Self>,
        demand: Demand,
    ) -> Result<Admission, Unavailable> {
        self.link.connection()?;
        let id = LeaseId {
            limit: demand.key,
            number: self.next_number.fetch_add(1, Relaxed),
        };
        // A rate of requests alone has nothing to give back, so it needs no lease in Redis.
        let is_in_redis = demand.tokens.is_some() || demand.max_in_flight.is_some();
        if is_in_redis {
            self.open.lock().insert(id, Instant::now());
        }
        let mut lease = OpenLease {
            leases: self.clone(),
            id,
            used: 0,
            is_in_redis,
        };
        let mut script = self.script("acquire", id);
        script
            .arg(per_millisecond(demand.requests))
            .arg(per_millisecond(demand.tokens))
            .arg(demand.reserve)
            .arg(demand.max_in_flight.unwrap_or(0));
        let Ok(wait) = u64::try_from(self.link.run::<i64>(&script).await?) else {
            return Ok(Admission::Granted(Box::new(lease)));
        };
        lease.is_in_redis = false;
        Ok(Admission::Wait(Duration::from_millis(wait)))
    }

    /// A call of `action` in the script, to which its own numbers are to be added.
    fn script(&self, action: &str, id: LeaseId) -> ScriptInvocation<'static> {
        let counts = self.link.key("limit", id.limit);
        let mut script = LIMIT.key(&counts);
        script
            .key(self.link.leases_key(&counts))
            .arg(action)
            .arg(format!("{:x}-{:x}", self.instance, id.number))
            .arg(millis(self.link.options.lease));
        script
    }

    pub(crate) async fn keep_settling(self: Arc<Self>) {
        loop {
            self.has_unsettled.notified().await;
            while !self.settle().await {
                sleep(RETRY_DELAY).await;
                self.link.until_up().await;
            }
        }
    }

    /// Sends the settlements that wait, and returns whether all went through. One that is sent twice counts once.
    pub(crate) async fn settle(&self) -> bool {
        let _alone = self.settling.lock().await;
        loop {
            let batch: Vec<_> = self.unsettled.lock().iter().take(BATCH).copied().collect();
            if batch.is_empty() {
                return true;
            }
            let send = async |&(id, used): &(LeaseId, u64)| {
                let mut script = self.script("settle", id);
                self.link.run::<u64>(script.arg(used)).await
            };
            let results = join_all(batch.iter().map(send)).await;
            // A settlement that a working Redis turns down is dropped, so that it does not hold up the rest.
            if results.iter().any(Result::is_err) && !self.link.is_up() {
                return false;
            }
            self.unsettled.lock().drain(..batch.len());
        }
    }

    pub(crate) async fn keep_renewing(self: Arc<Self>) {
        let interval = self.link.options.lease / 4;
        loop {
            sleep(interval).await;
            self.link.until_up().await;
            let mut due = self.open.lock().clone();
            due.retain(|_, since| since.elapsed() >= interval);
            let due: Vec<_> = due.into_keys().collect();
            let renew = async |id: &LeaseId| self.link.run::<u64>(&self.script("renew", *id)).await;
            for batch in due.chunks(BATCH) {
                join_all(batch.iter().map(renew)).await;
            }
        }
    }
}

/// A bucket's refill and size. The script takes zero for no limit.
fn per_millisecond(rate: Option<Rate>) -> (f64, f64) {
    rate.map_or((0.0, 0.0), |rate| (rate.per_second / 1000.0, rate.burst))
}

impl Lease for OpenLease {
    fn settle(mut self: Box<Self>, used: u64) {
        self.used = used;
    }
}

impl Drop for OpenLease {
    fn drop(&mut self) {
        self.leases.open.lock().remove(&self.id);
        let mut unsettled = self.leases.unsettled.lock();
        if self.is_in_redis && unsettled.len() < MAX_UNSETTLED {
            unsettled.push_back((self.id, self.used));
            self.leases.has_unsettled.notify_one();
        }
    }
}

impl fmt::Debug for OpenLease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
