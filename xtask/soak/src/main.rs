//! The soak test. `docs/endurance.md` says what it does and what it found.

mod audit;
mod caller;
mod clock;
mod config;
mod connection;
mod gateway;
mod heard;
#[path = "../../src/nested.rs"]
mod nested;
mod plan;
mod proof;
mod providers;
mod tally;
mod verdict;

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    error::Error,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{Parser, value_parser};
use fastrand::Rng;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    caller::{Caller, Record},
    clock::Clock,
    gateway::Gateway,
    plan::Plan,
    providers::Provider,
    tally::Tally,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

const CALLERS: usize = 256;
/// Requests go out in so many bursts a second, so that some meet in flight.
const BURSTS: u64 = 50;
const RELOAD_EVERY: Duration = Duration::from_secs(4);
/// With fewer requests, the cache is still filling in the second half of the run.
const ENOUGH_TO_JUDGE_MEMORY: u64 = 1_000_000;

/// Runs the gateway under load and faults, on loopback, and checks every answer. It needs Linux.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How long the load lasts. A machine that cannot keep the rate gets half as long again.
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Requests a second.
    #[arg(long, default_value_t = 1700, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// How long after a deadline a response may arrive, for the time that a busy machine takes to deliver it.
    #[arg(long, default_value_t = 500)]
    slack_ms: u32,
    /// Seeds the requests and the faults. How they interleave still varies.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The gateway's binary; by default it is built.
    #[arg(long, value_name = "FILE")]
    gateway: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<()> {
    let binary = options.gateway.clone().map_or_else(gateway::build, Ok)?;
    let mut random = Rng::with_seed(options.seed);
    let providers = providers::start(&mut random)?;
    let gateway = Gateway::start(&binary, &config::toml(&providers, 0))?;
    let (sockets_at_start, started) = (gateway.sockets()?, Instant::now());

    let (tally, mut memory, mut reloads) = (RefCell::default(), Vec::new(), 0);
    let clock = Clock::new();
    tokio::select! {
    never = clock.run() => match never {},
            () = load(&options, &clock, &gateway, &tally, random) => {}
            Err(error) = watch(&gateway, &tally, &mut memory) => return Err(error),
            Err(error) = reload(&gateway, &providers, &mut reloads) => return Err(error),
        }
    let (tally, floors) = (tally.into_inner(), audit::floors(&memory));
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
    if let Some(line) = gateway.panic() {
        Err(format!("the gateway panicked: {line}").into())
    } else if !tally.violations.is_empty() {
        Err("there were violations".into())
    } else if tally.answered < tally.requests * 3 / 4 {
        Err("under three quarters of the requests were answered".into())
    } else if tally.requests < options.requests() {
        Err("this machine did not keep the rate".into())
    } else if tally.requests < ENOUGH_TO_JUDGE_MEMORY {
        println!("Passed, in too short a run to judge memory.");
        Ok(())
    } else if audit::is_flat(&floors) {
        println!("Passed.");
        Ok(())
    } else {
        Err("memory grew".into())
    }
}

impl Options {
    fn requests(&self) -> u64 {
        u64::from(self.seconds) * u64::from(self.rate)
    }
}

async fn load(
    options: &Options,
    clock: &Clock,
    gateway: &Gateway,
    tally: &RefCell<Tally>,
    mut random: Rng,
) {
    let (started, next) = (Instant::now(), Cell::new(0));
    let limit = Duration::from_secs(options.seconds.into()) * 3 / 2;
    let call = async |mut random: Rng| {
        let mut caller = Caller::new(
            clock,
            gateway.address,
            Duration::from_millis(options.slack_ms.into()),
        );
        while next.get() < options.requests() && started.elapsed() < limit {
            let serial = next.replace(next.get() + 1);
            let burst = serial * BURSTS / u64::from(options.rate);
            sleep_until(started + Duration::from_millis(burst * 1000 / BURSTS)).await;
            let (plan, mut record) = (Plan::random(serial, &mut random), Record::default());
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
                config::toml(providers, generation),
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
