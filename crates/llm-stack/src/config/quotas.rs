//! Tenants' limits, and budgets.

use llm_core::ConfigError;
use llm_limit::{Budget, Limit, Quota, QuotaLayer, Tenants};

use super::{PolicySettings, QuotaSettings, Settings};

impl Settings {
    /// The one table of tenants that all policies share.
    pub(super) fn tenant_table(&self) -> Result<Tenants, ConfigError> {
        let mut tenants = Tenants::new();
        for (name, tenant) in &self.tenants {
            let added = tenants.tenant(name, tenant.quota());
            tenants = added.map_err(|error| error.under(format_args!("tenants.{name}")))?;
        }
        Ok(tenants)
    }

    /// Fails if a tenant who may use `policy` has a budget in USD, which cannot pay for `unpriced_route`.
    pub(super) fn check_unpriced(
        &self,
        policy: &str,
        unpriced_route: &str,
    ) -> Result<(), ConfigError> {
        for (name, tenant) in &self.tenants {
            let may_use = tenant
                .policies
                .as_ref()
                .is_none_or(|it| it.contains(policy));
            if may_use && tenant.budget.iter().any(Budget::is_usd) {
                return Err(ConfigError::new(
                    format!("tenants.{name}.budget.usd"),
                    format!("needs a price for the route {unpriced_route:?} of policies.{policy}"),
                ));
            }
        }
        Ok(())
    }
}

impl PolicySettings {
    pub(super) fn quota(&self, tenants: &Tenants) -> Result<QuotaLayer, ConfigError> {
        let mut layer = QuotaLayer::new().tenants(tenants);
        for budget in self.budget.iter() {
            layer = layer.budget(*budget)?;
        }
        match &self.each_tenant {
            Some(each) => layer.each_tenant(each.quota()),
            None => Ok(layer),
        }
    }
}

impl QuotaSettings {
    fn quota(&self) -> Quota {
        let limit = Limit::new()
            .rpm(self.rpm)
            .tpm(self.tpm)
            .max_in_flight(self.max_in_flight);
        let budgets = self.budget.iter().copied();
        budgets.fold(Quota::new().limit(limit), Quota::budget)
    }
}
