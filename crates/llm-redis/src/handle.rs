use std::{fmt, sync::Arc};

use futures_util::future::join;
use llm_breaker::Circuits;
use llm_core::ConfigError;
use parking_lot::Mutex;
use redis::{ErrorKind, RedisError};
use tokio::{runtime::Handle, sync::Semaphore, task::JoinSet};

use crate::{
    budgets::{self, Accounts},
    circuits,
    limits::Leases,
    link::{Link, Traffic},
    options::RedisOptions,
};

/// Redis runs one command at a time, so a longer queue of large answers would delay the counts.
const MAX_TRANSFERS: usize = 32;

/// Connections to Redis that mend themselves. Clones share them, and they close with the last.
///
/// It is a `SharedStore` for llm-cache, and a `LimitStore` and a `BudgetStore` for llm-limit.
#[derive(Clone)]
pub struct Redis {
    pub(crate) link: Arc<Link>,
    pub(crate) bulk: Arc<Link>,
    /// The answers that may be on their way over `bulk` at once.
    pub(crate) transfers: Arc<Semaphore>,
    pub(crate) leases: Arc<Leases>,
    pub(crate) accounts: Arc<Accounts>,
    runtime: Handle,
    tasks: Arc<Mutex<JoinSet<()>>>,
}

impl RedisOptions {
    /// Connects, and keeps connecting in the background for as long as a clone of the result lives.
    ///
    /// A wrong password is an error. A server that cannot be reached is not, so that instances can start
    /// while it is down.
    pub async fn connect(self) -> Result<Redis, ConfigError> {
        let link = Arc::new(Link::new(self.clone(), Traffic::Control));
        let bulk = Arc::new(Link::new(self, Traffic::Bulk));
        let (link_session, bulk_session) = join(link.connect(), bulk.connect()).await;
        if let Some(error) = link_session.as_ref().err().filter(|it| is_denial(it)) {
            let cause = format!("Redis does not accept its user and password: {error}");
            return Err(ConfigError::new("url", cause));
        }
        let redis = Redis {
            leases: Arc::new(Leases::new(link.clone())),
            accounts: Arc::new(Accounts::new(link.clone())),
            link,
            bulk,
            transfers: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            runtime: Handle::current(),
            tasks: Arc::default(),
        };
        redis.spawn(redis.link.clone().maintain(link_session));
        redis.spawn(redis.bulk.clone().maintain(bulk_session));
        redis.spawn(redis.leases.clone().keep_settling());
        redis.spawn(redis.leases.clone().keep_renewing());
        redis.spawn(redis.accounts.clone().keep_settling());
        redis.spawn(redis.accounts.clone().keep_renewing());
        redis.spawn(redis.accounts.clone().keep_restoring());
        redis.spawn(budgets::keep_sweeping(redis.accounts.clone()));
        Ok(redis)
    }
}

fn is_denial(error: &RedisError) -> bool {
    error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM"))
}

impl Redis {
    /// Tells other instances when one of `circuits` opens, closes, pauses or is steered, and takes over theirs, for
    /// as long as a clone of this handle lives. Calls never wait for that.
    pub fn share_circuits(&self, circuits: &Circuits) {
        self.spawn(circuits::share(self.link.clone(), circuits.clone()));
    }

    /// Whether Redis is in use, rather than being skipped.
    pub fn is_up(&self) -> bool {
        self.link.is_up() && self.bulk.is_up()
    }

    /// Sends what ended calls have used. Call it before exiting, or the last of them are charged an estimate.
    pub async fn flush(&self) {
        self.accounts.flush().await;
        self.leases.settle().await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn_on(task, &self.runtime);
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("is_up", &self.is_up())
            .finish_non_exhaustive()
    }
}
