//! Instances on a real `redis-server`, which each test starts. Run them with `-- --ignored`.

mod circuits;
mod connecting;
mod counts;
mod outages;
mod rig;
mod server;
