//! The real layers over mock providers, on tokio's paused clock, through seeded outages.

mod contender;
mod figures;
mod provider;
mod resilience;
mod run;
mod scenario;
mod table;
mod targets;
mod timeline;

use std::{
    error::Error,
    fs,
    path::PathBuf,
    process::ExitCode,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use clap::Parser;
use llm_stack::config::Settings;
use parking_lot::Mutex;

use crate::{
    contender::Contender,
    figures::Figures,
    scenario::Scenario,
    table::{Cell, Row},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(
    bin_name = "cargo xtask simulate",
    about = "Runs policies through simulated outages"
)]
struct Arguments {
    /// Exit with an error if the stack, or your policy, misses a scenario's target
    #[arg(long)]
    check: bool,
    /// One seed and shorter runs, against fewer alternatives
    #[arg(long)]
    short: bool,
    /// A configuration file with a policy of your own to run beside the defaults
    #[arg(long, requires = "policy")]
    config: Option<PathBuf>,
    /// The policy in that file; its first route plays the primary
    #[arg(long, requires = "config")]
    policy: Option<String>,
    /// Only these scenarios
    #[arg(long, value_parser = scenario::names(), value_delimiter = ',')]
    only: Vec<String>,
    /// The folder for the SVG timelines
    #[arg(long, default_value = "target/simulate")]
    out: PathBuf,
}

fn main() -> ExitCode {
    simulate(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn simulate(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let mut contenders = vec![Contender::Defaults, Contender::Persistent];
    if let (Some(config), Some(policy)) = (&arguments.config, &arguments.policy) {
        contenders.push(
            Contender::own(Settings::from_file(config)?, policy)
                .map_err(|it| it.in_file(config))?,
        );
    }
    contenders.extend(Contender::alternatives(
        arguments.short || arguments.config.is_some(),
    ));
    let mut scenarios = scenario::all(arguments.short);
    let is_complete = arguments.only.is_empty();
    scenarios
        .retain(|scenario| is_complete || arguments.only.iter().any(|name| name == scenario.name));

    fs::create_dir_all(&arguments.out)?;
    let mut rows = Vec::new();
    for scenario in scenarios {
        let row = run_row(scenario, &contenders, if arguments.short { 1 } else { 5 })?;
        print!("{row}");
        fs::write(
            arguments.out.join(format!("{}.svg", row.scenario.name)),
            timeline::draw(&row),
        )?;
        rows.push(row);
    }
    if is_complete {
        print!("{}", table::Sums::of(&rows));
    }
    println!("Timelines are in {}.", arguments.out.display());
    Ok(if rows.iter().all(Row::is_met) || !arguments.check {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Runs every contender on every seed, a run to a thread.
fn run_row(
    scenario: Scenario,
    contenders: &[Contender],
    seeds: u64,
) -> Result<Row, Box<dyn Error>> {
    let jobs: Vec<_> = contenders
        .iter()
        .flat_map(|it| (0..seeds).map(move |seed| (it, seed)))
        .collect();
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                loop {
                    let at = next.fetch_add(1, Relaxed);
                    let Some((contender, seed)) = jobs.get(at) else {
                        break;
                    };
                    let world = scenario.world(*seed, seeds);
                    let figures =
                        run::run(&world, contender).map(|trips| Figures::of(&world, &trips));
                    results.lock().push((at, figures));
                }
            });
        }
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(at, _)| *at);
    let mut results = results.into_iter().map(|(_, figures)| figures);
    let mut cells = Vec::new();
    for contender in contenders {
        let runs = results
            .by_ref()
            .take(seeds as usize)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|it| it.to_string())?;
        cells.push(Cell {
            contender: contender.clone(),
            figures: runs.into_iter().reduce(Figures::merge).unwrap_or_default(),
        });
    }
    Ok(Row { scenario, cells })
}
