//! Reads request bodies, within limits on their size, their pace and their total.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use llm_core::{Failure, Kind, saturating_add};
use llm_http::{Body, MemoryPermit};
use tokio::time::Instant;

/// A sender must keep up this pace, on average, once its first `patience` is used up.
const MIN_BYTES_PER_SECOND: f64 = 16_384.0;

/// Memory is taken as bytes arrive, not on a sender's word.
const MOST_ON_TRUST: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Intake {
    pub(crate) max_request_bytes: usize,
    pub(crate) patience: Duration,
}

/// Keeps `share` until `response` ends, if a layer still holds `request`, as a cache does during a stream.
pub(crate) fn keep_while_held(share: MemoryPermit, request: &Bytes, response: &mut Body) {
    if share.is_counted() && !request.is_unique() {
        response.on_end(move |_| drop(share));
    }
}

impl Intake {
    pub(crate) async fn read(
        self,
        body: &mut Incoming,
        share: &mut MemoryPermit,
    ) -> Result<Bytes, Failure> {
        let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.check_size(stated)?;
        let (mut joined, mut due) = (Vec::new(), None);
        while !body.is_end_stream() {
            let by_then = *due.get_or_insert_with(|| saturating_add(Instant::now(), self.patience));
            let frame = tokio::time::timeout_at(by_then, pin!(body.frame()))
                .await
                .ok()
                .ok_or_else(too_slow)?;
            let Some(frame) = frame else { break };
            let frame = frame
                .map_err(|_| Failure::new(Kind::InvalidRequest, "the request body broke off"))?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            self.check_size(joined.len() + data.len())?;
            share
                .resize(joined.len() + data.len())
                .then_some(())
                .ok_or_else(no_room)?;
            if joined.is_empty() && body.is_end_stream() {
                return Ok(data);
            }
            if joined.is_empty() {
                joined.reserve(stated.min(MOST_ON_TRUST));
            }
            joined.extend_from_slice(&data);
            let earned = Duration::from_secs_f64(data.len() as f64 / MIN_BYTES_PER_SECOND);
            due = due.map(|due| {
                saturating_add(due, earned).min(saturating_add(Instant::now(), self.patience))
            });
        }
        Ok(joined.into())
    }

    fn check_size(self, size: usize) -> Result<(), Failure> {
        if size <= self.max_request_bytes {
            return Ok(());
        }
        Err(Failure::request_too_large(self.max_request_bytes))
    }
}

fn no_room() -> Failure {
    Failure::new(
        Kind::Overloaded,
        "the gateway holds too many large requests right now",
    )
    .with_wait(Duration::from_secs(1))
}

fn too_slow() -> Failure {
    Failure::new(Kind::InvalidRequest, "the request body arrived too slowly")
        .with_status(StatusCode::REQUEST_TIMEOUT)
}

/// Throws away, for a moment, the rest of a refused body. Closing on unread bytes resets the connection, and
/// a client that is still sending would see that instead of the refusal.
pub(crate) fn discard(mut body: Incoming) {
    const LINGER: Duration = Duration::from_secs(5);
    if !body.is_end_stream() {
        tokio::spawn(tokio::time::timeout(LINGER, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}
