//! Limits on requests, tokens and calls in flight, for routes and for tenants, and budgets in tokens or USD.
//!
//! ```
//! use llm_limit::{Budget, Limit, LimitLayer, Per, QuotaLayer};
//! use llm_mock::{Mock, Reply};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let service = ServiceBuilder::new()
//!     .layer(QuotaLayer::new().budget(Budget::tokens(30, Per::Month))?)
//!     .layer(LimitLayer::new().limit(Limit::new().rpm(500).max_in_flight(64))?)
//!     .service(Mock::new([Reply::text("This answer uses 20 tokens")]));
//!
//! assert_eq!(service.clone().oneshot(llm_mock::chat("Hi")).await?.status(), 200);
//! let refused = service.oneshot(llm_mock::chat("Hi")).await?;
//! assert_eq!(refused.headers()["x-llm-trail"], "backend=over_budget");
//! # Ok(()) }
//! ```
//!
//! [`QuotaLayer`] admits a request once, so it goes outside fallback and retry. [`LimitLayer`] guards a route and
//! meters each attempt, so it goes inside them. The numbers belong to the layers and the counts to [`Counters`],
//! which layers can share and which outlive a change of numbers.

mod adaptive;
mod bucket;
mod budget;
mod claim;
mod counters;
#[cfg(feature = "file")]
mod file;
mod history;
mod ledger;
mod limit;
mod limiter;
mod meter;
mod pace;
mod queue;
mod quota;
mod reservation;
mod route;
pub mod store;
mod table;
mod tenants;
mod window;

pub use llm_core::{Estimate, common::*};
#[cfg(feature = "http")]
pub use llm_http::common::*;

pub use crate::{
    budget::{Balance, Budget, Budgets, Owner, Per},
    counters::{CorrectionError, Counters},
    limit::Limit,
    quota::QuotaLayer,
    route::LimitLayer,
    tenants::{Quota, Tenants},
};
#[cfg(feature = "http")]
pub use crate::{quota::QuotaService, route::LimitService};
