//! The soak test. `docs/endurance.md` says what it does.

mod audit;
mod bill;
mod caller;
mod clock;
mod config;
mod connection;
mod endurance;
mod gateway;
mod heard;
mod hostile;
mod isolation;
#[path = "../../src/nested.rs"]
mod nested;
mod plan;
mod proof;
mod providers;
mod tally;
mod verdict;

use std::{error::Error, path::PathBuf, process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum, value_parser};

use crate::{hostile::Attack, plan::Load};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// Runs the gateway under load and faults, on loopback, and checks every answer. It needs Linux.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// Runs only this part.
    #[arg(long)]
    only: Option<Part>,
    /// The hostile tenant tries only this attack, to find out which one hurts. It can be repeated.
    #[arg(long, default_values_t = Attack::value_variants().to_vec(), value_enum)]
    attack: Vec<Attack>,
    /// How long the load lasts. Each of the two runs of the isolation part takes a tenth of that.
    /// A machine that cannot keep the rate gets half as long again.
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Requests a second. The isolation part sends a quarter of that.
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Faults, reloads and leaks.
    Endurance,
    /// A hostile tenant, and providers that keep their own bill.
    Isolation,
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
    let binary = options.gateway.map_or_else(gateway::build, Ok)?;
    let load = Load {
        seconds: options.seconds,
        rate: options.rate,
        slack: Duration::from_millis(options.slack_ms.into()),
        seed: options.seed,
    };
    if options.only != Some(Part::Isolation) {
        endurance::run(&binary, load).await?;
    }
    if options.only != Some(Part::Endurance) {
        // Latencies mean something only while the machine has time to spare.
        let light = Load {
            seconds: load.seconds.div_ceil(10).max(5),
            rate: load.rate.div_ceil(4),
            ..load
        };
        isolation::run(&binary, light, &options.attack).await?;
    }
    Ok(())
}
