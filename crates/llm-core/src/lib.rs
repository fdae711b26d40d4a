//! The types that every llm-stack layer shares, and the [`Step`] that a layer is written as.
//!
//! A caller gives a request a [`Scope`] or a [`Deadline`], and gets back a [`Report`] of what happened, with a
//! [`Failure`] if there was one. This crate knows no vendor and no JSON: `llm-http` brings those.
//!
//! A layer's logic is one async function:
//!
//! ```
//! use llm_core::{Call, Failure, Kind, Layer, Next, Outcome, Protocol, Step};
//! use tower::{ServiceExt, service_fn};
//!
//! /// Tries once more after any failure.
//! #[derive(Clone, Debug)]
//! struct TwiceLayer;
//!
//! llm_core::layer!(TwiceLayer);
//!
//! impl<P: Protocol<Request: Clone>> Step<P> for TwiceLayer {
//!     async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
//!         if let Ok(response) = next.run(call.clone()).await {
//!             return Ok(response);
//!         }
//!         next.run(call).await
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let busy = service_fn(async |_: &str| Err::<String, Failure>(Kind::Overloaded.into()));
//! let service = TwiceLayer
//!     .classify(|result| result.as_ref().err().cloned())
//!     .on_report(|_, report| assert_eq!(report.attempts().len(), 2))
//!     .layer(busy);
//! assert!(service.oneshot("Hi").await.is_err());
//! # }
//! ```

mod backstop;
mod call;
mod config_error;
mod context;
mod contract;
mod custom;
mod deadline;
mod future;
mod headroom;
mod kind;
mod lock;
mod outcome;
mod price;
mod protocol;
mod recorder;
mod reservation;
mod retry_budget;
mod route;
mod scope;
mod step;
mod usage;

pub use tower_layer::Layer;

#[doc(hidden)]
pub use crate::{
    backstop::Backstop,
    call::Backend,
    context::{CircuitView, Deferral, Position},
    custom::{FromFailure, NoScope, Outer, Refuse, RefuseWith, ScopeFor, Scoped, TenantBlind},
    deadline::saturating_add,
    future::ResponseFuture,
    headroom::{Headroom, Remaining},
    kind::Kinds,
    lock::lock,
    outcome::Billing,
    price::Charge,
    protocol::RequestSummary,
    recorder::Recorder,
    reservation::{Forecast, Reservation},
    retry_budget::RetryBudget,
};
pub use crate::{
    call::{Call, Failed, Outcome},
    config_error::ConfigError,
    context::Context,
    contract::Contract,
    custom::{Classified, Custom, Tracked, Typed},
    deadline::Deadline,
    kind::Kind,
    outcome::{Attempt, End, Ending, Failure, Note, Report, Served, Summary, Verdict},
    price::{LongPrompt, Price, PriceList},
    protocol::{Estimate, Protocol, SizeLimits},
    route::RouteInfo,
    scope::Scope,
    step::{Detached, Next, Step},
    usage::{Tier, Usage},
};

/// What callers of any layer need. Each layer's crate re-exports these, so that its users need no other.
#[doc(hidden)]
pub mod common {
    pub use crate::{
        Attempt, Classified, ConfigError, Context, Contract, Custom, Deadline, Failure, Kind,
        Layer, Note, Price, PriceList, Report, RouteInfo, Scope, Served, SizeLimits, Tier, Typed,
        Usage, Verdict,
    };
}
