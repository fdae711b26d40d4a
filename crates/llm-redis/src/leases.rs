//! What this instance's calls hold in Redis. It is renewed while they run and settled when they end, both in the
//! background; what an instance that died held runs out.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use llm_limit::store::{Key, Lease, Period};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use redis::{Script, ScriptInvocation};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::link::{Link, millis, unique};

/// Past this many settlements that wait for Redis, a lease is left to run out.
const MAX_UNSETTLED: usize = 100_000;
const KNOWN_BUDGETS: usize = 100_000;
const BATCH: usize = 128;
const RETRY: Duration = Duration::from_millis(100);

static COUNTS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/counts.lua")));

/// What a lease is on.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Limit(Key),
    Budget(Period),
}

#[derive(Clone, Copy)]
struct Settlement {
    subject: Subject,
    number: u64,
    used: Option<u64>,
}

pub(crate) struct Leases {
    link: Arc<Link>,
    instance: u64,
    next_number: AtomicU64,
    open: Mutex<HashMap<u64, (Subject, Instant)>>,
    unsettled: Mutex<VecDeque<Settlement>>,
    ended: Notify,
    settling: tokio::sync::Mutex<()>,
    /// The most that was seen spent, so that a Redis that lost its data hands out no fresh budget.
    known_spent: Cache<Period, u64>,
}

/// A lease that Redis may have granted. Dropping it gives it back unused, which covers a lost answer too.
pub(crate) struct Held {
    leases: Arc<Leases>,
    settlement: Settlement,
    is_refused: bool,
}

impl Leases {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            instance: unique(),
            next_number: AtomicU64::new(0),
            open: Mutex::default(),
            unsettled: Mutex::default(),
            ended: Notify::new(),
            settling: tokio::sync::Mutex::default(),
            known_spent: Cache::new(KNOWN_BUDGETS),
        }
    }

    pub(crate) fn open(self: &Arc<Self>, subject: Subject) -> Held {
        let number = self.next_number.fetch_add(1, Relaxed);
        self.open.lock().insert(number, (subject, Instant::now()));
        Held {
            leases: self.clone(),
            settlement: Settlement {
                subject,
                number,
                used: Some(0),
            },
            is_refused: false,
        }
    }

    /// A call of `action` in counts.lua, to which its own numbers are to be added.
    pub(crate) fn script(
        &self,
        action: &str,
        subject: Subject,
        lease: Option<u64>,
    ) -> ScriptInvocation<'static> {
        let counts = match subject {
            Subject::Limit(key) => self.link.key("limit", key),
            Subject::Budget(Period { key, ends }) => {
                self.link.key("budget", format_args!("{key}:{ends}"))
            }
        };
        let id = lease.map(|number| format!("{:x}-{number:x}", self.instance));
        let mut script = COUNTS.key(&counts);
        script
            .key(counts + ":leases")
            .arg(action)
            .arg(id.unwrap_or_default())
            .arg(millis(self.link.options.lease));
        script
    }

    pub(crate) fn known_spent(&self, period: Period) -> u64 {
        self.known_spent.get(&period).unwrap_or(0)
    }

    pub(crate) fn note_spent(&self, period: Period, spent: u64) {
        if spent > self.known_spent(period) {
            self.known_spent.insert(period, spent);
        }
    }

    pub(crate) async fn keep_settling(self: Arc<Self>) {
        loop {
            self.ended.notified().await;
            while !self.settle().await {
                sleep(RETRY).await;
                self.link.until_up().await;
            }
        }
    }

    /// Sends the settlements that wait. Returns whether all went through; one that is sent twice counts once.
    pub(crate) async fn settle(&self) -> bool {
        let _alone = self.settling.lock().await;
        loop {
            let batch: Vec<_> = self.unsettled.lock().iter().take(BATCH).copied().collect();
            if batch.is_empty() {
                return true;
            }
            let sent = join_all(batch.iter().map(
                async |&Settlement {
                           subject,
                           number,
                           used,
                       }| {
                    let spent = self
                        .link
                        .run(self.script("settle", subject, Some(number)).arg(used))
                        .await;
                    if let (Ok(spent), Subject::Budget(period)) = (&spent, subject) {
                        self.note_spent(period, *spent);
                    }
                    spent.is_ok()
                },
            ));
            // One that a working Redis turns down must not hold up the rest.
            if sent.await.contains(&false) && !self.link.is_up() {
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
            let open = self.open.lock().clone();
            let due: Vec<_> = open
                .into_iter()
                .filter(|(_, (_, since))| since.elapsed() >= interval)
                .collect();
            for batch in due.chunks(BATCH) {
                let renew = async |&(number, (subject, _)): &(u64, (Subject, Instant))| {
                    self.link
                        .run::<u64>(&self.script("renew", subject, Some(number)))
                        .await
                };
                join_all(batch.iter().map(renew)).await;
            }
        }
    }
}

impl Held {
    pub(crate) fn number(&self) -> u64 {
        self.settlement.number
    }

    /// Redis said no, so there is nothing to give back.
    pub(crate) fn refused(mut self) {
        self.is_refused = true;
    }
}

impl Lease for Held {
    fn settle(mut self: Box<Self>, used: Option<u64>) {
        self.settlement.used = used;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.leases.open.lock().remove(&self.settlement.number);
        let mut unsettled = self.leases.unsettled.lock();
        if !self.is_refused && unsettled.len() < MAX_UNSETTLED {
            unsettled.push_back(self.settlement);
            self.leases.ended.notify_one();
        }
    }
}
