//! The `[clients.NAME]` tables.

use std::{collections::BTreeSet, path::PathBuf};

use llm_stack::{Budgets, config::QuotaSettings};
use schemars::JsonSchema;
use serde::Deserialize;

/// A caller with a key of its own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClientSettings {
    /// The environment variable that holds its key.
    pub(crate) key_env: Option<String>,
    /// The file that holds its key, in place of `key_env`. It is read again when it changes.
    pub(crate) key_file: Option<PathBuf>,
    /// The policies that it may use, as they are named in `policies`; all by default.
    pub(crate) policies: Option<BTreeSet<String>>,
    /// Whether it may refer to anything that is stored under a provider's key, other clients' data included.
    /// By default only a gateway's sole client may.
    pub(crate) stored_state: Option<bool>,
    /// Requests a minute.
    rpm: Option<u64>,
    /// Tokens a minute.
    tpm: Option<u64>,
    /// Requests at once.
    max_in_flight: Option<u32>,
    /// What it may spend, over all policies: one budget or a list.
    #[serde(default)]
    pub(crate) budget: Budgets,
}

impl ClientSettings {
    /// A client without one has each policy's `each_tenant`.
    pub(crate) fn has_own_quota(&self) -> bool {
        let has_limit = self.rpm.is_some() || self.tpm.is_some() || self.max_in_flight.is_some();
        has_limit || !self.budget.is_empty()
    }

    pub(super) fn quota(&self) -> QuotaSettings {
        QuotaSettings {
            rpm: self.rpm,
            tpm: self.tpm,
            max_in_flight: self.max_in_flight,
            budget: self.budget.clone(),
            policies: self.policies.clone(),
        }
    }
}
