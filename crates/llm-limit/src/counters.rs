use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use llm_core::{Failure, Kind};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    gate::Gate,
    ledger::Ledger,
    limit::Holder,
    pace::Paces,
    store::{BudgetStore, Claim, Funds, Key, LimitStore, Period, Unavailable},
    table::Table,
};

/// Where layers count requests, tokens, calls in flight and spend. Clones share the counts.
///
/// Counts go by the name of the route, tenant or budget. Layers that are given the same `Counters` therefore
/// share each route's and each tenant's limits, and a layer built anew with other numbers carries on from the
/// counts of the old one.
#[derive(Clone)]
pub struct Counters(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    routes: Arc<Gates>,
    tenants: Arc<Gates>,
    paces: Arc<Paces>,
    ledger: Ledger,
    limit_store: Option<Arc<dyn LimitStore>>,
    budget_store: Option<Arc<dyn BudgetStore>>,
    spends_unchecked: bool,
    capacity: usize,
    /// One moment, on tokio's clock and since 1970.
    epoch: (Instant, Duration),
}

type Gates = Mutex<Table<Key, Arc<Gate>>>;

impl Counters {
    /// Counts in memory.
    pub fn new() -> Self {
        Self(Arc::new(Parts {
            routes: Arc::default(),
            tenants: Arc::default(),
            paces: Arc::default(),
            ledger: Ledger::default(),
            limit_store: None,
            budget_store: None,
            spends_unchecked: false,
            capacity: 250_000,
            epoch: (Instant::now(), since_1970(SystemTime::now())),
        }))
    }

    /// Keeps spend in the file at `path`, which is made if need be, so that a restart hands out no fresh budget.
    ///
    /// A file that is in use, damaged or of a newer format is an error, and is left as it is.
    #[cfg(feature = "file")]
    pub fn spend_file(
        self,
        path: impl AsRef<std::path::Path>,
    ) -> Result<Self, llm_core::ConfigError> {
        let path = path.as_ref();
        let (file, used) = crate::file::SpendFile::open(path).map_err(|error| {
            llm_core::ConfigError::new(
                "spend_file",
                format_args!("cannot use {}: {error}", path.display()),
            )
        })?;
        Ok(self.change(|parts| parts.ledger = Ledger::in_file(file, used)))
    }

    /// Shares rates and calls in flight with other instances through `store`.
    pub fn share_limits(self, store: impl LimitStore) -> Self {
        self.change(|parts| parts.limit_store = Some(Arc::new(store)))
    }

    /// Shares budgets with other instances through `store`.
    pub fn share_budgets(self, store: impl BudgetStore) -> Self {
        self.change(|parts| parts.budget_store = Some(Arc::new(store)))
    }

    /// While the shared store is unavailable, counts spend in this instance alone instead of refusing. Each
    /// instance can then spend the whole budget once more.
    pub fn spend_unchecked(self, allowed: bool) -> Self {
        self.change(|parts| parts.spends_unchecked = allowed)
    }

    /// How many tenants' limits, and how many budgets, are counted at once; 250,000 by default. A count that
    /// still matters is never forgotten, so past this a newcomer is refused.
    pub fn capacity(self, entries: usize) -> Self {
        self.change(|parts| parts.capacity = entries)
    }

    /// Moves the calendar forward to `now`, for tests and simulations. From there it runs on tokio's clock.
    pub fn advance_to(self, now: SystemTime) -> Self {
        self.change(|parts| parts.epoch = (Instant::now(), since_1970(now)))
    }

    fn change(mut self, edit: impl FnOnce(&mut Parts)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }

    /// Seconds since 1970. Tokio's clock can be run ahead, but it stands still while the machine sleeps.
    pub(crate) fn now(&self) -> u64 {
        let (instant, then) = self.0.epoch;
        then.saturating_add(instant.elapsed())
            .max(since_1970(SystemTime::now()))
            .as_secs()
    }

    pub(crate) fn gate(&self, holder: Holder, key: Key) -> Result<Arc<Gate>, Failure> {
        let Parts {
            routes,
            tenants,
            capacity,
            ..
        } = &*self.0;
        let mut gates = if holder == Holder::Route {
            routes.lock()
        } else {
            tenants.lock()
        };
        gates
            .entry(key, *capacity, |_, gate| gate.counts(), Arc::default)
            .cloned()
            .ok_or_else(|| {
                Failure::new(
                    Kind::Throttled,
                    format!("{capacity} {}s are being counted already", holder.name()),
                )
            })
    }

    pub(crate) fn paces(&self) -> &Paces {
        &self.0.paces
    }

    pub(crate) fn limit_store(&self) -> Option<&dyn LimitStore> {
        self.0.limit_store.as_deref()
    }

    pub(crate) async fn reserve(&self, claim: Claim, now: u64) -> Result<Funds, Unavailable> {
        if let Some(store) = &self.0.budget_store {
            let funds = store.reserve(claim).await;
            if funds.is_ok() || !self.0.spends_unchecked {
                return funds;
            }
        }
        self.0.ledger.reserve(claim, now, self.0.capacity)
    }

    pub(crate) async fn used(&self, period: Period) -> Result<u64, Unavailable> {
        match &self.0.budget_store {
            Some(store) => store.used(period).await,
            None => Ok(self.0.ledger.used(period)),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.routes, &other.0.routes)
    }
}

fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}

impl Default for Counters {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters")
            .field("capacity", &self.0.capacity)
            .finish_non_exhaustive()
    }
}
