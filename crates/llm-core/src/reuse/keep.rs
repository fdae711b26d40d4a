//! Which answers may be kept, and for how long.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use serde::de::IgnoredAny;

use crate::{Answer, Body, Choice, Context, Failure, Kind, Note, Request, Served, body::Events};

/// Short, so that callers get the primary's answers again soon after it is back.
const FALLBACK_TTL: Duration = Duration::from_secs(60);

/// How long the answer that has just come back under `cx` stays fresh, given the cache's `ttl`.
///
/// `None` if it must not be kept: no route wrote it just now, or it answers a request that was shrunk.
pub fn lifetime(cx: &Context, ttl: Duration) -> Option<Duration> {
    let told = cx.record(|record| (record.served, record.notes.contains(&Note::Shrunk)));
    match told.unwrap_or_default() {
        (None | Some(Served::Primary), false) => Some(ttl),
        (Some(Served::Fallback), false) => Some(ttl.min(FALLBACK_TTL)),
        _ => None,
    }
    .filter(|lifetime| !lifetime.is_zero())
}

/// Whether a response is anything but a finished 200 from a model, going by its head. A backend that is itself
/// a gateway says there that it served a stand-in.
pub fn is_second_hand(response: &Response<Body>) -> bool {
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
    };
    let stand_ins = [Served::Semantic, Served::Stale, Served::Degraded].map(Served::as_str);
    response.status() != StatusCode::OK
        || header("x-llm-served").is_some_and(|served| stand_ins.contains(&served))
        || header("x-llm-notes").is_some_and(|notes| notes.contains(Note::Shrunk.as_str()))
}

impl Request {
    /// Whether `answer` is fit to serve again: finished, neither truncated, refused nor empty, and JSON if this
    /// request asks for that.
    pub fn may_keep(&self, answer: &Answer) -> bool {
        let is_json = |choice: &Choice| {
            choice.tool_calls().next().is_some()
                || serde_json::from_str::<IgnoredAny>(&choice.text()).is_ok()
        };
        answer.is_finished()
            && !answer.is_truncated()
            && answer.flaw(|| false).is_none()
            && (!self.shape().json || answer.choices.iter().all(is_json))
    }

    /// Reads the stored bytes of an answer on this request's wire: an event stream if `streamed`, else a whole body.
    pub async fn read_stored(&self, bytes: Bytes, streamed: bool) -> Result<Answer, Failure> {
        let wire = self.wire().ok_or(Kind::Unsupported)?;
        if !streamed {
            return wire.read(&bytes);
        }
        let mut body = Body::from(bytes);
        body.decode(|source| Events::new(source, wire, self));
        body.into_answer().await
    }
}
