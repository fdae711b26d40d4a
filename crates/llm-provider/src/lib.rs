//! The provider's end of llm-stack: the HTTP backend.

#[cfg(feature = "client")]
mod client;

#[cfg(feature = "client")]
pub use crate::client::HttpBackend;
