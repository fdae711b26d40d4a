use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

#[cfg(feature = "file")]
use llm_core::ConfigError;
use llm_core::{Failure, Kind};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    budget::{Balance, Budget, Owner},
    history::Histories,
    ledger::Ledger,
    limit::Subject,
    limiter::{Limiter, Permit, PermitRequest},
    pace::Pacers,
    store::{BudgetStore, Claim, Funds, Hold, Key, LimitStore, Period, Unavailable},
    table::Table,
};

/// How often one reservation is tried again after the shared store has come back.
const MAX_STORE_RETRIES: u32 = 2;

/// Where layers count requests, tokens, calls in flight and spend. Clones share the counts.
///
/// Counts go by the name of the route, tenant or budget. Layers that are given the same `Counters` therefore
/// share each route's and each tenant's limits, and a layer built anew with other numbers carries on from the
/// counts of the old one.
#[derive(Clone)]
pub struct Counters(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    routes: Arc<Limiters>,
    tenants: Arc<Limiters>,
    pacers: Arc<Pacers>,
    histories: Arc<Histories>,
    ledger: Ledger,
    limit_store: Option<Arc<dyn LimitStore>>,
    budget_store: Option<Arc<dyn BudgetStore>>,
    spends_unchecked: bool,
    capacity: usize,
    /// One moment, on tokio's clock and as the time since 1970.
    epoch: (Instant, Duration),
}

type Limiters = Mutex<Table<Key, Arc<Limiter>>>;

/// Why [`Counters::set_spent`] changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CorrectionError {
    /// The amount is negative or not a number.
    #[error("the amount must be finite and not negative")]
    InvalidAmount,
    /// The spend file or the shared store failed.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Counters {
    /// Counts in memory.
    pub fn new() -> Self {
        Self(Arc::new(Parts {
            routes: Arc::default(),
            tenants: Arc::default(),
            pacers: Arc::default(),
            histories: Arc::default(),
            ledger: Ledger::in_memory(),
            limit_store: None,
            budget_store: None,
            spends_unchecked: false,
            capacity: 250_000,
            epoch: (Instant::now(), since_1970(SystemTime::now())),
        }))
    }

    /// Keeps spend in the file at `path`, which is made if need be, so that a restart hands out no fresh budget.
    /// Several processes on one machine may use it at once.
    ///
    /// A file that is damaged or of a newer format is an error, and is left as it is.
    #[cfg(feature = "file")]
    pub fn spend_file(self, path: impl AsRef<std::path::Path>) -> Result<Self, ConfigError> {
        let file = crate::file::SpendFile::open(path.as_ref(), self.now())?;
        let counters = self.change(|parts| parts.ledger = Ledger::in_file(file));
        counters.carry_all_over();
        Ok(counters)
    }

    /// Fails where [`spend_file`](Self::spend_file) would, but changes nothing and leaves no file behind.
    #[cfg(feature = "file")]
    #[doc(hidden)]
    pub fn check_spend_file(path: impl AsRef<std::path::Path>) -> Result<(), ConfigError> {
        crate::file::SpendFile::check(path.as_ref())
    }

    /// Shares rates and calls in flight with other instances through `store`.
    pub fn share_limits(self, store: impl LimitStore) -> Self {
        self.change(|parts| parts.limit_store = Some(Arc::new(store)))
    }

    /// Shares budgets with other instances through `store`. What the spend file holds is added to it once.
    pub fn share_budgets(self, store: impl BudgetStore) -> Self {
        let counters = self.change(|parts| parts.budget_store = Some(Arc::new(store)));
        counters.carry_all_over();
        counters
    }

    /// While the shared store is unavailable, counts spend in this instance alone instead of refusing. Each
    /// instance can then spend the whole budget once more. That spend is added to the store afterwards.
    pub fn spend_unchecked(self, allowed: bool) -> Self {
        self.change(|parts| parts.spends_unchecked = allowed)
    }

    /// How many tenants' limits, and how many budgets, are counted at once; 250,000 by default. A count that
    /// still matters is never forgotten, so past this a newcomer is refused.
    pub fn capacity(self, entries: usize) -> Self {
        self.change(|parts| parts.capacity = entries)
    }

    /// Moves the calendar forward to `now`, for tests and simulations. From there it runs on tokio's clock.
    #[doc(hidden)]
    pub fn advance_to(self, now: SystemTime) -> Self {
        self.change(|parts| parts.epoch = (Instant::now(), since_1970(now)))
    }

    /// Where the `budget` of `owner` stands.
    pub async fn balance(&self, owner: Owner<'_>, budget: Budget) -> Result<Balance, Unavailable> {
        let period = budget.period(budget.key(owner), self.now());
        let totals = match &self.0.budget_store {
            Some(store) => {
                self.carry_over(period);
                store.totals(period).await?
            }
            None => self.0.ledger.totals(period, self.now())?,
        };
        Ok(budget.balance(period, totals))
    }

    /// Corrects what `owner` has spent of `budget` in the current period. The amount is in the budget's unit.
    /// Calls in flight are charged on top of it when they end.
    pub async fn set_spent(
        &self,
        owner: Owner<'_>,
        budget: Budget,
        amount: f64,
    ) -> Result<Balance, CorrectionError> {
        if !amount.is_finite() || amount < 0.0 {
            return Err(CorrectionError::InvalidAmount);
        }
        let period = budget.period(budget.key(owner), self.now());
        let spent = budget.stored(amount);
        match &self.0.budget_store {
            Some(store) => {
                self.carry_over(period);
                store.set_spent(period, spent).await?;
            }
            None => self.0.ledger.set_spent(period, spent, self.now())?,
        }
        Ok(self.balance(owner, budget).await?)
    }

    fn change(mut self, edit: impl FnOnce(&mut Parts)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }

    /// Seconds since 1970. Tokio's clock can be run ahead, but it stands still while the machine sleeps.
    pub(crate) fn now(&self) -> u64 {
        let (instant, then) = self.0.epoch;
        let by_tokio = then.saturating_add(instant.elapsed());
        by_tokio.max(since_1970(SystemTime::now())).as_secs()
    }

    /// Waits for room under the limit of a route or a tenant.
    pub(crate) async fn acquire(&self, request: PermitRequest<'_>) -> Result<Permit, Failure> {
        let limiter = self.limiter(request.subject, request.key)?;
        let store = self.0.limit_store.as_deref();
        limiter.acquire(request, store).await
    }

    fn limiter(&self, subject: Subject, key: Key) -> Result<Arc<Limiter>, Failure> {
        let mut limiters = match subject {
            Subject::Route => self.0.routes.lock(),
            Subject::Tenant => self.0.tenants.lock(),
        };
        let capacity = self.0.capacity;
        let limiter = limiters.entry(key, capacity, |_, limiter| limiter.is_in_use());
        limiter.cloned().ok_or_else(|| {
            let cause = format!("{capacity} {}s are being counted already", subject.name());
            Failure::new(Kind::Throttled, cause)
        })
    }

    pub(crate) fn pacers(&self) -> &Pacers {
        &self.0.pacers
    }

    pub(crate) fn histories(&self) -> &Histories {
        &self.0.histories
    }

    /// Tells apart budgets of the same key that different `Counters` count.
    pub(crate) fn budget_id(&self, key: Key) -> [u8; 16] {
        let id = u128::from_le_bytes(key.0) ^ Arc::as_ptr(&self.0.routes).addr() as u128;
        id.to_le_bytes()
    }

    /// Reserves `claim` in the shared store, or else in this instance. An `earlier` hold on `period` is replaced.
    pub(crate) async fn reserve(
        &self,
        period: Period,
        claim: Claim,
        mut earlier: Option<Box<dyn Hold>>,
    ) -> Result<(Box<dyn Hold>, Funds), Unavailable> {
        if let Some(store) = &self.0.budget_store {
            self.carry_over(period);
            let mut hold = earlier.take().unwrap_or_else(|| store.hold(period));
            for retries in 0.. {
                match hold.reserve(claim).await {
                    Ok(funds) => return Ok((hold, funds)),
                    Err(_) if self.0.spends_unchecked => break,
                    Err(_) if retries < MAX_STORE_RETRIES && store.recovers().await => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let ledger = &self.0.ledger;
        let mut hold = earlier.unwrap_or_else(|| ledger.hold(period, self.now(), self.0.capacity));
        let funds = hold.reserve(claim).await?;
        Ok((hold, funds))
    }

    fn carry_all_over(&self) {
        if self.0.budget_store.is_some() {
            for period in self.0.ledger.periods() {
                self.carry_over(period);
            }
        }
    }

    /// Tells the shared store what was spent without it: before it was added, or while it was down.
    fn carry_over(&self, period: Period) {
        // A spend file that cannot be read now is carried over once it can.
        if let Some(store) = &self.0.budget_store
            && let Ok(local) = self.0.ledger.totals(period, self.now())
            && local.spent > 0
        {
            store.carry_over(period, self.0.ledger.id(), local.spent);
        }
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
