//! Instances on a real `redis-server`, which each test starts. Run them with `-- --ignored`.

mod circuits;
mod connecting;
mod counts;
mod failover;
mod lists;
mod outages;
mod rig;
mod server;
mod spend;
