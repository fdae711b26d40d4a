//! A request's reservation in the budgets that admitted it.

use std::{fmt, mem, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use http::StatusCode;
use llm_core::{Failure, Forecast, Kind, Price, Reservation, Usage, saturating_add};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    budget::{Budget, Owner},
    claim::Quote,
    counters::Counters,
    store::{Claim, Funds, Hold, Key, MAX_AMOUNT, Period},
};

/// A request that waits for other calls to settle gives up once none has for this long.
const MAX_STANDSTILL: Duration = Duration::from_secs(30);
const MIN_POLL: Duration = Duration::from_millis(5);
const MAX_POLL: Duration = Duration::from_secs(2);

/// One budget of one policy or tenant.
#[derive(Clone)]
pub(crate) struct Account {
    counters: Counters,
    key: Key,
    budget: Budget,
    owner_kind: &'static str,
}

/// What is set aside in one account.
struct Held {
    hold: Box<dyn Hold>,
    period: Period,
    claim: Claim,
    funds: Funds,
}

/// Why an account has granted nothing.
enum Denial {
    /// Only other calls' reservations are in the way, so waiting is worthwhile while `spent` moves.
    Busy {
        failure: Failure,
        spent: u64,
    },
    Final(Failure),
}

impl Account {
    pub(crate) fn new(counters: &Counters, owner: Owner<'_>, budget: Budget) -> Self {
        Self {
            counters: counters.clone(),
            key: budget.key(owner),
            budget,
            owner_kind: owner.kind(),
        }
    }

    pub(crate) fn id(&self) -> [u8; 16] {
        self.counters.budget_id(self.key)
    }

    async fn try_reserve(&self, claim: Claim, inherited: Option<Held>) -> Result<Held, Denial> {
        let now = self.counters.now();
        let period = self.budget.period(self.key, now);
        let earlier = match inherited.filter(|held| held.period == period) {
            Some(held) if held.suits(claim) => return Ok(held),
            other => other.map(|held| held.hold),
        };
        let reserved = self.counters.reserve(period, claim, earlier).await;
        let (hold, funds) = reserved.map_err(|cause| {
            let refusal = self.refusal(format_args!("cannot be checked: {cause}"));
            let passing = refusal.with_should_retry(true);
            Denial::Final(passing.with_status(StatusCode::SERVICE_UNAVAILABLE))
        })?;
        if funds.granted.is_some() {
            return Ok(Held {
                hold,
                period,
                claim,
                funds,
            });
        }
        if claim.least > claim.limit {
            let refusal = self.refusal("is less than this request may use");
            return Err(Denial::Final(refusal));
        }
        let spent = funds.totals.spent;
        if claim.least > claim.limit.saturating_sub(spent) {
            let refusal = self.refusal("has too little left for this request");
            let renewal = Duration::from_secs(period.ends - now);
            return Err(Denial::Final(refusal.with_wait(renewal)));
        }
        let refusal = self.refusal("is reserved by calls in flight");
        let passing = refusal.with_should_retry(true);
        let failure = passing.with_wait(Duration::from_secs(1));
        Err(Denial::Busy { failure, spent })
    }

    fn refusal(&self, why: impl fmt::Display) -> Failure {
        let cause = format!("the {}'s budget of {} {why}", self.owner_kind, self.budget);
        Failure::new(Kind::OverBudget, cause)
    }
}

impl Held {
    /// Whether this will do for `claim`, which saves a round trip to a shared store.
    fn suits(&self, claim: Claim) -> bool {
        let granted = self.funds.granted.unwrap_or(0);
        self.claim == claim || (claim.most..=2 * claim.most).contains(&granted)
    }
}

/// What one layer has set aside for a request, in all of its accounts.
pub(crate) struct Reserved {
    accounts: Arc<[Account]>,
    /// The price of calls whose route has none.
    default_price: Option<Price>,
    lowered_cap: Option<u64>,
    /// One for each account. It is empty once a layer further in has taken them over.
    holds: Mutex<Vec<Held>>,
}

impl Reserved {
    /// Reserves for `forecast` in all of `accounts` or in none.
    pub(crate) async fn open(
        accounts: Arc<[Account]>,
        default_price: Option<Price>,
        forecast: Forecast,
        patience: Duration,
    ) -> Result<Arc<dyn Reservation>, Failure> {
        let unreserved = Self {
            accounts,
            default_price,
            lowered_cap: None,
            holds: Mutex::default(),
        };
        unreserved.take_over(forecast, patience).await
    }

    /// Holds are released on a denial, so that requests which wait never block each other.
    async fn try_take_over(&self, mut forecast: Forecast) -> Result<Self, Denial> {
        forecast.price = forecast.price.or(self.default_price);
        let mut inherited = mem::take(&mut *self.holds.lock()).into_iter();
        let mut holds = Vec::with_capacity(self.accounts.len());
        let mut lowered_cap = None;
        for account in self.accounts.iter() {
            let budget = account.budget;
            if budget.is_usd() && forecast.price.is_none() {
                let refusal = account.refusal("needs a price for the route");
                let status = StatusCode::INTERNAL_SERVER_ERROR;
                return Err(Denial::Final(refusal.with_status(status)));
            }
            let quote = Quote { budget, forecast };
            let held = account.try_reserve(quote.claim(), inherited.next()).await?;
            if let Some(cap) = quote.lowered_cap(held.funds) {
                forecast.cap = Some(cap);
                lowered_cap = Some(cap);
            }
            holds.push(held);
        }
        Ok(Self {
            accounts: self.accounts.clone(),
            default_price: self.default_price,
            lowered_cap,
            holds: Mutex::new(holds),
        })
    }
}

impl Reservation for Reserved {
    fn draws_on(&self, budget: [u8; 16]) -> bool {
        self.accounts.iter().any(|account| account.id() == budget)
    }

    fn take_over(
        &self,
        forecast: Forecast,
        patience: Duration,
    ) -> BoxFuture<'_, Result<Arc<dyn Reservation>, Failure>> {
        Box::pin(async move {
            let arrived = Instant::now();
            let mut last_spent = None;
            let mut last_movement = arrived;
            loop {
                let (failure, spent) = match self.try_take_over(forecast).await {
                    Ok(reserved) => return Ok(Arc::new(reserved) as Arc<dyn Reservation>),
                    Err(Denial::Final(failure)) => return Err(failure),
                    Err(Denial::Busy { failure, spent }) => (failure, spent),
                };
                let now = Instant::now();
                if last_spent.replace(spent) != Some(spent) {
                    last_movement = now;
                }
                let pause = ((now - arrived) / 4).clamp(MIN_POLL, MAX_POLL);
                let give_up = saturating_add(arrived, patience).min(last_movement + MAX_STANDSTILL);
                if now + pause > give_up {
                    return Err(failure);
                }
                sleep(pause).await;
            }
        })
    }

    fn lowered_cap(&self) -> Option<u64> {
        self.lowered_cap
    }

    fn settle(&self, calls: &[(Usage, Option<Price>)]) {
        let holds = mem::take(&mut *self.holds.lock());
        for (account, held) in self.accounts.iter().zip(holds) {
            let costs = calls.iter().map(|(usage, price)| {
                let price = price.as_ref().or(self.default_price.as_ref());
                account.budget.cost(usage, price)
            });
            let used = costs.fold(0, u64::saturating_add);
            held.hold.settle(used.min(MAX_AMOUNT));
        }
    }
}

impl fmt::Debug for Reserved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reserved")
            .field("lowered_cap", &self.lowered_cap)
            .finish_non_exhaustive()
    }
}
