//! Hands a command on to another program of the workspace.

use std::{error::Error, ffi::OsString, process::ExitCode};

/// Everything after the command's name, `--help` included.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Arguments {
    /// Runs `cargo run` with `target`, and the program with these arguments.
    pub(crate) fn pass_to(self, target: &[&str]) -> Result<ExitCode, Box<dyn Error>> {
        let mut cargo = crate::nested::cargo();
        let status = cargo
            .arg("run")
            .args(target)
            .arg("--")
            .args(self.arguments)
            .status()?;
        Ok(if status.success() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
