//! The real layers over mock providers, on tokio's paused clock, through seeded outages.

mod contender;
mod figures;
mod parallel;
mod provider;
mod resilience;
mod run;
mod scenario;
mod table;
mod targets;
mod timeline;
mod worlds;

use std::{error::Error, fs, path::PathBuf, process::ExitCode};

use clap::Parser;
use llm_stack::config::Settings;

use crate::{
    contender::Contender,
    figures::Figures,
    scenario::Scenario,
    table::{Cell, Row},
    worlds::Survey,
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
    /// One seed and shorter runs against fewer alternatives, and 40 random worlds in place of 200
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
    /// Only the random worlds, and this many of them
    #[arg(long, conflicts_with_all = ["only", "config"])]
    worlds: Option<u64>,
    /// The seed of the first random world
    #[arg(long, default_value_t = 0)]
    seed: u64,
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

fn simulate(arguments: Arguments) -> Result<ExitCode, Box<dyn Error + Send + Sync>> {
    let mut is_met = true;
    if arguments.worlds.is_none() {
        is_met &= run_scenarios(&arguments)?;
    }
    if arguments.only.is_empty() && arguments.config.is_none() {
        let usual_count = if arguments.short { 40 } else { 200 };
        let count = arguments.worlds.unwrap_or(usual_count);
        let survey = Survey::run(arguments.seed..arguments.seed.saturating_add(count))?;
        print!("{survey}");
        is_met &= survey.is_met();
    }
    if arguments.check && !is_met {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns whether every target was met.
fn run_scenarios(arguments: &Arguments) -> Result<bool, Box<dyn Error + Send + Sync>> {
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
    Ok(rows.iter().all(Row::is_met))
}

/// Runs every contender on every seed, a run to a thread.
fn run_row(
    scenario: Scenario,
    contenders: &[Contender],
    seeds: u64,
) -> Result<Row, Box<dyn Error + Send + Sync>> {
    let jobs: Vec<_> = contenders
        .iter()
        .flat_map(|it| (0..seeds).map(move |seed| (it, seed)))
        .collect();
    let results = parallel::map(&jobs, |(contender, seed)| {
        let world = scenario.world(*seed, seeds);
        run::run(&world, contender).map(|trips| Figures::of(&world, &trips))
    });
    let mut results = results.into_iter();
    let mut cells = Vec::new();
    for contender in contenders {
        let runs = results
            .by_ref()
            .take(seeds as usize)
            .collect::<Result<Vec<_>, _>>()?;
        cells.push(Cell {
            contender: contender.clone(),
            figures: runs.into_iter().reduce(Figures::merge).unwrap_or_default(),
        });
    }
    Ok(Row { scenario, cells })
}
