//! Budgets. Each exchange is one run of `budget.lua`, so it is atomic and on the server's clock.
//!
//! Redis can lose data, in a restart or a failover. So every instance remembers what it has seen spent and what its
//! own calls hold and have used, and each of its messages brings Redis up to date with that.

mod account;
mod sweep;

use std::{
    collections::{HashMap, HashSet},
    fmt, mem,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use llm_limit::store::{Claim, Funds, Hold, Lease, Period, Totals, Unavailable};
use parking_lot::Mutex;
use redis::Script;
use tokio::{
    sync::Notify,
    time::{sleep, sleep_until, timeout_at},
};

use self::account::{Account, Action};
pub(crate) use self::sweep::keep_sweeping;
use crate::link::{Link, millis};

/// Past this many, the accounts that have nothing in flight or unsettled are forgotten.
const MAX_ACCOUNTS: usize = 250_000;
const BATCH: usize = 128;
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// After a reconnection, budgets wait this long for the other instances to restore what they have seen.
const RESTORE_TIME: Duration = Duration::from_secs(1);
/// Refusing a request is worse than delaying it, so budgets wait out an outage that is no longer than this.
const BRIEF_OUTAGE: Duration = Duration::from_secs(2);

static BUDGET: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../lua/budget.lua")));

/// Every budget that this instance has used or read.
pub(crate) struct Accounts {
    link: Arc<Link>,
    state: Mutex<State>,
    has_unsettled: Notify,
    settling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    accounts: HashMap<Period, Account>,
    unsettled: HashSet<Period>,
}

impl State {
    fn account(&mut self, period: Period) -> &mut Account {
        if self.accounts.len() >= MAX_ACCOUNTS && !self.accounts.contains_key(&period) {
            self.forget_idle(|_| true);
        }
        self.accounts.entry(period).or_default()
    }

    fn forget_idle(&mut self, may_go: impl Fn(&Period) -> bool) {
        self.accounts.retain(|period, account| {
            account.has_open_leases() || account.is_unsettled() || !may_go(period)
        });
    }
}

impl Accounts {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            state: Mutex::default(),
            has_unsettled: Notify::new(),
            settling: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn hold(self: &Arc<Self>, period: Period) -> Box<dyn Hold> {
        Box::new(RedisHold {
            accounts: self.clone(),
            period,
            lease: self.state.lock().account(period).open_lease(),
            used: 0,
            may_be_in_redis: false,
        })
    }

    pub(crate) async fn totals(&self, period: Period) -> Result<Totals, Unavailable> {
        Ok(self.send(period, Action::Settle).await?.totals)
    }

    pub(crate) async fn set_spent(&self, period: Period, spent: u64) -> Result<(), Unavailable> {
        self.send(period, Action::SetSpent(spent)).await?;
        Ok(())
    }

    pub(crate) fn carry_over(&self, period: Period, source: u64, spent: u64) {
        self.edit(period, |account| account.carry_over(source, spent));
    }

    /// Waits for the end of an outage that has only just begun.
    pub(crate) async fn recovers(&self) -> bool {
        let Some(since) = self.link.down_since() else {
            return true;
        };
        let back = timeout_at(since + BRIEF_OUTAGE, self.link.until_up());
        back.await.is_ok()
    }

    /// Edits an account, and has whatever that leaves unsettled sent in the background.
    fn edit(&self, period: Period, edit: impl FnOnce(&mut Account)) {
        let mut state = self.state.lock();
        let account = state.account(period);
        edit(account);
        if account.is_unsettled() {
            state.unsettled.insert(period);
            self.has_unsettled.notify_one();
        }
    }

    async fn send(&self, period: Period, action: Action) -> Result<Funds, Unavailable> {
        let reconnected = *self.link.reconnected.borrow();
        if let Some(at) = reconnected.filter(|at| at.elapsed() < RESTORE_TIME)
            && !matches!(action, Action::Restore)
        {
            sleep_until(at + RESTORE_TIME).await;
        }
        let message = self.state.lock().account(period).message(action);
        let name = format!("{}:{}", period.key, period.ends);
        let counts = self.link.key("budget", name);
        let mut script = BUDGET.key(&counts);
        script
            .key(self.link.leases_key(&counts))
            .arg(llm_wire::json::to_bytes(&message))
            .arg(millis(self.link.options.lease));
        let reply = self.link.run(&script).await?;
        Ok(self.state.lock().account(period).confirm(&message, reply))
    }

    /// Returns whether all of it went through.
    async fn send_all(&self, periods: &[Period], action: Action) -> bool {
        let mut is_complete = true;
        for batch in periods.chunks(BATCH) {
            let results = join_all(batch.iter().map(|period| self.send(*period, action))).await;
            is_complete &= results.iter().all(Result::is_ok);
        }
        is_complete
    }

    /// Learns where `periods` stand, as far as there is room to remember that.
    async fn read(&self, mut periods: Vec<Period>) {
        {
            let accounts = &self.state.lock().accounts;
            let mut room = accounts.len()..MAX_ACCOUNTS;
            periods.retain(|period| accounts.contains_key(period) || room.next().is_some());
        }
        self.send_all(&periods, Action::Settle).await;
    }

    fn periods(&self, wanted: impl Fn(&Account) -> bool) -> Vec<Period> {
        let state = self.state.lock();
        let accounts = state.accounts.iter().filter(|(_, account)| wanted(account));
        accounts.map(|(period, _)| *period).collect()
    }

    /// Sends what has been unsettled until now, and returns whether that went through.
    async fn settle(&self) -> bool {
        let _alone = self.settling.lock().await;
        let periods = Vec::from_iter(mem::take(&mut self.state.lock().unsettled));
        let is_complete = self.send_all(&periods, Action::Settle).await;
        for period in periods {
            self.edit(period, |_| {});
        }
        is_complete
    }

    /// Settles everything, unless Redis is down for longer than a moment.
    pub(crate) async fn flush(&self) {
        if !self.settle().await && self.recovers().await {
            self.settle().await;
        }
    }

    pub(crate) async fn keep_settling(self: Arc<Self>) {
        loop {
            self.has_unsettled.notified().await;
            if !self.settle().await {
                sleep(RETRY_DELAY).await;
                self.link.until_up().await;
            }
        }
    }

    pub(crate) async fn keep_renewing(self: Arc<Self>) {
        loop {
            sleep(self.link.options.lease / 4).await;
            let now = sweep::now();
            self.state.lock().forget_idle(|period| period.ends <= now);
            self.link.until_up().await;
            let in_flight = self.periods(Account::has_open_leases);
            self.send_all(&in_flight, Action::Renew).await;
        }
    }

    /// Tells a server that may have lost data all that this instance knows, before anyone is admitted.
    pub(crate) async fn keep_restoring(self: Arc<Self>) {
        let mut reconnected = self.link.reconnected.subscribe();
        while reconnected.changed().await.is_ok() {
            self.link.until_up().await;
            let all = self.periods(|_| true);
            self.send_all(&all, Action::Restore).await;
        }
    }
}

struct RedisHold {
    accounts: Arc<Accounts>,
    period: Period,
    lease: u64,
    used: u64,
    /// This is set before the request goes out, since Redis may grant a lease whose reply is lost.
    may_be_in_redis: bool,
}

impl Hold for RedisHold {
    fn reserve(&mut self, claim: Claim) -> BoxFuture<'_, Result<Funds, Unavailable>> {
        Box::pin(async move {
            self.accounts.link.connection()?;
            self.may_be_in_redis = true;
            let action = Action::Reserve(self.lease, claim);
            let funds = self.accounts.send(self.period, action).await?;
            self.may_be_in_redis = funds.granted.is_some();
            Ok(funds)
        })
    }
}

impl Lease for RedisHold {
    fn settle(mut self: Box<Self>, used: u64) {
        self.used = used;
    }
}

impl Drop for RedisHold {
    fn drop(&mut self) {
        self.accounts.edit(self.period, |account| {
            account.end_lease(self.lease, self.used, self.may_be_in_redis);
        });
    }
}

impl fmt::Debug for RedisHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisHold").field(&self.period).finish()
    }
}
