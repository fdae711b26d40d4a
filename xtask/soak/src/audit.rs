//! Looks for leaks, once the load is over.

use std::time::Duration;

use llm_mock::Reply;
use tokio::time::{Instant, sleep};

use crate::{
    Result,
    config::{AUDITOR, ROUTE_PERMITS, TENANT_PERMITS, TENANTS},
    connection::{self, Connection},
    gateway::Gateway,
    plan::Plan,
    providers::Provider,
};

/// Waits a while for `holds`, and fails with `otherwise`.
pub(crate) async fn expect(
    otherwise: &str,
    mut holds: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    while !holds().await? {
        if started.elapsed() > Duration::from_secs(10) {
            return Err(otherwise.into());
        }
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

pub(crate) async fn no_leaks(
    gateway: &Gateway,
    providers: Vec<Provider>,
    sockets_at_start: usize,
) -> Result<()> {
    for provider in &providers {
        no_open_call(provider).await?;
        close_circuit(gateway, provider).await?;
        take_permits(gateway, provider, AUDITOR, ROUTE_PERMITS).await?;
    }
    for tenant in 0..TENANTS {
        take_permits(gateway, &providers[0], tenant, TENANT_PERMITS).await?;
        no_reservation(gateway, tenant).await?;
    }
    let metrics = connection::get(gateway.admin, "/metrics").await?;
    for of in ["requests", "answers"] {
        if !metrics
            .lines()
            .any(|line| line == format!("llm_gateway_buffered_bytes{{of=\"{of}\"}} 0"))
        {
            return Err(format!("{of} still count as buffered").into());
        }
    }
    // This closes the connections that the gateway keeps for reuse.
    drop(providers);
    expect("a socket leaked", async || {
        Ok(gateway.sockets()? == sockets_at_start)
    })
    .await
}

async fn no_open_call(provider: &Provider) -> Result<()> {
    let otherwise = format!("a call to {} outlived its caller", provider.name);
    expect(&otherwise, async || Ok(provider.mock.in_flight() == 0)).await
}

/// By answers alone, which a leaked probe would prevent.
async fn close_circuit(gateway: &Gateway, provider: &Provider) -> Result<()> {
    provider.mock.play([Reply::text("Well again.")]);
    let closed = format!("llm_circuit_open{{route=\"{}/m\"}} 0", provider.name);
    expect(
        &format!("the circuit of {} stays open", provider.name),
        async || {
            Connection::open(gateway.address)
                .await?
                .send(Plan::plain(AUDITOR, provider.name).request()?)
                .await?;
            Ok(connection::get(gateway.admin, "/metrics")
                .await?
                .contains(&closed))
        },
    )
    .await
}

/// Sends more calls than there are permits to a provider that answers none. Exactly `permits` must arrive.
async fn take_permits(
    gateway: &Gateway,
    provider: &Provider,
    tenant: u64,
    permits: usize,
) -> Result<()> {
    provider.mock.play([Reply::hang()]);
    let mut callers = tokio::task::JoinSet::new();
    for _ in 0..permits + 4 {
        let mut connection = Connection::open(gateway.address).await?;
        let request = Plan::plain(tenant, provider.name).request()?;
        callers.spawn(async move { connection.send(request).await.is_ok() });
    }
    let whose = format!("tenant {tenant} on {}", provider.name);
    expect(&format!("a permit leaked: {whose}"), async || {
        Ok(provider.mock.in_flight() >= permits)
    })
    .await?;
    sleep(Duration::from_millis(200)).await;
    if provider.mock.in_flight() > permits {
        return Err(format!("a permit was given back twice: {whose}").into());
    }
    callers.shutdown().await;
    no_open_call(provider).await
}

async fn no_reservation(gateway: &Gateway, tenant: u64) -> Result<()> {
    let otherwise = format!("a reservation of tenant {tenant} leaked");
    expect(&otherwise, async || {
        Ok(gateway.budget(tenant).await?.reserved == 0.0)
    })
    .await
}

/// The least memory in each fifth of the run. Large answers come and go above it, and a leak raises it.
pub(crate) fn floors(samples: &[f64]) -> Vec<f64> {
    let fifths = samples.chunks(samples.len().div_ceil(5).max(1));
    fifths
        .map(|fifth| fifth.iter().copied().fold(f64::INFINITY, f64::min))
        .collect()
}

/// The cache is full before the middle of a run. From then on, memory may vary by a tenth.
pub(crate) fn is_flat(floors: &[f64]) -> bool {
    matches!(floors, [_, _, middle, _, last] if *last <= middle * 1.1)
}
