//! Keeps a file that is only half written from lifting a restriction.
//!
//! A file that stops between two lines is valid, and nothing in it shows that more was to come. So a file that is
//! written in place may change a restriction, but not take it away.

use std::collections::{BTreeMap, BTreeSet};

use llm_stack::{Budgets, ConfigError, config::QuotaSettings};

use super::Config;

/// The keys that restrict each client and policy, by the name of its table.
pub(crate) struct Restrictions(BTreeMap<String, BTreeSet<String>>);

impl Restrictions {
    pub(crate) fn of(config: &Config) -> Self {
        let mut tables = BTreeMap::new();
        for (name, client) in &config.clients {
            let mut keys = quota_keys(&client.quota());
            if client.stored_state == Some(false) {
                keys.insert("stored_state".into());
            }
            tables.insert(format!("clients.{name}"), keys);
        }
        for (name, policy) in &config.policies {
            let each_tenant = policy.each_tenant.iter().flat_map(quota_keys);
            let each_tenant = each_tenant.map(|key| format!("each_tenant.{key}"));
            let keys = each_tenant.chain(budget_keys(&policy.budget));
            tables.insert(format!("policies.{name}"), keys.collect());
        }
        Self(tables)
    }

    /// Fails if a table of `config` lacks a restriction that it has had.
    pub(crate) fn check(&self, config: &Config) -> Result<(), ConfigError> {
        for (table, keys) in Self::of(config).0 {
            let earlier = self.0.get(&table);
            if let Some(lost) = earlier.and_then(|earlier| earlier.difference(&keys).next()) {
                let cause = "is gone, as in a file that was cut off; if that is meant, send SIGHUP, or rename a new file into place";
                return Err(config.locate(ConfigError::new(format!("{table}.{lost}"), cause)));
            }
        }
        Ok(())
    }

    /// Adds those of `config`. A table that it lacks is remembered, since a slow writer may bring back half of it.
    pub(crate) fn update(&mut self, config: &Config) {
        self.0.extend(Self::of(config).0);
    }
}

fn quota_keys(quota: &QuotaSettings) -> BTreeSet<String> {
    let limits = [
        ("policies", quota.policies.is_some()),
        ("rpm", quota.rpm.is_some()),
        ("tpm", quota.tpm.is_some()),
        ("max_in_flight", quota.max_in_flight.is_some()),
    ];
    let set = limits.into_iter().filter(|(_, is_set)| *is_set);
    let keys = set.map(|(key, _)| key.to_owned());
    keys.chain(budget_keys(&quota.budget)).collect()
}

fn budget_keys(budgets: &Budgets) -> impl Iterator<Item = String> + use<> {
    (0..budgets.len()).map(|index| format!("budget[{index}]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "
        [policies.p]
        chain = ['a/m']
        budget = { tokens = 1000, per = 'day' }
        each_tenant.rpm = 5
        [clients.acme]
        key_env = 'ACME'
        policies = ['p']
        stored_state = false
        rpm = 5
        tpm = 500
        max_in_flight = 1
        [[clients.acme.budget]]
        tokens = 100
        per = 'day'
        [[clients.acme.budget]]
        tokens = 300
        per = 'week'";

    #[test]
    fn of_a_file_that_is_written_slowly_only_whole_tables_pass() {
        let mut restrictions = Restrictions::of(&Config::parse(FILE).unwrap());
        let lines: Vec<_> = FILE.lines().collect();
        let mut last_lines = Vec::new();
        for end in 1..=lines.len() {
            if let Ok(config) = Config::parse(&lines[..end].join("\n"))
                && restrictions.check(&config).is_ok()
            {
                restrictions.update(&config);
                last_lines.push(lines[end - 1].trim());
            }
        }
        assert_eq!(last_lines, ["each_tenant.rpm = 5", "per = 'week'"]);
    }

    #[test]
    fn a_restriction_may_change() {
        let restrictions = Restrictions::of(&Config::parse(FILE).unwrap());
        let changed = FILE.replace("rpm = 5", "rpm = 50").replace("week", "month");
        restrictions
            .check(&Config::parse(&changed).unwrap())
            .unwrap();
    }
}
