//! The project's own commands. Those that need an optimised build are crates in the folders beside this one.

mod api;
mod cargo;
mod demo;
mod nested;

use std::{error::Error, process::ExitCode};

use clap::Parser;

use crate::cargo::Arguments;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's own commands")]
enum Command {
    /// Writes the snapshots of the public API
    Api(api::Api),
    /// Shows what a bare client and the stack get from failing providers
    Demo(demo::Demo),
    /// Measures the library and the gateway beside their peers
    #[command(disable_help_flag = true)]
    Bench(Arguments),
    /// Runs policies through simulated outages, on a paused clock
    #[command(disable_help_flag = true)]
    Simulate(Arguments),
    /// Runs the gateway under load and faults for ten minutes, and checks every answer
    #[command(disable_help_flag = true)]
    Soak(Arguments),
    /// Measures the semantic cache, with the default local models, on a file of labelled questions
    #[command(disable_help_flag = true)]
    SemanticEval(Arguments),
}

fn main() -> ExitCode {
    let result: Result<ExitCode, Box<dyn Error>> = match Command::parse() {
        Command::Api(api) => api.run(),
        Command::Demo(demo) => demo.run(),
        Command::Bench(arguments) => arguments.pass_to(&["--package", "bench", "--release"]),
        Command::Simulate(arguments) => {
            arguments.pass_to(&["--package", "simulate", "--profile", "fast"])
        }
        Command::Soak(arguments) => arguments.pass_to(&["--package", "soak", "--profile", "fast"]),
        Command::SemanticEval(arguments) => arguments.pass_to(&[
            "--package=llm-semantic",
            "--example=eval",
            "--features=local",
            "--profile=fast",
        ]),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
