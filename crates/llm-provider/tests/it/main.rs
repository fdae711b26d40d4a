//! Tests of the public API.

mod answers;
#[cfg(feature = "client")]
mod backend;
#[cfg(feature = "cloud")]
mod clouds;
#[cfg(feature = "client")]
mod codings;
#[cfg(feature = "client")]
mod connections;
mod keys;
mod models;
mod prompt_cache;
mod reasoning;
mod requests;
mod rig;
mod schemas;
#[cfg(feature = "client")]
mod servers;
mod tokens;
