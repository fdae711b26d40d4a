use std::{fmt, sync::Arc};

use llm_breaker::Circuits;
use llm_core::ConfigError;
use parking_lot::Mutex;
use redis::ErrorKind;
use tokio::{runtime::Handle, task::JoinSet};

use crate::{RedisOptions, circuits, leases::Leases, link::Link};

/// A connection to Redis that mends itself. Clones share it, and it closes with the last.
///
/// It is a `SharedStore` for llm-cache, and a `LimitStore` and a `BudgetStore` for llm-limit.
#[derive(Clone)]
pub struct Redis {
    pub(crate) link: Arc<Link>,
    pub(crate) leases: Arc<Leases>,
    tasks: Arc<(Handle, Mutex<JoinSet<()>>)>,
}

impl Redis {
    pub(crate) async fn start(options: RedisOptions) -> Result<Self, ConfigError> {
        let link = Arc::new(Link::new(options));
        let first = link.connect().await;
        if let Err(error) = &first
            && (error.kind() == ErrorKind::AuthenticationFailed
                || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM")))
        {
            return Err(ConfigError::new(
                "url",
                format!("Redis does not accept its user and password: {error}"),
            ));
        }
        let leases = Arc::new(Leases::new(link.clone()));
        let this = Self {
            link,
            leases,
            tasks: Arc::new((Handle::current(), Mutex::default())),
        };
        this.spawn(this.link.clone().maintain(first));
        this.spawn(this.leases.clone().keep_settling());
        this.spawn(this.leases.clone().keep_renewing());
        Ok(this)
    }

    /// Tells other instances when one of `circuits` opens, closes, pauses or is steered, and takes over theirs, for
    /// as long as a clone of this handle lives. Calls never wait for that.
    pub fn share_circuits(&self, circuits: &Circuits) {
        self.spawn(circuits::share(self.link.clone(), circuits.clone()));
    }

    /// Whether Redis is in use, rather than being skipped.
    pub fn is_up(&self) -> bool {
        self.link.is_up()
    }

    /// Sends what ended calls have used. Call it before exiting, or the last of them stay charged their estimates.
    pub async fn flush(&self) {
        self.leases.settle().await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (runtime, tasks) = &*self.tasks;
        tasks.lock().spawn_on(task, runtime);
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("is_up", &self.is_up())
            .finish_non_exhaustive()
    }
}
