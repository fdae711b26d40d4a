//! How long a provider says to wait. A hint that is negative, not finite or in the past is passed over.

use std::time::Duration;

use http::{HeaderMap, header};
use llm_core::{Kind, Kinds};

use super::{
    evidence::{Evidence, list, scalar},
    headroom::{self, text, time_until},
};

const RESET: &str = "x-ratelimit-reset";

pub(super) fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let millis =
        |name| Duration::try_from_secs_f64(text(headers, name)?.parse::<f64>().ok()? / 1e3).ok();
    millis("retry-after-ms")
        .or_else(|| time_until(text(headers, header::RETRY_AFTER)?, headers))
        .or_else(|| millis("x-amz-retry-after"))
}

pub(super) fn in_body(evidence: &Evidence, kind: Kind, headers: &HeaderMap) -> Option<Duration> {
    let error = &evidence.error;
    let delays = list(&error["details"])
        .iter()
        .map(|detail| &detail["retryDelay"]);
    let mut stated = delays.chain([&error["availability"]["retry_after"], &error["retry_after"]]);
    // The message of a caller's own mistake can repeat the prompt.
    let is_providers =
        !Kinds::CALLERS_OWN.contains(kind) || matches!(evidence.status, Some(413 | 429));
    let relayed = error["metadata"]["headers"]
        .as_object()
        .into_iter()
        .flatten();
    let mut resets = relayed
        .filter(|(name, _)| name.eq_ignore_ascii_case(RESET))
        .map(|(_, reset)| reset);
    let read = |value| time_until(&scalar(value)?, headers);
    stated
        .find_map(read)
        .or_else(|| in_words(&evidence.words).filter(|_| is_providers))
        .or_else(|| resets.find_map(read))
}

/// The time until a spent limit resets.
pub(super) fn until_reset(headers: &HeaderMap) -> Option<Duration> {
    headroom::until_refilled(headers).or_else(|| time_until(text(headers, RESET)?, headers))
}

/// Reads "try again in 1m2.5s", "retry after 6 seconds" and the like.
fn in_words(words: &str) -> Option<Duration> {
    const LEADS: [&str; 4] = [
        "try again in ",
        "retry in ",
        "retry after ",
        "try again after ",
    ];
    LEADS
        .iter()
        .find_map(|lead| leading_duration(words.split_once(lead)?.1))
}

/// The duration that `text` starts with, in one word or as a number and a unit.
fn leading_duration(text: &str) -> Option<Duration> {
    let words = text.split_whitespace();
    let mut words = words.map(|word| word.trim_end_matches(|it: char| it.is_ascii_punctuation()));
    let amount = words.next()?;
    if !amount.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    if amount.ends_with(char::is_alphabetic) {
        return humantime::parse_duration(amount).ok();
    }
    let unit = match words.next()? {
        "millisecond" | "milliseconds" => "ms",
        unit => unit,
    };
    humantime::parse_duration(&[amount, unit].concat()).ok()
}
