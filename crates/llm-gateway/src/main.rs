//! The command line.

use std::{
    error::Error,
    fs::File,
    io::{self, Write},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, Parser};
use indicatif::{ProgressBar, ProgressStyle};
use llm_gateway::{Config, Gateway, Log, Probe, process_env};
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Retries, fallback, caching, validation and limits for LLM calls, behind the providers' own APIs.
#[derive(Parser)]
#[command(name = "llm-gateway", version)]
enum Command {
    /// Serve until SIGTERM, reloading the file when it changes and on SIGHUP.
    Serve {
        #[command(flatten)]
        file: ConfigFile,
        /// What to log to standard error: off, error, warn or info, which adds a line for each request.
        #[arg(long, value_name = "LEVEL", default_value = "info")]
        log: LevelFilter,
    },
    /// Write a commented starter file.
    Init(ConfigFile),
    /// Fail wherever `serve` would, without serving, and say which callers a chain cannot serve.
    Check(ConfigFile),
    /// Try every route of a policy with an agent's conversation, or with your prompts; fail if a route does.
    Probe {
        #[command(flatten)]
        file: ConfigFile,
        /// The policy whose routes to try, or a model that its pattern matches.
        #[arg(long)]
        policy: String,
        /// How many prompts each route is given at once.
        #[arg(long, default_value = "4")]
        concurrency: NonZeroUsize,
        /// JSON Lines: strings, {"prompt": ..}, chat requests, or {"url": .., "body": ..} for any wire.
        prompts: Option<PathBuf>,
    },
    /// Print the JSON Schema of the configuration file.
    Schema,
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file.
    #[arg(short, long, value_name = "FILE", default_value = "gateway.toml")]
    config: PathBuf,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Command::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> Result<ExitCode, Box<dyn Error + Send + Sync>> {
    let mut out = io::stdout();
    match command {
        Command::Serve { file, log } => {
            let _log = Log::install(log)?;
            llm_gateway::serve(&file.config).await?;
        }
        Command::Init(ConfigFile { config }) => {
            init(&config).map_err(|error| format!("{}: {error}", config.display()))?;
            writeln!(
                out,
                "Wrote {0}. Edit it, then run: llm-gateway serve --config {0}",
                config.display()
            )?;
        }
        Command::Check(ConfigFile { config }) => {
            for note in Gateway::dry_run(Config::read(&config)?, process_env).await? {
                writeln!(out, "note: {note}")?;
            }
            writeln!(out, "{} is valid.", config.display())?;
        }
        Command::Probe {
            file,
            policy,
            concurrency,
            prompts,
        } => {
            let config = Config::read(file.config)?;
            let probe = match prompts {
                Some(prompts) => Probe::new(&config, process_env, &policy, &prompts)?,
                None => Probe::agent(&config, process_env, &policy)?,
            };
            let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} calls, {eta} left")?;
            let bar = ProgressBar::new(probe.calls() as u64).with_style(style);
            bar.tick();
            let findings = probe.run(concurrency, || bar.inc(1)).await;
            bar.finish_and_clear();
            write!(out, "{findings}")?;
            if !findings.passed() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Schema => out.write_all(Config::schema().as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn init(file: &Path) -> io::Result<()> {
    File::create_new(file)?.write_all(llm_gateway::STARTER.as_bytes())
}
