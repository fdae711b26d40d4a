use std::{
    collections::VecDeque,
    fmt, io,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use llm_core::{ResponseFuture, SizeLimits};
use llm_http::{Body, Request};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower_service::Service;

use crate::{Reply, play::play};

/// How many requests are kept for a test to look at.
const KEPT: usize = 256;

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;

/// A provider that follows a script. Clones share the script and the record of calls.
#[derive(Clone)]
pub struct Mock(Arc<Mutex<State>>);

struct State {
    script: Script,
    kept: Vec<(Instant, Request)>,
    calls: usize,
    in_flight: usize,
    peak: usize,
}

impl Mock {
    /// Plays `replies` in order and repeats the last. With none, it answers 503.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::from_fn(in_order(replies.into_iter().collect()))
    }

    /// Asks `script` for each reply. It must not call this mock's methods.
    pub fn from_fn(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let state = State {
            script: Box::new(script),
            kept: Vec::new(),
            calls: 0,
            in_flight: 0,
            peak: 0,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Replaces the script, as in [`new`](Self::new).
    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) {
        self.follow(in_order(replies.into_iter().collect()));
    }

    /// Replaces the script, as in [`from_fn`](Self::from_fn).
    pub fn follow(&self, script: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.0.lock().script = Box::new(script);
    }

    /// How many calls it has had.
    pub fn calls(&self) -> usize {
        self.0.lock().calls
    }

    /// The first 256 requests.
    pub fn requests(&self) -> Vec<Request> {
        self.0
            .lock()
            .kept
            .iter()
            .map(|(_, request)| request.clone())
            .collect()
    }

    /// When each of those arrived.
    pub fn arrivals(&self) -> Vec<Instant> {
        self.0.lock().kept.iter().map(|(at, _)| *at).collect()
    }

    /// How many calls are open: waiting to respond, or with a stream that its reader still holds.
    pub fn in_flight(&self) -> usize {
        self.0.lock().in_flight
    }

    /// The most calls that were ever open at once.
    pub fn peak(&self) -> usize {
        self.0.lock().peak
    }

    fn admit(&self, request: &Request) -> (Reply, InFlight) {
        let mut state = self.0.lock();
        state.calls += 1;
        state.in_flight += 1;
        state.peak = state.peak.max(state.in_flight);
        if state.kept.len() < KEPT {
            state.kept.push((Instant::now(), request.clone()));
        }
        ((state.script)(request), InFlight(self.clone()))
    }
}

fn in_order(replies: Vec<Reply>) -> impl FnMut(&Request) -> Reply + Send {
    let mut replies = VecDeque::from(replies);
    move |_| {
        let next = if replies.len() > 1 {
            replies.pop_front()
        } else {
            replies.front().cloned()
        };
        next.unwrap_or_else(|| Reply::status(503))
    }
}

struct InFlight(Mock);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.0.lock().in_flight -= 1;
    }
}

impl<B> Service<http::Request<B>> for Mock
where
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = io::Error;
    type Future = ResponseFuture<Self::Response, io::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let mock = self.clone();
        let (parts, body) = request.map(Body::new).into_parts();
        ResponseFuture::new(async move {
            let body = body.bytes().await.map_err(io::Error::other)?;
            let request = Request::read(parts, body.into(), SizeLimits::DEFAULT)
                .await
                .map_err(io::Error::other)?;
            let (reply, in_flight) = mock.admit(&request);
            play(reply, &request, in_flight).await
        })
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mock")
            .field("calls", &self.calls())
            .finish_non_exhaustive()
    }
}
