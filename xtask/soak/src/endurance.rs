//! Runs the gateway under load, faults and reloads, checks every answer, and looks for leaks.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    path::Path,
    time::Duration,
};

use fastrand::Rng;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    Result, audit,
    caller::{Caller, Record},
    clock::Clock,
    config, connection,
    gateway::Gateway,
    plan::{Load, Plan},
    providers::{self, Provider},
    tally::Tally,
};

const CALLERS: usize = 256;
/// Requests go out in so many bursts a second, so that some meet in flight.
const BURSTS: u64 = 50;
const RELOAD_EVERY: Duration = Duration::from_secs(4);
/// With fewer requests, the cache is still filling in the second half of the run.
const ENOUGH_TO_JUDGE_MEMORY: u64 = 1_000_000;

pub(crate) async fn run(binary: &Path, load: Load) -> Result<()> {
    let mut random = Rng::with_seed(load.seed);
    let providers = providers::start(&mut random)?;
    let gateway = Gateway::start(binary, &config::endurance(&providers, 0))?;
    let sockets_at_start = gateway.sockets()?;
    let started = Instant::now();

    let tally = RefCell::default();
    let mut memory = Vec::new();
    let mut reloads = 0;
    let clock = Clock::new();
    tokio::select! {
        never = clock.run() => match never {},
        () = send_all(load, &clock, &gateway, &tally, random) => {}
        Err(error) = watch(&gateway, &tally, &mut memory) => return Err(error),
        Err(error) = reload(&gateway, &providers, &mut reloads) => return Err(error),
    }
    let tally = tally.into_inner();
    let floors = audit::floors(&memory);
    let calls: usize = providers.iter().map(|provider| provider.mock.calls()).sum();
    println!(
        "{} requests in {:.0?}, {calls} provider calls, {reloads} reloads",
        tally.requests,
        started.elapsed()
    );
    println!(
        "{tally}\nThis program itself stalled for {:.1?}.",
        started.elapsed().saturating_sub(clock.now())
    );
    let peak = memory.iter().copied().fold(0.0, f64::max);
    println!("Resident MB: at most {peak:.0}, and in each fifth at least {floors:.0?}");

    audit::no_leaks(&gateway, providers, sockets_at_start).await?;
    println!("No permit, call, buffer or socket leaked.");
    gateway.check_no_panic()?;
    if !tally.violations.is_empty() {
        Err("there were violations".into())
    } else if tally.answered < tally.requests * 3 / 4 {
        Err("under three quarters of the requests were answered".into())
    } else if tally.requests < load.requests() {
        Err("this machine did not keep the rate".into())
    } else if tally.requests < ENOUGH_TO_JUDGE_MEMORY {
        println!("Endurance passed, in too short a run to judge memory.");
        Ok(())
    } else if audit::is_flat(&floors) {
        println!("Endurance passed.");
        Ok(())
    } else {
        Err("memory grew".into())
    }
}

async fn send_all(
    load: Load,
    clock: &Clock,
    gateway: &Gateway,
    tally: &RefCell<Tally>,
    mut random: Rng,
) {
    let started = Instant::now();
    let next = Cell::new(0);
    let limit = Duration::from_secs(load.seconds.into()) * 3 / 2;
    let call = async |mut random: Rng| {
        let mut caller = Caller::new(clock, gateway.address, load.slack);
        while next.get() < load.requests() && started.elapsed() < limit {
            let serial = next.replace(next.get() + 1);
            let burst = serial * BURSTS / u64::from(load.rate);
            sleep_until(started + Duration::from_millis(burst * 1000 / BURSTS)).await;
            let plan = Plan::random(serial, &mut random);
            let mut record = Record::default();
            let verdict = caller.ask(&plan, &mut record).await;
            tally.borrow_mut().add(&plan, record, verdict);
        }
    };
    (0..CALLERS)
        .map(|_| call(random.fork()))
        .collect::<FuturesUnordered<_>>()
        .collect()
        .await
}

/// Samples memory each second, and shows progress.
async fn watch(
    gateway: &Gateway,
    tally: &RefCell<Tally>,
    memory: &mut Vec<f64>,
) -> Result<Infallible> {
    loop {
        sleep(Duration::from_secs(1)).await;
        let resident = gateway.resident_mb()?;
        memory.push(resident);
        if memory.len().is_multiple_of(30) {
            let (requests, sockets) = (tally.borrow().requests, gateway.sockets()?);
            eprintln!("{requests} requests, {resident:.0} MB, {sockets} sockets");
        }
    }
}

/// Changes the file again and again, every fifth time to one that must be refused.
async fn reload(gateway: &Gateway, providers: &[Provider], done: &mut usize) -> Result<Infallible> {
    loop {
        sleep(RELOAD_EVERY).await;
        let generation = *done + 1;
        let (toml, address, path, sign) = if generation.is_multiple_of(5) {
            (
                "[policies".into(),
                gateway.admin,
                "/metrics",
                "llm_gateway_config_current 0".into(),
            )
        } else {
            let policy = format!("\"generation-{generation}\"");
            (
                config::endurance(providers, generation),
                gateway.address,
                "/v1/models",
                policy,
            )
        };
        gateway.rewrite(&toml)?;
        audit::expect("a changed file went unnoticed", async || {
            Ok(connection::get(address, path).await?.contains(&sign))
        })
        .await?;
        *done = generation;
    }
}
