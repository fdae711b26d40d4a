//! The gateway, over real sockets on loopback.

mod access;
mod admin;
mod cli;
mod config;
mod figures;
mod limits;
mod observe;
mod page;
mod reload;
mod rig;
mod serving;
