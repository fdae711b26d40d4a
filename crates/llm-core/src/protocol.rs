use std::{fmt, time::Duration};

use crate::{End, Failure, Headroom, Price, RouteInfo, Summary};

/// The request, response and error types that a layer works on, and the little that it must know of them.
///
/// There are two protocols: `Http`, in `llm-http`, and [`Custom`](crate::Custom) for a user's own types. The
/// provided methods say what a layer may assume of a request that it knows nothing about.
pub trait Protocol: Sized + Send + Sync + 'static {
    /// A request as layers hold it.
    type Request: Send + 'static;
    /// A response as layers hold it.
    type Response: Send + 'static;
    /// A backend's error.
    type Error: Send + 'static;
    /// What a chain is made of.
    type Route: AsRef<RouteInfo>
        + for<'a> From<&'a str>
        + Clone
        + fmt::Debug
        + Send
        + Sync
        + 'static;
    /// A request as a backend takes it.
    #[doc(hidden)]
    type Outgoing: Send + 'static;
    /// What a backend returns, before it has been classified.
    #[doc(hidden)]
    type Incoming: Send + 'static;

    /// Whether [`lower_cap`](Self::lower_cap) has any effect.
    #[doc(hidden)]
    const CAN_LOWER_CAP: bool = false;

    /// Calls `hook` exactly once: now for a whole response, and when it ends or is dropped for a stream.
    fn on_end(response: &mut Self::Response, hook: impl FnOnce(&End<'_>) + Send + 'static);

    /// Whether the response has ended already, so that an end hook would run at once.
    #[doc(hidden)]
    fn is_whole(response: &Self::Response) -> bool;

    /// What the response says, as far as it has been read.
    #[doc(hidden)]
    fn summary(response: &Self::Response) -> Option<Summary<'_>>;

    /// Fails a stream that makes no progress for `limit`.
    #[doc(hidden)]
    fn limit_idle(response: &mut Self::Response, limit: Duration);

    /// Whether the request can be sent twice.
    fn is_replayable(_request: &Self::Request) -> bool {
        true
    }

    /// Whether the request changes something at the provider, so that it must never be sent twice at once.
    fn has_effects(_request: &Self::Request) -> bool {
        false
    }

    /// Whether the caller's SDK marked the request as a retry of its own.
    #[doc(hidden)]
    fn is_resent(_request: &Self::Request) -> bool {
        false
    }

    /// Whether the request goes to its route with the caller's credential, rather than with the route's.
    #[doc(hidden)]
    fn uses_callers_credential(_request: &Self::Request) -> bool {
        false
    }

    /// What the request asks of its route, such as a path. A route can fail on one endpoint and work on another.
    #[doc(hidden)]
    fn endpoint(_request: &Self::Request) -> &str {
        ""
    }

    /// Whether the request asks for a stream.
    fn streams(_request: &Self::Request) -> bool {
        false
    }

    /// The tokens that the request may use.
    #[doc(hidden)]
    fn estimate(_request: &Self::Request) -> Estimate {
        Estimate::default()
    }

    /// Has the request go to `route`.
    #[doc(hidden)]
    fn set_route(_request: &mut Self::Request, _route: &Self::Route) {}

    /// Whether `route` has an address of its own.
    #[doc(hidden)]
    fn has_address(_route: &Self::Route) -> bool {
        false
    }

    /// Everything about a route that shapes its answers, for a cache's key. Its credentials are no part of it.
    #[doc(hidden)]
    fn route_identity(route: &Self::Route) -> Vec<Vec<u8>> {
        vec![route.as_ref().name().into()]
    }

    /// Whether the request leans on state that only its own route has.
    #[doc(hidden)]
    fn stays_on_route(_request: &Self::Request) -> bool {
        false
    }

    /// Fits the routes that a request is about to try to the model that it asks for by name, if it does.
    ///
    /// The routes that serve that model move to the front. For embeddings, the routes with another model are
    /// removed. A plan that was not empty stays so.
    #[doc(hidden)]
    fn fit_plan<T>(
        _request: &Self::Request,
        _plan: &mut Vec<T>,
        _route_of: impl Fn(&T) -> &Self::Route,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Tells apart the models and credentials that fail separately behind the request's route, or behind no
    /// route. It is `None` where the route says it all. The bytes can hold a credential, so keep only their hash.
    #[doc(hidden)]
    fn partition(_request: &Self::Request) -> Option<Vec<u8>> {
        None
    }

    /// The start of the prompt, which providers' prompt caches go by.
    #[doc(hidden)]
    fn prompt_prefix(_request: &Self::Request) -> Option<impl AsRef<[u8]>> {
        None::<&[u8]>
    }

    /// What a trace says about the request.
    #[doc(hidden)]
    fn describe(_request: &Self::Request) -> RequestSummary {
        RequestSummary::default()
    }

    /// What the request costs on `route`.
    #[doc(hidden)]
    fn price(_request: &Self::Request, route: &RouteInfo) -> Option<Price> {
        route.price().copied()
    }

    /// Sends at most `cap` as the request's output cap, or with `None` its own. See [`Self::CAN_LOWER_CAP`].
    #[doc(hidden)]
    fn lower_cap(_request: &mut Self::Request, _cap: Option<u64>) {}

    /// Makes a stream report its usage. A caller who did not ask for it does not see it.
    #[doc(hidden)]
    fn ask_for_usage(_request: &mut Self::Request) {}

    /// What the response says is left of the provider's rate limits.
    #[doc(hidden)]
    fn headroom(_response: &Self::Response) -> Headroom {
        Headroom::default()
    }
}

/// What a request may use, as far as can be told before it is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// The tokens of the prompt.
    pub input: u64,
    /// The request's own cap on the answer's tokens.
    pub max_output: Option<u64>,
}

/// A request in the words of OpenTelemetry's GenAI conventions.
#[derive(Clone, Debug, Default)]
pub struct RequestSummary {
    /// `gen_ai.operation.name`
    pub operation: Option<&'static str>,
    /// `gen_ai.provider.name`
    pub provider: Option<&'static str>,
    /// `gen_ai.request.model`
    pub model: Option<String>,
    /// `gen_ai.request.max_tokens`
    pub max_output: Option<u64>,
}

/// Size limits. Insert one as a request extension to change them for a single layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeLimits {
    /// A larger request gets a 413.
    pub request_bytes: usize,
    /// A larger answer, whole or streamed, is a failure.
    pub answer_bytes: usize,
}

impl SizeLimits {
    /// 128 MiB each way, which is the most that any provider is known to accept.
    pub const DEFAULT: Self = Self {
        request_bytes: 128 << 20,
        answer_bytes: 128 << 20,
    };

    pub(crate) fn tighter(self, other: Self) -> Self {
        Self {
            request_bytes: self.request_bytes.min(other.request_bytes),
            answer_bytes: self.answer_bytes.min(other.answer_bytes),
        }
    }
}

impl Default for SizeLimits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
