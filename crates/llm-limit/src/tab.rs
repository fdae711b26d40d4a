//! A request's reservations against the budgets that admitted it.
//!
//! Each layer on a request's way opens a tab and leaves it in the context. The next one takes over its
//! reservations, so only the innermost layer, which knows the route, charges anything.

use std::time::Duration;

use http::StatusCode;
use llm_core::{Estimate, Failure, Kind, Price, Usage, saturating_add};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Budget, Counters,
    meter::assumed,
    store::{Claim, Funds, Key, Lease, MAX_AMOUNT, Period, Unavailable},
};

/// A request that waits for others to give back what they reserved leaves once none has ended for this long.
const MAX_STANDSTILL: Duration = Duration::from_secs(10);

/// One budget of one policy or tenant.
#[derive(Clone)]
pub(crate) struct Account {
    counters: Counters,
    key: Key,
    pub(crate) budget: Budget,
    owner: &'static str,
}

impl Account {
    /// The amount is no part of the key, so a budget keeps its spend when it is raised or lowered.
    pub(crate) fn new(
        counters: &Counters,
        owner: &'static str,
        name: &str,
        budget: Budget,
    ) -> Self {
        let key = Key::of(&[owner, name, budget.unit(), budget.per.name()]);
        Self {
            counters: counters.clone(),
            key,
            budget,
            owner,
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.key == other.key && self.counters.is(&other.counters)
    }

    fn period(&self, now: u64) -> Period {
        Period {
            key: self.key,
            ends: self.budget.per.end(now),
        }
    }

    pub(crate) async fn used(&self) -> Result<u64, Unavailable> {
        self.counters.used(self.period(self.counters.now())).await
    }

    fn claim(&self, estimate: Estimate, price: Option<Price>, now: u64) -> Result<Claim, Failure> {
        if price.is_none() && self.budget.needs_price() {
            return Err(self
                .refusal("needs a price for the route")
                .with_status(StatusCode::INTERNAL_SERVER_ERROR));
        }
        // Any part of the prompt may be written to the provider's cache, which can cost more.
        let price = price.unwrap_or_default();
        let dearest = Price::new(
            price.input.max(price.cache_write.unwrap_or(0.0)),
            price.output,
        );
        let limit = self.budget.limit();
        let (least, most) = assumed(estimate, limit, |usage| self.budget.cost(usage, &dearest));
        Ok(Claim {
            period: self.period(now),
            limit,
            least,
            most: most.min(MAX_AMOUNT),
        })
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Failure {
        Failure::new(
            Kind::OverBudget,
            format!("the {}'s budget of {} {why}", self.owner, self.budget),
        )
    }
}

struct Hold {
    budget: Budget,
    claim: Claim,
    lease: Option<Box<dyn Lease>>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.lease
            .take()
            .into_iter()
            .for_each(|lease| lease.settle(Some(0)));
    }
}

/// What a call is charged.
#[derive(Clone, Copy)]
pub(crate) enum Bill {
    Estimate,
    Used(Usage),
}

pub(crate) struct Tab {
    accounts: Vec<Account>,
    price: Option<Price>,
    holds: Mutex<Vec<Hold>>,
}

impl Tab {
    /// Reserves `estimate` in the accounts of the `outer` tab and in `own`, in all of them or in none.
    pub(crate) async fn open(
        outer: Option<&Self>,
        mut own: Vec<Account>,
        price: Option<Price>,
        estimate: Estimate,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let mut holds = Vec::new();
        if let Some(outer) = outer {
            own.retain(|account| !outer.accounts.iter().any(|known| known.is(account)));
            own.extend_from_slice(&outer.accounts);
            holds = std::mem::take(&mut *outer.holds.lock());
        }
        let price = price.or(outer.and_then(|outer| outer.price));
        let mut tab = Self {
            accounts: own,
            price,
            holds: Mutex::default(),
        };
        let arrived = Instant::now();
        let (mut seen, mut moved) = (None, arrived);
        while let Some((held, spent)) = tab.reserve(estimate, std::mem::take(&mut holds)).await? {
            let now = Instant::now();
            if seen.replace(spent) != Some(spent) {
                moved = now;
            }
            let pause =
                ((now - arrived) / 4).clamp(Duration::from_millis(5), Duration::from_secs(2));
            if now + pause > saturating_add(arrived, patience).min(moved + MAX_STANDSTILL) {
                return Err(held.with_wait(Duration::from_secs(1)));
            }
            tokio::time::sleep(pause).await;
        }
        Ok(tab)
    }

    /// Reserves in every account, keeping the `inherited` holds that fit. Returns a refusal that may pass, with
    /// what that account has spent.
    async fn reserve(
        &mut self,
        estimate: Estimate,
        mut inherited: Vec<Hold>,
    ) -> Result<Option<(Failure, u64)>, Failure> {
        let mut holds = Vec::with_capacity(self.accounts.len());
        for account in &self.accounts {
            let now = account.counters.now();
            let claim = account.claim(estimate, self.price, now)?;
            let earlier = inherited
                .iter()
                .position(|hold| hold.claim.period == claim.period);
            if let Some(hold) = earlier
                .map(|at| inherited.swap_remove(at))
                .filter(|hold| hold.claim == claim)
            {
                holds.push(hold);
                continue;
            }
            match account.counters.reserve(claim, now).await {
                Ok(Funds::Reserved(lease)) => holds.push(Hold {
                    budget: account.budget,
                    claim,
                    lease: Some(lease),
                }),
                Ok(Funds::Held { spent }) => {
                    return Ok(Some((
                        account.refusal("is reserved by calls in flight"),
                        spent,
                    )));
                }
                Ok(Funds::Spent) if claim.least > claim.limit => {
                    return Err(account.refusal("is less than this request may use"));
                }
                Ok(Funds::Spent) => {
                    let renewal = Duration::from_secs(claim.period.ends - now);
                    return Err(account
                        .refusal("has too little left for this request")
                        .with_wait(renewal));
                }
                Err(cause) => {
                    let refusal = account.refusal(format_args!("cannot be checked: {cause}"));
                    return Err(refusal.with_status(StatusCode::SERVICE_UNAVAILABLE));
                }
            }
        }
        *self.holds.get_mut() = holds;
        Ok(None)
    }

    /// Charges the reservations that no inner layer took over: `bill` at `price` or the tab's own, and `others`.
    pub(crate) fn settle(
        &self,
        bill: Bill,
        price: Option<Price>,
        others: &[(Usage, Option<Price>)],
    ) {
        for mut hold in std::mem::take(&mut *self.holds.lock()) {
            let cost = |usage, price: Option<Price>| {
                hold.budget
                    .cost(usage, &price.or(self.price).unwrap_or_default())
            };
            let last = match &bill {
                Bill::Estimate if others.is_empty() => None,
                Bill::Estimate => Some(hold.claim.most),
                Bill::Used(usage) => Some(cost(usage, price)),
            };
            let others = others.iter().map(|(usage, price)| cost(usage, *price));
            let used = last.map(|last| others.fold(last, u64::saturating_add).min(MAX_AMOUNT));
            hold.lease
                .take()
                .into_iter()
                .for_each(|lease| lease.settle(used));
        }
    }
}
