//! What a caller and a provider see of limits and budgets, on the paused clock.

mod adaptive;
mod budgets;
mod cancellation;
mod caps;
mod charges;
mod custom;
mod headroom;
mod rig;
mod routes;
mod spend_file;
mod tenants;
