//! Which answers may be kept, and for how long.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use llm_core::{Context, Note, Served};
use llm_http::{Answer, AnswerCheck, Body, Choice, Part, Request, Route, Wire};
use llm_wire::json::Object;
use serde::de::IgnoredAny;

/// Short, so that callers get the primary's answers again soon after it is back.
const FALLBACK_TTL: Duration = Duration::from_secs(60);

/// After these, an answer may be poorer than the one that the request asks for.
const ALTERATIONS: [Note; 2] = [Note::Shrunk, Note::CapLowered];

/// How long the answer that has just come back under `cx` stays fresh, given the cache's `ttl`.
///
/// `None` if it must not be kept: no route wrote it just now, or it answers a request that was altered.
pub fn lifetime(cx: &Context, ttl: Duration) -> Option<Duration> {
    let told = cx.report().map(|report| {
        let was_altered = report.notes().iter().any(|it| ALTERATIONS.contains(it));
        (report.served(), was_altered)
    });
    match told.unwrap_or_default() {
        (None | Some(Served::Primary), false) => Some(ttl),
        (Some(Served::Fallback), false) => Some(ttl.min(FALLBACK_TTL)),
        _ => None,
    }
    .filter(|lifetime| !lifetime.is_zero())
}

/// Whether a response's head forbids keeping it: it is no 200, its route draws on live data, or a
/// backend that is itself a gateway says that it served a stand-in.
pub fn is_uncacheable(response: &Response<Body>) -> bool {
    let header = |name| {
        let value = response.headers().get(name);
        value.and_then(|value| value.to_str().ok())
    };
    let stand_ins = [Served::Semantic, Served::Stale, Served::Degraded].map(Served::as_str);
    response.status() != StatusCode::OK
        || header("x-llm-served").is_some_and(|served| stand_ins.contains(&served))
        || header("x-llm-notes")
            .is_some_and(|notes| ALTERATIONS.iter().any(|it| notes.contains(it.as_str())))
        || response.extensions().get().is_some_and(adds_live_data)
}

/// Whether a route's own model or members make any request search, or use stored state.
fn adds_live_data(route: &Route) -> bool {
    let mut members = Object::default();
    members.set("model", &route.model());
    // Services that search by a model's name do so on each of their wires.
    if Wire::OpenAiChat.format().uses_live_data(&members) {
        return true;
    }
    for (name, json) in route.overrides() {
        match json {
            Some(json) => members.set_raw(name, Bytes::copy_from_slice(json)),
            None => members.remove(name),
        }
    }
    let wires = [
        Wire::OpenAiChat,
        Wire::OpenAiResponses,
        Wire::AnthropicMessages,
        Wire::Gemini,
    ];
    wires
        .into_iter()
        .filter(|wire| route.spoken_api().is_none_or(|api| api == wire.api()))
        .map(Wire::format)
        .any(|format| format.uses_live_data(&members) || format.uses_stored_state(&members))
}

/// Whether `answer` is fit to serve again: finished, neither truncated, refused nor empty, JSON if
/// the request asks for that, and acceptable to the request's own [`AnswerCheck`].
pub fn may_keep(request: &Request, answer: &Answer) -> bool {
    let is_json = |choice: &Choice| {
        choice.calls_tool() || serde_json::from_str::<IgnoredAny>(&choice.text()).is_ok()
    };
    // What a hosted tool found or did belongs to that one call.
    let is_one_off =
        |choice: &Choice| choice.is_paused() || choice.parts.contains(&Part::HostedTool);
    let own_check = request.extensions().get::<AnswerCheck>();
    answer.is_finished()
        && !answer.is_truncated()
        && !answer.choices.iter().any(is_one_off)
        && answer.flaw(|| false).is_none()
        && (!request.shape().json || answer.choices.iter().all(is_json))
        && own_check.is_none_or(|check| check.run(answer).is_ok())
}
