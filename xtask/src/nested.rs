//! Cargo, called from a program that Cargo runs.

use std::{env, process::Command};

/// Without the variables that describe this program's package. ring's build script watches them, so they would have
/// it, and all that depends on it, built again each time.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in
        names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo
}
