//! The gateway, over real sockets on loopback.

mod access;
mod admin;
mod cli;
mod config;
mod figures;
mod limits;
mod observe;
mod page;
mod redis;
#[path = "../../../llm-redis/tests/it/server.rs"]
mod redis_server;
mod refusals;
mod reload;
mod rig;
mod serving;
