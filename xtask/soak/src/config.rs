//! The gateway's file.

use std::time::Duration;

use crate::{
    bill::{CACHED_INPUT_PRICE, INPUT_PRICE, OUTPUT_PRICE},
    providers::Provider,
};

pub(crate) const DEADLINE: Duration = Duration::from_secs(2);
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const DEGRADED: &str = "Please try again later.";
pub(crate) const SHARED_POLICY: &str = "shared";
pub(crate) const POLICIES: [&str; 4] = ["plain", "cached", "hedged", "persistent"];

pub(crate) const ROUTE_PERMITS: usize = 128;
pub(crate) const TENANT_PERMITS: usize = 64;
const TENANT_USD: u64 = 3000;
/// Tenants below this number have limits that seldom bind.
pub(crate) const TENANTS: u64 = 4;
/// The tenant who runs into a rate limit, and then out of budget.
pub(crate) const THRIFTY: u64 = TENANTS;
/// The tenant with no limits, who counts the routes' permits.
pub(crate) const AUDITOR: u64 = TENANTS + 1;
pub(crate) const HOSTILE: u64 = TENANTS + 2;

/// The name of a tenant's key variable, and the key too.
pub(crate) fn key(tenant: u64) -> String {
    format!("SOAK_KEY_OF_TENANT_{tenant}")
}

/// One policy with the default settings, and a buffer and a budget that all tenants share.
pub(crate) fn isolation(providers: &[Provider], budget_usd: f64) -> String {
    let mut text = "listen = '127.0.0.1:0'
        admin_listen = '127.0.0.1:0'
        max_request_bytes = 4_000_000
        max_buffered_bytes = 32_000_000\n"
        .to_owned();
    let price = format!(
        "input = {INPUT_PRICE}, cached_input = {CACHED_INPUT_PRICE}, output = {OUTPUT_PRICE}"
    );
    for Provider { name, base_url, .. } in providers {
        text += &format!(
            "providers.{name} = {{ wire = '{name}', base_url = '{base_url}' }}
            routes.'{name}/m'.price = {{ {price} }}\n"
        );
    }
    for tenant in (0..TENANTS).chain([HOSTILE]) {
        text += &format!(
            "clients.tenant-{tenant} = {{ key_env = '{}', max_in_flight = {TENANT_PERMITS}, budget = {{ usd = {TENANT_USD}, per = 'month' }} }}\n",
            key(tenant)
        );
    }
    let chain = chain(providers);
    text + &format!(
        "policies.{SHARED_POLICY} = {{ chain = {chain:?}, budget = {{ usd = {budget_usd}, per = 'month' }} }}\n"
    )
}

fn chain(providers: &[Provider]) -> Vec<String> {
    providers
        .iter()
        .map(|provider| format!("{}/m", provider.name))
        .collect()
}

/// Each generation has other chains and numbers, and a policy that is named after it.
pub(crate) fn endurance(providers: &[Provider], generation: usize) -> String {
    let [deadline, idle, patience] =
        [DEADLINE, IDLE_TIMEOUT, CLIENT_TIMEOUT].map(humantime::format_duration);
    let mut text = format!(
        "listen = '127.0.0.1:0'\nadmin_listen = '127.0.0.1:0'\nclient_timeout = '{patience}'\n"
    );
    let rpm = 1_000_000 + generation;

    for Provider { name, base_url, .. } in providers {
        text += &format!(
            "providers.{name} = {{ wire = '{name}', base_url = '{base_url}' }}
            routes.'{name}/m' = {{ rpm = {rpm}, max_in_flight = {ROUTE_PERMITS}, price = {{ input = {INPUT_PRICE}, output = {OUTPUT_PRICE} }} }}
            policies.{name}.chain = ['{name}/m']\n"
        );
    }
    for tenant in 0..=AUDITOR {
        let quota = match tenant {
            AUDITOR => String::new(),
            THRIFTY => ", rpm = 300, budget = { tokens = 40_000, per = 'month' }".into(),
            _ => format!(
                ", rpm = {rpm}, tpm = {rpm}000, max_in_flight = {TENANT_PERMITS}, budget = {{ usd = {TENANT_USD}, per = 'month' }}"
            ),
        };
        text += &format!(
            "clients.tenant-{tenant} = {{ key_env = '{}'{quota} }}\n",
            key(tenant)
        );
    }

    let mut chain = chain(providers);
    chain.rotate_left(generation / 4 % providers.len());
    text += &format!("policies.generation-{generation}.chain = {chain:?}\n");
    let cache = format!(
        "cache = {{ ttl = '{}s', stale_if_error = '1m' }}",
        2 + generation % 3
    );
    let extras = [
        "budget = { usd = 1e6, per = 'month' }".into(),
        cache.clone(),
        format!("hedge = '15ms'\ndegrade.text = '{DEGRADED}'\n{cache}"),
        "preset = 'persistent'\nvalidate.min_chars = 5".into(),
    ];
    for (name, extra) in POLICIES.iter().zip(extras) {
        chain.rotate_left(1);
        text += &format!(
            "[policies.{name}]
            chain = {chain:?}
            deadline = '{deadline}'
            idle_timeout = '{idle}'
            retry.base = '20ms'
            breaker.cooldown = '1s'
            {extra}\n"
        );
    }
    text
}
