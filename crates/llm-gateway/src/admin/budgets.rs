//! Where each budget stands, and corrections to it.

use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt, stream};
use llm_stack::{Balance, Budget, CorrectionError, Failure, Kind, Owner};
use serde::{Deserialize, Serialize};

use super::reply::{invalid, not_found};
use crate::{config::Config, setup::Setup};

/// How many balances are asked of Redis at once.
const READS_AT_ONCE: usize = 32;

/// A client's budget over all policies, or a policy's for all clients.
#[derive(Serialize)]
pub(super) struct BudgetRow {
    pub(super) client: Option<String>,
    pub(super) policy: Option<String>,
    pub(super) unit: String,
    pub(super) per: &'static str,
    pub(super) limit: f64,
    pub(super) spent: f64,
    /// What calls in flight may yet be charged.
    reserved: f64,
    /// In seconds since 1970.
    pub(super) resets_at: u64,
    resets_in_seconds: u64,
}

impl BudgetRow {
    fn new(owner: Owner<'_>, balance: &Balance) -> Self {
        let (client, policy) = match owner {
            Owner::Tenant(name) => (Some(name.to_owned()), None),
            Owner::Policy(name) => (None, Some(name.to_owned())),
        };
        let seconds_to_reset = |from| {
            let time = balance.resets_at.duration_since(from);
            time.unwrap_or_default().as_secs()
        };
        Self {
            client,
            policy,
            unit: balance.budget.unit().to_lowercase(),
            per: balance.budget.per().as_str(),
            limit: balance.budget.amount(),
            spent: balance.spent,
            reserved: balance.reserved,
            resets_at: seconds_to_reset(SystemTime::UNIX_EPOCH),
            resets_in_seconds: seconds_to_reset(SystemTime::now()),
        }
    }
}

pub(super) async fn list(setup: &Setup) -> Result<Vec<BudgetRow>, Failure> {
    let counters = setup.lasting.shared.counters();
    let mut reads = Vec::new();
    for (owner, budget) in configured(&setup.config) {
        reads.push(async move {
            let balance = counters.balance(owner, budget).await;
            Ok(BudgetRow::new(owner, &balance.map_err(unavailable)?))
        });
    }
    stream::iter(reads)
        .buffered(READS_AT_ONCE)
        .try_collect()
        .await
}

/// `unit` and `per` are needed only to choose among several budgets.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Correction {
    client: Option<String>,
    policy: Option<String>,
    unit: Option<String>,
    per: Option<String>,
    spent: f64,
}

pub(super) async fn correct(setup: &Setup, correction: Correction) -> Result<BudgetRow, Failure> {
    let owner = match (&correction.client, &correction.policy) {
        (Some(client), None) => Owner::Tenant(client),
        (None, Some(policy)) => Owner::Policy(policy),
        _ => return Err(invalid(r#"give either "client" or "policy""#)),
    };
    let fits = |given: &Option<String>, own: &str| {
        given.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(own))
    };
    let mut budgets = configured(&setup.config);
    budgets.retain(|(its_owner, budget)| {
        *its_owner == owner
            && fits(&correction.unit, budget.unit())
            && fits(&correction.per, budget.per().as_str())
    });
    let (_, budget) = *budgets
        .first()
        .ok_or_else(|| not_found("the configuration has no such budget"))?;
    // Budgets that differ only in their limit share one count.
    let counts_apart =
        |other: &Budget| other.unit() != budget.unit() || other.per() != budget.per();
    if budgets.iter().any(|(_, other)| counts_apart(other)) {
        return Err(invalid(
            r#"there are several budgets: choose one with "unit" and "per""#,
        ));
    }

    let counters = setup.lasting.shared.counters();
    let corrected = counters.set_spent(owner, budget, correction.spent).await;
    let balance = corrected.map_err(|error| match error {
        CorrectionError::InvalidAmount => invalid(error.to_string()),
        _ => unavailable(error),
    })?;
    setup.lasting.history.forget_budget_refusals();
    let row = BudgetRow::new(owner, &balance);
    tracing::warn!(
        client = row.client,
        policy = row.policy,
        unit = row.unit,
        per = row.per,
        spent = row.spent,
        "an operator corrected a budget",
    );
    Ok(row)
}

fn configured(config: &Config) -> Vec<(Owner<'_>, Budget)> {
    let policies = config.policies.iter();
    let default_quotas: Vec<_> = policies
        .filter_map(|(name, policy)| Some((name, policy.each_tenant.as_ref()?)))
        .collect();
    let mut all = Vec::new();
    for (name, client) in &config.clients {
        let mut budgets = client.budget.to_vec();
        for (policy, quota) in default_quotas.iter().filter(|_| !client.has_own_quota()) {
            let may_use = client
                .policies
                .as_ref()
                .is_none_or(|it| it.contains(*policy));
            for budget in quota.budget.iter().filter(|_| may_use) {
                if !budgets.contains(budget) {
                    budgets.push(*budget);
                }
            }
        }
        all.extend(budgets.into_iter().map(|it| (Owner::Tenant(name), it)));
    }
    for (name, policy) in &config.policies {
        all.extend(policy.budget.iter().map(|it| (Owner::Policy(name), *it)));
    }
    all
}

fn unavailable(error: impl std::fmt::Display) -> Failure {
    Failure::new(
        Kind::Overloaded,
        format!("the budgets cannot be reached: {error}"),
    )
}
