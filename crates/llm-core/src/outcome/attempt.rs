use std::time::Duration;

use tokio::time::Instant;

use crate::{Billing, Kind, Price, RouteInfo, Summary, Usage};

/// How one attempt went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It answered.
    Ok,
    /// It answered, up to the output cap.
    Truncated,
    /// It failed.
    Failed(Kind),
}

impl Verdict {
    /// The verdict on an answer that arrived whole.
    #[doc(hidden)]
    pub fn of_answer(summary: Option<Summary<'_>>) -> Self {
        if summary.is_some_and(|summary| summary.is_truncated) {
            Self::Truncated
        } else {
            Self::Ok
        }
    }

    /// The name used in `x-llm-trail`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Truncated => "truncated",
            Self::Failed(kind) => kind.as_str(),
        }
    }
}

/// One try on one route.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The route, if a chain chose one.
    pub route: Option<RouteInfo>,
    /// How it went.
    pub verdict: Verdict,
    /// Whether the backend was called; a local outcome such as `circuit_open` makes no call.
    pub called: bool,
    /// When it began.
    pub started: Instant,
    /// The time to the whole answer or the failure, or to a stream's first content.
    pub first_content: Duration,
    /// The time to its end; for a stream that is still open, the same as `first_content`.
    pub latency: Duration,
    /// What the provider said it used.
    pub usage: Option<Usage>,
    /// How far `usage` can be trusted as the provider's bill.
    #[doc(hidden)]
    pub billing: Billing,
    /// The price of the model that was called.
    pub price: Option<Price>,
    /// The model as the provider named it, which server-side fallback can change.
    pub model: Option<String>,
    /// The provider's id for the call, which its support asks for.
    pub request_id: Option<String>,
    pub(crate) leg: Leg,
}

impl Attempt {
    /// Whether it called a route that one of the `earlier` attempts had called.
    #[doc(hidden)]
    pub fn is_retry_after(&self, earlier: &[Self]) -> bool {
        self.called && earlier.iter().any(|it| it.called && it.leg == self.leg)
    }

    /// The route's name, or `backend` where no chain chose one.
    pub fn route_name(&self) -> &str {
        self.route
            .as_ref()
            .map_or(RouteInfo::UNNAMED, RouteInfo::name)
    }
}

/// One route's run for one request; runs may overlap. It has a bit of its own and those of the chains around
/// it, so the default, with none, is the whole request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Leg(u64);

impl Leg {
    pub(crate) fn branch(self, number: u32) -> Self {
        Self(self.0 | 1 << (number % u64::BITS))
    }

    pub(crate) fn is_within(self, outer: Self) -> bool {
        self.0 & outer.0 == outer.0
    }
}
