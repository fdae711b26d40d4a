use std::{collections::HashMap, sync::Arc};

use llm_core::ConfigError;

use crate::{
    budget::{Budget, Budgets},
    limit::Limit,
};

/// What one tenant may use. The default is no limit and no budget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub(crate) limit: Limit,
    pub(crate) budgets: Budgets,
}

impl Quota {
    /// No limit and no budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tenant's requests, tokens and calls in flight.
    pub fn limit(self, limit: Limit) -> Self {
        Self { limit, ..self }
    }

    /// Adds a budget, in place of one with the same unit and period.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets.insert(budget);
        self
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.limit.check()?;
        self.budgets.iter().try_for_each(Budget::check)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.limit.is_set() || !self.budgets.is_empty()
    }

    pub(crate) fn has_usd_budget(&self) -> bool {
        self.budgets.iter().any(Budget::is_usd)
    }
}

/// The quotas of named tenants. Clones share one table, so many policies cost no more memory than one.
#[derive(Clone, Debug, Default)]
pub struct Tenants(Arc<HashMap<String, Quota>>);

impl Tenants {
    /// No tenant yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the tenant `name` its `quota`.
    pub fn tenant(mut self, name: impl Into<String>, quota: Quota) -> Result<Self, ConfigError> {
        quota.check()?;
        Arc::make_mut(&mut self.0).insert(name.into(), quota);
        Ok(self)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Quota> {
        self.0.get(name)
    }
}
