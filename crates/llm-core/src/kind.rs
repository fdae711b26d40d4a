use std::fmt;

use http::StatusCode;

/// Why a call gave no usable answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Kind {
    /// The provider has no capacity right now.
    Overloaded,
    /// The provider failed, or sent something that is no answer.
    ServerError,
    /// No answer came in time.
    Timeout,
    /// The provider could not be reached.
    Network,
    /// The answer stopped before its end.
    Interrupted,
    /// The provider asked for fewer requests.
    RateLimited,
    /// A daily, monthly or prepaid allowance is spent.
    QuotaExhausted,
    /// The model is unknown or retired.
    ModelUnavailable,
    /// The request does not fit the model.
    ContextTooLong,
    /// The model or a filter declined.
    Refused,
    /// The answer has no content.
    Empty,
    /// The answer has the wrong shape.
    InvalidOutput,
    /// The credential was not accepted.
    Auth,
    /// The request is wrong.
    InvalidRequest,
    /// Local: the route's circuit is open.
    CircuitOpen,
    /// Local: a limit or a pause left no room in time.
    Throttled,
    /// Local: the budget is spent.
    OverBudget,
    /// Local: the route cannot express the request.
    Unsupported,
    /// Local: the call was dropped before it ended.
    Cancelled,
}

impl Kind {
    /// The name used in headers, configuration, metrics and error bodies.
    pub const fn as_str(self) -> &'static str {
        self.facts().0
    }

    /// The status of a response that reports this kind.
    pub fn status(self) -> StatusCode {
        StatusCode::from_u16(self.facts().1).unwrap_or(StatusCode::BAD_GATEWAY)
    }

    pub(crate) const fn meaning(self) -> &'static str {
        self.facts().2
    }

    const fn facts(self) -> (&'static str, u16, &'static str) {
        match self {
            Self::Overloaded => ("overloaded", 503, "the provider is overloaded"),
            Self::ServerError => ("server_error", 502, "the provider failed"),
            Self::Timeout => ("timeout", 504, "no answer came in time"),
            Self::Network => ("network", 502, "the provider could not be reached"),
            Self::Interrupted => ("interrupted", 502, "the answer stopped before its end"),
            Self::RateLimited => ("rate_limited", 429, "the provider's rate limit was reached"),
            Self::QuotaExhausted => ("quota_exhausted", 429, "the provider's quota is spent"),
            Self::ModelUnavailable => ("model_unavailable", 404, "the model is unknown or retired"),
            Self::ContextTooLong => (
                "context_too_long",
                400,
                "the request is too long for the model",
            ),
            Self::Refused => ("refused", 400, "the model declined to answer"),
            Self::Empty => ("empty", 502, "the answer is empty"),
            Self::InvalidOutput => ("invalid_output", 502, "the answer has the wrong shape"),
            Self::Auth => ("auth", 401, "the credential was not accepted"),
            Self::InvalidRequest => ("invalid_request", 400, "the request is invalid"),
            Self::CircuitOpen => ("circuit_open", 503, "the route's circuit is open"),
            Self::Throttled => (
                "throttled",
                429,
                "a limit left no room for the request in time",
            ),
            Self::OverBudget => ("over_budget", 429, "the budget is spent"),
            Self::Unsupported => ("unsupported", 400, "the route cannot express the request"),
            Self::Cancelled => ("cancelled", 499, "the call was cancelled"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A set of [`Kind`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u32);

impl Kinds {
    /// Faults that may pass by themselves.
    pub const TRANSIENT: Self = Self::of(&[
        Kind::Overloaded,
        Kind::ServerError,
        Kind::Timeout,
        Kind::Network,
        Kind::Interrupted,
    ]);

    /// Outcomes that a layer decided, with no verdict from the provider.
    pub const LOCAL: Self = Self::of(&[
        Kind::CircuitOpen,
        Kind::Throttled,
        Kind::OverBudget,
        Kind::Unsupported,
        Kind::Cancelled,
    ]);

    /// Failures that are the caller's to fix, so that no stand-in answer may hide them.
    pub const CALLERS_OWN: Self = Self::of(&[
        Kind::Auth,
        Kind::InvalidRequest,
        Kind::ContextTooLong,
        Kind::Refused,
        Kind::Unsupported,
    ]);

    /// The set of the given kinds.
    pub const fn of(kinds: &[Kind]) -> Self {
        Self(0).with(kinds)
    }

    /// This set and the given kinds.
    pub const fn with(mut self, mut kinds: &[Kind]) -> Self {
        while let [kind, rest @ ..] = kinds {
            self.0 |= 1 << *kind as u32;
            kinds = rest;
        }
        self
    }

    /// Whether `kind` is in the set.
    pub const fn contains(self, kind: Kind) -> bool {
        self.0 & (1 << kind as u32) != 0
    }
}

impl FromIterator<Kind> for Kinds {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        kinds
            .into_iter()
            .fold(Self::default(), |set, kind| set.with(&[kind]))
    }
}
