//! llm-stack as an HTTP gateway, for programs in any language. The binary `llm-gateway` is a thin shell
//! around this library, which also starts a gateway inside a test or another program.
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
mod config;
mod data;
mod gateway;
mod intake;
mod log;
mod peer;
mod probe;
mod redis;
mod serve;
mod server;
mod setup;
mod sliced;

pub use llm_core::ConfigError;

pub use crate::{
    config::Config,
    gateway::Gateway,
    log::{Log, LogWriter},
    probe::{Findings, Probe},
    serve::serve,
};

/// The commented configuration that `llm-gateway init` writes.
pub const STARTER: &str = include_str!("starter.toml");

type Env = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Looks a variable up in the process's environment.
pub fn process_env(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
