//! What circuits tell those who read or watch them.

use std::{sync::Arc, time::Duration};

use llm_core::Kind;

use crate::blame::Source;

/// How a route is doing, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// It takes calls, and few fail.
    #[default]
    Healthy,
    /// It is paused, is being probed or fails only for some, or a tenth or more of its recent calls failed.
    Degraded,
    /// Its circuit is open.
    Unhealthy,
}

impl Health {
    /// The name used in metrics and on the status page.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Degraded => "degraded",
            Self::Unhealthy => "unhealthy",
        }
    }
}

/// What a circuit does with calls, from most to least open to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Calls go through.
    #[default]
    Closed,
    /// The provider asked for a pause.
    Paused,
    /// Some calls go through: probes that are doing well, or those of tenants that the route has not failed.
    HalfOpen,
    /// Calls are refused until a probe is due.
    Open,
    /// Calls are refused until the circuit is reset.
    ForcedOpen,
}

impl State {
    /// The name used in metrics and on the status page.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Paused => "paused",
            Self::HalfOpen => "half_open",
            Self::Open => "open",
            Self::ForcedOpen => "forced_open",
        }
    }
}

/// A route at one moment. Where it has a circuit for each credential or model, this is the worst of them, but a
/// route that works for some is no worse than degraded.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RouteStatus {
    /// The route's name; `backend` where no chain chose one.
    pub route: String,
    /// How it is doing.
    pub health: Health,
    /// What its circuit does with calls.
    pub state: State,
    /// The share of failures among its latest calls.
    pub failure_share: f64,
    /// How long its circuit has not been closed, in total.
    pub time_open: Duration,
    /// The kind of its latest failure, unless it is healthy.
    pub cause: Option<Kind>,
    /// That failure's HTTP status, if the provider replied.
    pub cause_status: Option<u16>,
    /// The time until a call may try it again, if it is open or paused.
    pub next_probe: Option<Duration>,
    /// How many calls wait for their answer or their stream's first content.
    pub waiting: u32,
    /// How long the oldest of them has waited.
    pub longest_wait: Option<Duration>,
    /// Whether it takes calls and does not reply.
    pub is_silent: bool,
}

/// Names a circuit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CircuitId {
    /// The route's name.
    pub route: Arc<str>,
    /// A digest of the host, model and credential, where the route leaves those to each request.
    #[doc(hidden)]
    pub partition: Option<[u8; 16]>,
}

/// Something that happened to a circuit, and that other instances would want to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It opened, or a probe failed.
    Opened,
    /// The provider asked for a pause this long.
    Paused(Duration),
    /// Probes closed it.
    Closed,
    /// Someone forced it open.
    ForcedOpen,
    /// Someone reset it.
    Reset,
}

/// A change to a circuit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Which circuit.
    pub circuit: CircuitId,
    /// Its health now.
    pub health: Health,
    /// What happened here; `None` if only the health moved, or the change came through
    /// [`Circuits::apply`](crate::Circuits::apply).
    pub event: Option<Event>,
    /// Whose calls it opened for, if that is what happened.
    #[doc(hidden)]
    pub source: Option<Source>,
}
