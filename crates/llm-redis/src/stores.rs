//! Redis as llm-limit's two stores.

use futures_util::future::BoxFuture;
use llm_limit::store::{
    Admission, BudgetStore, Demand, Hold, LimitStore, Period, Totals, Unavailable,
};

use crate::handle::Redis;

impl LimitStore for Redis {
    fn try_acquire(&self, demand: Demand) -> BoxFuture<'_, Result<Admission, Unavailable>> {
        Box::pin(self.leases.try_acquire(demand))
    }
}

impl BudgetStore for Redis {
    fn hold(&self, period: Period) -> Box<dyn Hold> {
        self.accounts.hold(period)
    }

    fn totals(&self, period: Period) -> BoxFuture<'_, Result<Totals, Unavailable>> {
        Box::pin(self.accounts.totals(period))
    }

    fn set_spent(&self, period: Period, spent: u64) -> BoxFuture<'_, Result<(), Unavailable>> {
        Box::pin(self.accounts.set_spent(period, spent))
    }

    fn carry_over(&self, period: Period, source: u64, spent: u64) {
        self.accounts.carry_over(period, source, spent);
    }

    fn recovers(&self) -> BoxFuture<'_, bool> {
        Box::pin(self.accounts.recovers())
    }
}
