//! The gateway, over real sockets on loopback.

mod access;
mod admin;
mod agents;
mod cache_format;
mod cli;
mod compression;
mod config;
mod fairness;
mod figures;
mod keep_alive;
mod limits;
mod mounted;
mod observe;
#[cfg(all(unix, feature = "otlp"))]
mod otlp;
mod page;
mod probe;
mod process;
mod redis;
#[path = "../../../llm-redis/tests/it/server.rs"]
mod redis_server;
mod refusals;
mod reload;
#[cfg(target_os = "linux")]
mod replace;
mod rig;
mod sdk_keep_alive;
mod serving;
mod stored;
mod tls;
#[cfg(target_os = "linux")]
mod under_load;
