//! Which answers may be kept, and for how long.

use std::time::Duration;

use http::{Response, StatusCode};
use llm_core::{Context, Note, Served};
use llm_http::{Answer, Body, Choice, Request};
use serde::de::IgnoredAny;

/// Short, so that callers get the primary's answers again soon after it is back.
const FALLBACK_TTL: Duration = Duration::from_secs(60);

/// How long the answer that has just come back under `cx` stays fresh, given the cache's `ttl`.
///
/// `None` if it must not be kept: no route wrote it just now, or it answers a request that was shrunk.
pub fn lifetime(cx: &Context, ttl: Duration) -> Option<Duration> {
    let told = cx
        .report()
        .map(|report| (report.served(), report.notes().contains(&Note::Shrunk)));
    match told.unwrap_or_default() {
        (None | Some(Served::Primary), false) => Some(ttl),
        (Some(Served::Fallback), false) => Some(ttl.min(FALLBACK_TTL)),
        _ => None,
    }
    .filter(|lifetime| !lifetime.is_zero())
}

/// Whether a response is anything but a finished 200 from a model, going by its head. A backend that is itself
/// a gateway says there that it served a stand-in.
pub fn is_uncacheable(response: &Response<Body>) -> bool {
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

/// Whether `answer` is fit to serve again: finished, neither truncated, refused nor empty, and JSON if this
/// request asks for that.
pub fn may_keep(request: &Request, answer: &Answer) -> bool {
    let is_json = |choice: &Choice| {
        choice.tool_calls().next().is_some()
            || serde_json::from_str::<IgnoredAny>(&choice.text()).is_ok()
    };
    answer.is_finished()
        && !answer.is_truncated()
        && answer.flaw(|| false).is_none()
        && (!request.shape().json || answer.choices.iter().all(is_json))
}
