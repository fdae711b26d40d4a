//! Measures the semantic cache, with the default local models, beside plain cosine thresholds.

mod models;
mod pairs;
mod samples;
mod stream;

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode};

use clap::Parser;
use llm_semantic::ModelError;

use crate::{models::Models, samples::Samples};

/// Counts the right and wrong hits of the semantic cache on labelled questions.
#[derive(Parser)]
#[command(name = "semantic-eval")]
struct Arguments {
    /// A CSV or TSV file. With the columns `text`, `category` and optionally `answer`, its questions are asked
    /// through one cache. With `a`, `b` and `same` (1 or 0), each pair is asked through an empty one.
    file: PathBuf,
    /// Use only this many rows, picked at random.
    #[arg(long)]
    count: Option<NonZeroUsize>,
    /// The seed of the random order.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Keep the order of the file, as for a log of real traffic.
    #[arg(long, conflicts_with = "seed")]
    in_order: bool,
}

impl Arguments {
    fn pick<T>(&self, mut rows: Vec<T>) -> Vec<T> {
        if !self.in_order {
            fastrand::Rng::with_seed(self.seed).shuffle(&mut rows);
        }
        rows.truncate(self.count.map_or(usize::MAX, usize::from));
        rows
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match evaluate(&Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn evaluate(arguments: &Arguments) -> Result<(), ModelError> {
    let samples = std::fs::read(&arguments.file)
        .map_err(|error| error.to_string())
        .and_then(|file| samples::parse(&file))
        .map_err(|cause| format!("{}: {cause}", arguments.file.display()))?;
    let models = Models::load()?;
    match samples {
        Samples::Pairs(rows) => pairs::evaluate(&models, &arguments.pick(rows)).await,
        Samples::Stream(rows) => stream::evaluate(&models, &arguments.pick(rows)).await,
    }
}
