//! llm-stack as an HTTP gateway, for programs in any language. The binary `llm-gateway` is a thin shell
//! around this library, which also starts a [`Gateway`] inside a test or another program. To mount one in a
//! server of your own, or to wrap it in middleware, use [`GatewayService`].
//!
//! ```
//! use llm_gateway::{Config, Gateway};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), llm_gateway::ConfigError> {
//! let config = Config::parse(
//!     r#"
//!     listen = "127.0.0.1:0"
//!     providers.local = { wire = "openai", base_url = "http://127.0.0.1:8000/v1" }
//!     policies.support.chain = ["local/qwen3"]
//!     "#,
//! )?;
//! let gateway = Gateway::start(config, llm_gateway::process_env).await?;
//! println!("Point an SDK at http://{}/v1 and ask for the model `support`.", gateway.address());
//! gateway.shutdown().await;
//! # Ok(()) }
//! ```

mod access;
mod admin;
mod clients;
mod config;
mod data;
mod gateway;
mod history;
mod log;
mod pattern;
mod probe;
mod process;
mod redis;
mod secrets;
mod server;
mod service;
mod setup;
mod share;
mod state;
mod upload;
mod workers;

pub use llm_stack::ConfigError;

pub use crate::{
    config::Config,
    data::ResponseBody,
    gateway::Gateway,
    process::serve,
    service::{AdminService, GatewayService},
};
// These are for the binary.
#[doc(hidden)]
pub use crate::{
    log::Log,
    probe::{Findings, Probe},
};

/// The commented configuration that `llm-gateway init` writes.
#[doc(hidden)]
pub const STARTER: &str = include_str!("starter.toml");

type Env = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Looks a variable up in the process's environment.
pub fn process_env(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
