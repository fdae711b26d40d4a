//! The one classifier: from a provider's error to a [`Failure`].

mod headroom;

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::Value;

pub use self::headroom::{Headroom, Remaining};
use crate::{Failure, Kind};

/// A user's own error signals. Insert them as a request extension.
#[derive(Clone, Debug, Default)]
pub struct Signals;

/// Classifies a response that is not a success.
pub(crate) fn error_response(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    _: Option<&Signals>,
) -> Failure {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let kind = match (body["error"]["code"].as_str(), status.as_u16()) {
        (Some("insufficient_quota"), _) => Kind::QuotaExhausted,
        (Some("context_length_exceeded"), _) => Kind::ContextTooLong,
        (Some("model_not_found"), _) => Kind::ModelUnavailable,
        (_, 429) => Kind::RateLimited,
        (_, 401 | 403) => Kind::Auth,
        (_, 408 | 504) => Kind::Timeout,
        (_, 503 | 529) => Kind::Overloaded,
        (_, 400..500) => Kind::InvalidRequest,
        _ => Kind::ServerError,
    };
    let header = |name| headers.get(name)?.to_str().ok();
    let wait = header("retry-after").and_then(|wait| Duration::try_from_secs_f64(wait.parse().ok()?).ok());
    let wait = wait.or_else(|| headroom::until_refilled(headers));
    let failure = Failure::from(kind)
        .with_wait(wait)
        .with_should_retry(header("x-should-retry").and_then(|word| word.parse().ok()))
        .with_blocks_provider(status == StatusCode::FORBIDDEN);
    match body["error"]["message"].as_str() {
        Some(message) => failure.with_message(message),
        None => failure,
    }
}

/// Classifies an error reported inside a 200: in the body or in an event.
pub(crate) fn error_in_answer(json: &str, signals: Option<&Signals>) -> Failure {
    error_response(StatusCode::OK, &HeaderMap::new(), json.as_bytes(), signals)
}

/// Classifies what follows a stream's last event, if that is an error.
pub(crate) fn stray_error(stray: &[u8], signals: Option<&Signals>) -> Option<Failure> {
    let text = str::from_utf8(stray).ok()?.trim();
    text.starts_with('{').then(|| error_in_answer(text, signals))
}
