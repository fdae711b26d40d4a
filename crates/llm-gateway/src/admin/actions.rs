//! What an operator can do to the cache and the circuits.

use llm_stack::{Failure, Selector};
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{invalid, not_found};
use crate::setup::Setup;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Selection {
    #[serde(default)]
    all: bool,
    policy: Option<String>,
    client: Option<String>,
    label: Option<String>,
}

pub(super) async fn invalidate(setup: &Setup, selection: Selection) -> Result<Value, Failure> {
    let selector = selection.into_selector(setup)?;
    tracing::warn!(?selector, "an operator invalidated cached answers");
    let invalidator = setup.lasting.shared.invalidator();
    invalidator.invalidate(selector).await?;
    Ok(json!({ "invalidated": true }))
}

impl Selection {
    /// A misspelt name is an error, since it would otherwise report success and leave the answers in place.
    fn into_selector(self, setup: &Setup) -> Result<Selector, Failure> {
        let is_narrowed = self.policy.is_some() || self.client.is_some() || self.label.is_some();
        if self.all == is_narrowed {
            return Err(invalid(
                r#"give either "all": true, or any of "policy", "client" and "label""#,
            ));
        }
        let mut selector = Selector::all();
        if let Some(policy) = self.policy {
            if !setup.policies.contains_key(&policy) {
                return Err(not_found("the configuration has no such policy"));
            }
            selector = selector.policy(policy);
        }
        if let Some(client) = self.client {
            if !setup.config.clients.contains_key(&client) {
                return Err(not_found("the configuration has no such client"));
            }
            selector = selector.tenant(client);
        }
        if let Some(label) = self.label {
            let pair = label.split_once('=').filter(|_| !label.contains(','));
            let (name, value) =
                pair.ok_or_else(|| invalid(r#""label" takes one label, such as "snapshot=42""#))?;
            selector = selector.label(name.trim(), value.trim());
        }
        Ok(selector)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    route: String,
}

/// Does `change` to a route's circuit.
pub(super) fn set_circuit(
    setup: &Setup,
    Target { route }: Target,
    change: fn(&llm_stack::Circuits, &str),
) -> Result<Value, Failure> {
    if !setup.routes().contains(route.as_str()) {
        return Err(not_found("no policy has that route"));
    }
    let circuits = setup.lasting.shared.circuits();
    change(circuits, &route);
    let circuit = circuits.status(&route).state.as_str();
    tracing::warn!(route, circuit, "an operator set a circuit");
    Ok(json!({ "route": route, "circuit": circuit }))
}
