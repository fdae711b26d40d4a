use std::{fmt, marker::PhantomData, time::Duration};

use bytes::Bytes;

use crate::{Answer, Body, Estimate, Failure, Headroom, Request, Route};

/// The request, response and error types that a layer works on, and the little that it must know of them.
///
/// There are two: [`Http`], the default, and [`Custom`] for a user's own types. The provided methods are
/// what a layer may assume of types that it knows nothing about.
pub trait Protocol: Sized + Send + Sync + 'static {
    /// A request as layers hold it.
    type Request: Send + 'static;
    /// A request as a backend takes it.
    type Outgoing: Send + 'static;
    /// A backend's response.
    type Response: Send + 'static;
    /// A backend's error.
    type Error: Send + 'static;

    /// Whether the request can be sent twice.
    fn is_replayable(_request: &Self::Request) -> bool {
        true
    }

    /// Whether the request asks for a stream.
    fn streams(_request: &Self::Request) -> bool {
        false
    }

    /// Whether the request leans on state that only its own route has.
    fn stays_on_route(_request: &Self::Request) -> bool {
        false
    }

    /// Whether only the same model may answer in the first route's place. One model's embeddings mean
    /// nothing beside another's.
    fn stays_on_model(_request: &Self::Request) -> bool {
        false
    }

    /// Tells apart the models and credentials that fail separately behind `route`, or behind no route.
    /// `None` where the route says it all.
    fn partition(_request: &Self::Request, _route: Option<&Route>) -> Option<[u8; 16]> {
        None
    }

    /// The start of the prompt, which providers' prompt caches go by.
    fn prompt_prefix(_request: &Self::Request) -> Option<Bytes> {
        None
    }

    /// Whether the response has ended already, so that an end hook would run at once.
    fn is_whole(_response: &Self::Response) -> bool {
        true
    }

    /// What the response says, as far as it has been read.
    fn answer(_response: &Self::Response) -> Option<&Answer> {
        None
    }

    /// The tokens that the request may use.
    fn estimate(_request: &Self::Request) -> Estimate {
        Estimate::default()
    }

    /// Makes a stream report its usage. A caller who did not ask for it does not see it.
    fn ask_for_usage(_request: &mut Self::Request) {}

    /// What the response says is left of the provider's rate limits.
    fn headroom(_response: &Self::Response) -> Headroom {
        Headroom::default()
    }

    /// Calls `hook` exactly once: now for a whole response, and when it ends or is dropped for a stream.
    fn on_end(_response: &mut Self::Response, hook: impl FnOnce(&End<'_>) + Send + 'static) {
        hook(&End::completed(None));
    }

    /// Fails a stream that makes no progress for `limit`.
    fn limit_idle(_response: &mut Self::Response, _limit: Duration) {}
}

/// How a response ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// It is whole.
    Completed,
    /// It broke off, or is not what was asked for.
    Failed(&'a Failure),
    /// The reader left first.
    Dropped,
}

/// What an end hook is told.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct End<'a> {
    /// How the response ended.
    pub ending: Ending<'a>,
    /// As much of the answer as arrived, with its usage; `None` on an unknown wire.
    pub answer: Option<&'a Answer>,
    /// A completed stream's bytes as the caller gets them, if [`Body::keep_transcript`] asked for them.
    pub transcript: Option<&'a [u8]>,
}

impl<'a> End<'a> {
    pub(crate) fn new(ending: Ending<'a>, answer: Option<&'a Answer>) -> Self {
        Self {
            ending,
            answer,
            transcript: None,
        }
    }

    pub(crate) fn completed(answer: Option<&'a Answer>) -> Self {
        Self::new(Ending::Completed, answer)
    }
}

impl fmt::Debug for End<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("End")
            .field("ending", &self.ending)
            .finish_non_exhaustive()
    }
}

/// `http` requests and responses that carry a provider's own JSON.
#[derive(Debug)]
pub enum Http {}

/// An inner service's error on its way back to the caller, who gets it with its own type.
pub struct InnerError(pub(crate) Box<dyn std::any::Any + Send>);

impl fmt::Debug for InnerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InnerError")
    }
}

impl Protocol for Http {
    type Request = Request;
    type Outgoing = http::Request<Body>;
    type Response = http::Response<Body>;
    type Error = InnerError;

    fn is_replayable(request: &Request) -> bool {
        request.is_replayable()
    }

    fn streams(request: &Request) -> bool {
        request.streams()
    }

    fn stays_on_route(request: &Request) -> bool {
        request.uses_stored_state()
    }

    fn stays_on_model(request: &Request) -> bool {
        request.wire() == Some(crate::Wire::OpenAiEmbeddings)
    }

    fn partition(request: &Request, route: Option<&Route>) -> Option<[u8; 16]> {
        crate::address::partition(request, route)
    }

    fn prompt_prefix(request: &Request) -> Option<Bytes> {
        request.prompt_prefix()
    }

    fn is_whole(response: &Self::Response) -> bool {
        response.body().as_bytes().is_some()
    }

    fn answer(response: &Self::Response) -> Option<&Answer> {
        response.body().answer()
    }

    fn estimate(request: &Request) -> Estimate {
        request.estimate()
    }

    fn ask_for_usage(request: &mut Request) {
        if let Some(asking) = request.asking_for_usage() {
            *request = asking;
        }
    }

    fn headroom(response: &Self::Response) -> Headroom {
        Headroom::of(response.headers())
    }

    fn on_end(response: &mut Self::Response, hook: impl FnOnce(&End<'_>) + Send + 'static) {
        response.body_mut().on_end(hook);
    }

    fn limit_idle(response: &mut Self::Response, limit: Duration) {
        response.body_mut().limit_idle(limit);
    }
}

/// A user's own request, response and error types.
pub struct Custom<Req, Res, Err>(PhantomData<fn(Req, Res) -> Err>);

impl<Req, Res, Err> fmt::Debug for Custom<Req, Res, Err> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custom")
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static> Protocol
    for Custom<Req, Res, Err>
{
    type Request = Req;
    type Outgoing = Req;
    type Response = Res;
    type Error = Err;
}
