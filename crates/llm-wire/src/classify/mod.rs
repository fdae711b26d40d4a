//! The one classifier: from a provider's error to a [`Failure`].

mod evidence;
mod headroom;
mod signals;
mod table;
mod wait;

use http::{HeaderMap, StatusCode};
use llm_core::{Failure, Kind};
use serde_json::Value;

use self::evidence::Evidence;

pub use self::{headroom::headroom, signals::Signals};

/// Classifies a response that is not a success.
pub fn error_response(
    is_model_call: bool,
    signals: Option<&Signals>,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
) -> Failure {
    let evidence = Evidence::of(
        Some(status.as_u16()),
        headers,
        &String::from_utf8_lossy(body),
    );
    let failure = classify(&evidence, headers, signals, is_model_call);
    // A retry would only be redirected again.
    if status.is_redirection() {
        failure.with_should_retry(false)
    } else {
        failure
    }
}

/// Classifies an error reported inside a 200: in the body or in an event.
pub(crate) fn error_in_answer(
    json: &str,
    headers: &HeaderMap,
    signals: Option<&Signals>,
) -> Failure {
    classify(&Evidence::of(None, headers, json), headers, signals, true)
}

/// Classifies what follows a stream's last event, if that is an error.
pub(crate) fn trailing_error(bytes: &[u8], signals: Option<&Signals>) -> Option<Failure> {
    let text = String::from_utf8_lossy(bytes);
    let is_filler = |line: &&str| !line.starts_with(['{', '[']);
    let filler = text.split_inclusive('\n').take_while(is_filler);
    let json = &text[filler.map(str::len).sum()..];
    let is_error = evidence::reports_error(&serde_json::from_str::<Value>(json).ok()?);
    is_error.then(|| error_in_answer(json, &HeaderMap::new(), signals))
}

/// Adds what a response's headers say about the next call.
///
/// A wait in the headers overrides one in the body. The time until a limit resets counts only if there is neither.
pub fn with_header_hints(failure: Failure, headers: &HeaderMap) -> Failure {
    let is_limit = matches!(failure.kind(), Kind::RateLimited | Kind::QuotaExhausted);
    let reset = || wait::until_reset(headers).filter(|_| is_limit);
    let wait = wait::in_headers(headers).or(failure.wait()).or_else(reset);
    let should_retry = headroom::text(headers, "x-should-retry").and_then(|word| word.parse().ok());
    let should_retry = should_retry.or(failure.should_retry());
    failure.with_wait(wait).with_should_retry(should_retry)
}

fn classify(
    evidence: &Evidence,
    headers: &HeaderMap,
    signals: Option<&Signals>,
    is_model_call: bool,
) -> Failure {
    let kind = signals
        .and_then(|signals| signals.by_signal(evidence))
        .or_else(|| own_kind(evidence))
        .unwrap_or_else(|| providers_kind(evidence, signals, is_model_call));
    let blocks_provider = kind == Kind::Auth && table::blocks_provider(evidence);
    let mut failure = Failure::from(kind)
        .with_blocks_provider(blocks_provider)
        .with_should_retry(evidence.retryable)
        .with_wait(wait::in_body(evidence, kind, headers));
    if let Some(message) = &evidence.message {
        failure = failure.with_message(message);
    }
    if blocks_provider {
        failure = failure.with_status(StatusCode::FORBIDDEN);
    } else if let Some(status) = more_exact_status(kind, evidence) {
        failure = failure.with_status(status);
    }
    with_header_hints(failure, headers)
}

/// The kind of an error that neither the user's codes and phrases nor our own format explain.
fn providers_kind(evidence: &Evidence, signals: Option<&Signals>, is_model_call: bool) -> Kind {
    let kind = table::by_signal(evidence)
        .or_else(|| signals?.by_status(evidence.status?))
        .unwrap_or_else(|| table::by_status(evidence.status));
    // On another path, what was not found is a file, a batch or whatever else the caller named.
    if kind == Kind::ModelUnavailable && !is_model_call && evidence.status != Some(400) {
        return Kind::InvalidRequest;
    }
    kind
}

/// The provider's status, where it tells a caller on another wire more than the kind's own would.
fn more_exact_status(kind: Kind, evidence: &Evidence) -> Option<StatusCode> {
    let status = evidence.status?;
    let is_more_exact =
        kind == Kind::InvalidRequest && matches!(status, 404 | 405 | 413 | 415 | 422);
    StatusCode::from_u16(status).ok().filter(|_| is_more_exact)
}

/// The kind that an error names, if another llm-stack wrote it.
///
/// Providers use three of our names too, with looser meanings, so those need more proof.
fn own_kind(evidence: &Evidence) -> Option<Kind> {
    evidence.named_kind.filter(|kind| match kind {
        Kind::RateLimited => false,
        Kind::ServerError | Kind::InvalidRequest => {
            evidence.status.is_none_or(|status| kind.status() == status)
        }
        _ => true,
    })
}
