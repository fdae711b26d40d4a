//! The headers in which providers say what is left of a rate limit.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, header};
use llm_core::{Headroom, Remaining};

/// The headers with what is left, the reset and the limit.
type Bucket = [HeaderName; 3];

const fn bucket(remaining: &'static str, reset: &'static str, limit: &'static str) -> Bucket {
    [
        HeaderName::from_static(remaining),
        HeaderName::from_static(reset),
        HeaderName::from_static(limit),
    ]
}

static REQUESTS: [Bucket; 3] = [
    bucket(
        "x-ratelimit-remaining-requests",
        "x-ratelimit-reset-requests",
        "x-ratelimit-limit-requests",
    ),
    bucket(
        "anthropic-ratelimit-requests-remaining",
        "anthropic-ratelimit-requests-reset",
        "anthropic-ratelimit-requests-limit",
    ),
    bucket(
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
        "x-ratelimit-limit",
    ),
];

static TOKENS: [Bucket; 4] = [
    bucket(
        "x-ratelimit-remaining-tokens",
        "x-ratelimit-reset-tokens",
        "x-ratelimit-limit-tokens",
    ),
    bucket(
        "x-ratelimit-remaining-project-tokens",
        "x-ratelimit-reset-project-tokens",
        "x-ratelimit-limit-project-tokens",
    ),
    bucket(
        "anthropic-ratelimit-tokens-remaining",
        "anthropic-ratelimit-tokens-reset",
        "anthropic-ratelimit-tokens-limit",
    ),
    bucket(
        "anthropic-ratelimit-input-tokens-remaining",
        "anthropic-ratelimit-input-tokens-reset",
        "anthropic-ratelimit-input-tokens-limit",
    ),
];

static OUTPUT_TOKENS: Bucket = bucket(
    "anthropic-ratelimit-output-tokens-remaining",
    "anthropic-ratelimit-output-tokens-reset",
    "anthropic-ratelimit-output-tokens-limit",
);

/// Reads OpenAI's, Anthropic's and the plain `x-ratelimit-*` headers.
pub fn headroom(headers: &HeaderMap) -> Headroom {
    // Most responses have none of these headers, and one pass is quicker than looking each of them up.
    let is_about_limits =
        |name: &str| name.starts_with("x-ratelimit-") || name.starts_with("anthropic-");
    if !headers.keys().map(HeaderName::as_str).any(is_about_limits) {
        return Headroom::default();
    }
    let tightest = |buckets: &[Bucket]| {
        buckets
            .iter()
            .filter_map(|bucket| read(headers, bucket))
            .min_by_key(|left| left.remaining)
    };
    Headroom {
        requests: tightest(&REQUESTS),
        tokens: tightest(&TOKENS),
    }
}

/// How long until every limit that has run out is full again.
pub(super) fn until_refilled(headers: &HeaderMap) -> Option<Duration> {
    let buckets = REQUESTS.iter().chain(&TOKENS).chain([&OUTPUT_TOKENS]);
    let spent = buckets
        .filter_map(|bucket| read(headers, bucket))
        .filter(|left| left.remaining == 0);
    spent.filter_map(|left| left.reset).max()
}

fn read(headers: &HeaderMap, [remaining, reset, limit]: &Bucket) -> Option<Remaining> {
    let remaining = text(headers, remaining)?.parse().ok()?;
    let reset = text(headers, reset).and_then(|reset| time_until(reset, headers));
    Some(Remaining {
        remaining,
        reset,
        limit: text(headers, limit).and_then(|limit| limit.parse().ok()),
    })
}

pub(super) fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// Reads seconds, a duration such as `6m0s`, or a moment: epoch seconds or milliseconds, RFC 3339 or an
/// HTTP date. A moment is measured from the response's `date`, since the two clocks may differ.
pub(super) fn time_until(text: &str, headers: &HeaderMap) -> Option<Duration> {
    // A number this large would be over 30 years as a duration, so it must be a time since the epoch.
    const EPOCH_SECONDS: f64 = 1e9;
    const EPOCH_MILLIS: f64 = 1e12;
    let after_epoch = |millis: f64| {
        let millis = Some(millis).filter(|millis| millis.is_finite())?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis as u64))
    };
    let moment = match text.parse::<f64>() {
        Ok(millis @ EPOCH_MILLIS..) => after_epoch(millis)?,
        Ok(seconds @ EPOCH_SECONDS..) => after_epoch(seconds * 1e3)?,
        Ok(seconds) => return Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => match humantime::parse_rfc3339_weak(text)
            .ok()
            .or_else(|| text_date(text))
        {
            Some(moment) => moment,
            None => return humantime::parse_duration(text).ok(),
        },
    };
    let now = self::text(headers, header::DATE)
        .and_then(text_date)
        .unwrap_or_else(SystemTime::now);
    moment.duration_since(now).ok()
}

fn text_date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).ok()
}
