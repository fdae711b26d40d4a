//! Measures llm-stack beside its peers, in one run, and prints each ratio beside its goal. It needs Linux.

mod backing;
mod features;
mod gateway;
mod library;
mod load;
#[path = "../../src/nested.rs"]
mod nested;
mod policy;
mod posts;
mod provider;
mod real;
mod requests;
mod resilience;
mod servers;
mod table;
mod timing;
mod upstream;

use std::{
    error::Error,
    fmt::Display,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::{Parser, ValueEnum, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::{
    policy::Case,
    servers::Server,
    table::Table,
    timing::{Job, Timer},
    upstream::Upstream,
};

type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

/// Measures llm-stack beside its peers. Tables go to standard output, progress to standard error.
///
/// The parts over HTTP need nginx, wrk, redis-server, and a Python with tensorzero, named in LLM_STACK_PYTHON.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// The parts to run; all by default.
    parts: Vec<Part>,
    /// Only the rows whose name holds this text.
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// How many times the contenders take turns. Each figure is the median.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    rounds: u8,
    /// The length of one turn under wrk. A turn in process takes a fifth of that.
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    seconds: u8,
    /// Requests for the part `real`, one to a line: {"url": "/v1/messages", "body": {..}}
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    /// A gateway to measure, instead of building one.
    #[arg(long, value_name = "PROGRAM")]
    gateway: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
enum Part {
    /// The whole stack in process, beside tower-resilience
    Stack,
    /// Retry, breaker and timeout on a user's own types, beside tower-resilience
    OwnTypes,
    /// Two threads against one
    Threads,
    /// Invalidating cached answers
    Invalidation,
    /// The gateway beside nginx and TensorZero
    Requests,
    /// The same with the provider on TLS and HTTP/2
    Tls,
    /// The same from each wire to each wire
    Translation,
    /// The same for the requests in a file
    Real,
    /// The same for each streamed token
    Streams,
    /// The gateway's memory
    Memory,
    /// Time and memory up to 10 MB
    Growth,
    /// Every other feature, once
    Features,
}

impl Part {
    fn is_over_http(self) -> bool {
        self >= Self::Requests
    }

    fn measure(self, run: &Run) -> Result<Table> {
        match self {
            Self::Stack => library::whole_stack(run),
            Self::OwnTypes => library::own_types(run),
            Self::Threads => library::threads(run),
            Self::Invalidation => features::invalidation(run),
            Self::Requests => gateway::requests(run),
            Self::Tls => gateway::over_tls(run),
            Self::Translation => gateway::translation(run),
            Self::Real => real::requests(run),
            Self::Streams => gateway::streams(run),
            Self::Memory => gateway::memory(run),
            Self::Growth => gateway::growth(run),
            Self::Features => features::each(run),
        }
    }
}

/// What the parts share.
struct Run {
    options: Options,
    timer: Timer,
    provider: Upstream,
    folder: TempDir,
}

impl Run {
    fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn span(&self) -> Duration {
        Duration::from_secs(self.options.seconds.into())
    }

    fn chosen<T: Display>(&self, rows: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let rows = rows
            .into_iter()
            .filter(|row| row.to_string().contains(&self.options.only));
        rows.inspect(|row| eprintln!("Measuring {row}"))
    }

    fn gateway(&self, case: Case) -> Result<Server> {
        self.gateway_on(case, None)
    }

    fn gateway_on(&self, case: Case, redis: Option<&Server>) -> Result<Server> {
        Server::gateway(
            self.options
                .gateway
                .as_ref()
                .ok_or("no gateway was built")?,
            case,
            &self.provider,
            redis,
        )
    }

    /// Has the contenders take turns, so that a slow spell of the machine hits them alike.
    fn medians<T, const N: usize>(
        &self,
        contenders: &[T; N],
        measure: impl Fn(&T) -> Result<f64>,
    ) -> Result<[f64; N]> {
        let mut all = [const { Vec::new() }; N];
        for _ in 0..self.options.rounds {
            for (contender, figures) in contenders.iter().zip(&mut all) {
                figures.push(measure(contender)?);
            }
        }
        Ok(all.map(|mut figures| {
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        }))
    }

    fn time<const N: usize>(&self, row: impl Display, jobs: &[(&str, Job); N]) -> Result<[f64; N]> {
        self.medians(jobs, |(name, job)| {
            self.timer.time(self, &format!("{row}: {name}"), job)
        })
    }
}

fn main() -> ExitCode {
    run(Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(mut options: Options) -> Result<()> {
    let parts = if options.parts.is_empty() {
        Part::value_variants().into()
    } else {
        options.parts.clone()
    };
    if parts.iter().any(|part| part.is_over_http()) {
        servers::require_programs()?;
        options.gateway = Some(options.gateway.map_or_else(build_gateway, Ok)?);
        let files = getrlimit(Resource::Nofile);
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: files.maximum,
                ..files
            },
        )?;
    }
    // criterion prints its progress to standard output.
    let mut tables = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdout(io::stderr())?;

    let timer = Timer::new()?;
    let folder = TempDir::new()?;
    let provider = timer.runtime.block_on(Upstream::start(folder.path()))?;
    let run = Run {
        options,
        timer,
        provider,
        folder,
    };
    parts
        .into_iter()
        .try_for_each(|part| Ok(write!(tables, "{}", part.measure(&run)?)?))
}

fn build_gateway() -> Result<PathBuf> {
    let mut cargo = nested::cargo();
    if !cargo
        .args([
            "build",
            "--release",
            "--package=bench",
            "--package=llm-gateway",
        ])
        .status()?
        .success()
    {
        return Err("the gateway did not build".into());
    }
    Ok(std::env::current_exe()?.with_file_name("../release/llm-gateway"))
}
