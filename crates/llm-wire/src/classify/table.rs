//! What providers' codes, phrases and statuses mean. To teach the classifier a signal, add it to a row.

use llm_core::Kind::{self, *};

use super::evidence::Evidence;

/// Any of these codes or phrases, in lower case, means `kind`. A `*` in a phrase stands for one word.
struct Row {
    kind: Kind,
    /// The statuses under which it does; empty for all.
    statuses: &'static [u16],
    codes: &'static [&'static str],
    phrases: &'static [&'static str],
}

const fn codes(kind: Kind, statuses: &'static [u16], codes: &'static [&'static str]) -> Row {
    Row {
        kind,
        statuses,
        codes,
        phrases: &[],
    }
}

const fn phrases(kind: Kind, statuses: &'static [u16], phrases: &'static [&'static str]) -> Row {
    Row {
        kind,
        statuses,
        codes: &[],
        phrases,
    }
}

const ANY: &[u16] = &[];

/// Codes for an account or a region that the provider turns away, whatever the key.
const BLOCKED_CODES: &[&str] = &[
    "organization_on_hold",
    "account_deactivated",
    "access_terminated",
    "organization_restricted",
    "region_restricted",
    "unsupported_country_region_territory",
];

const BLOCKED_PHRASES: &[&str] = &[
    "location is not supported",
    "organization has been disabled",
];

/// Codes that leave no doubt. The first row that matches decides.
#[rustfmt::skip]
const CERTAIN_ROWS: &[Row] = &[
    codes(RateLimited, ANY, &["openrouter_in_flight_budget"]),
    codes(Overloaded, ANY, &[
        "overloaded_error", "server_is_overloaded", "provider_overloaded", "no_capacity", "capacity_exhausted",
        "temporarily_unavailable", "*capacity_exceeded", "3505", "modelnotreadyexception",
    ]),
    codes(QuotaExhausted, ANY, &[
        "insufficient_quota", "credit_balance_exhausted", "*spend_limit_exceeded", "*spend_limit_reached",
        "*usage_limit_exceeded", "billing_*", "blocked_api_access", "*perday*", "payment_required",
        "token_limit_exceeded", "openrouter_key_limit", "openrouter_free_tier_daily",
        "servicequotaexceededexception", "insufficient_balance*", "insufficient_credit*", "insufficient_funds",
        "insufficient_user_quota", "exceeded_current_quota_error", "arrearage", "usage_limit_reached",
    ]),
    codes(ContextTooLong, ANY, &[
        "*context_length_exceeded", "*context_window_exceeded", "exceed_context_size_error", "*prompt_too_long",
        "*input_too_long", "too_many_prompt_tokens", "*max_prompt_tokens_exceeded",
    ]),
    codes(ModelUnavailable, ANY, &[
        "model_not_found", "model_decommissioned", "model_deprecated", "model_unavailable_upstream",
        "invalid_model", "unknown_model", "deploymentnotfound", "no_endpoints", "model_not_supported",
        "model_not_available", "unsupported_model", "modelnotfound*", "model_not_exist*",
    ]),
    codes(Refused, ANY, &[
        "content_filter", "*policy_violation", "responsibleaipolicyviolation", "cyber_policy", "bio_policy",
        "refusal", "moderation", "moderation_blocked",
    ]),
    codes(InvalidOutput, ANY, &["tool_use_failed", "json_validate_failed", "output_parse_failed"]),
    codes(Auth, ANY, BLOCKED_CODES),
    codes(Auth, ANY, &["invalid_api_key", "api_key_invalid", "api_key_expired", "authentication"]),
    codes(Timeout, ANY, &["timeout", "timeout_error", "*_timeout", "deadline_exceeded", "modeltimeoutexception"]),
];

/// The rows for an error that [`CERTAIN_ROWS`] leave open, again with the most specific first.
#[rustfmt::skip]
const OTHER_ROWS: &[Row] = &[
    // An overflow comes under any code. A repeated prompt that passes for one harms only its own request.
    phrases(ContextTooLong, ANY, &[
        "prompt is too long", "input is too long", "maximum context length", "exceeds the context window",
        "exceeds the maximum number of tokens", "longer than the context length", "exceeds the context length",
        "exceeds the available context size", "exceed context limit", "longer than the maximum model length",
        "reduce the length of the messages", "prompt too long", "input too long", "messages is too long",
        "messages are too long", "conversation is too long", "max context length", "maximum prompt length",
        "context length exceeded", "context window exceeded", "context size has been exceeded",
        "context window exceeds", "context overflow", "greater than the context length", "exceeded model token limit",
        "exceeds * context", "exceeds * * context", "exceeds * * * context", "exceeded * context",
        "prompt exceeds max", "input length exceeds", "input tokens exceed", "range of input length",
        "token count * exceeds", "token count of * exceeds", "tokens) is too large to process",
        "too many input tokens", "too many prompt tokens", "too large for model with",
    ]),
    // These name the caller's mistake, and their messages tend to repeat it.
    codes(InvalidRequest, &[400, 404, 413, 422], &[
        "invalid_value", "invalid_type", "unknown_parameter", "unsupported_parameter", "unsupported_value",
        "missing_required_parameter", "request_too_large", "payload_too_large", "previous_response_not_found",
        "invalid_image*", "invalid_base64_image", "image_*", "*_image_file", "failed_to_download_image",
        "unsupported_image_*",
    ]),

    // Phrases that say more than the general code or the status beside them.
    // A request above the whole limit on tokens a minute, for which no wait is long enough.
    phrases(ContextTooLong, &[429], &["request too large"]),
    codes(ContextTooLong, &[413], &["rate_limit_exceeded"]),
    phrases(QuotaExhausted, &[429], &["per day", "per-day", "daily limit", "daily quota", "limit: 0"]),
    phrases(QuotaExhausted, &[400, 403, 429], &["reached your specified", "key limit exceeded", "budget limit exceeded"]),
    phrases(QuotaExhausted, ANY, &[
        "balance is too low", "credits are depleted", "insufficient balance", "insufficient * balance",
        "insufficient credit", "insufficient funds", "balance is insufficient", "balance is not enough",
        "not enough balance", "not enough credit", "balance is exhausted", "exhausted balance", "out of credit",
        "no credits", "have any credits", "used all available credits", "monthly included credits",
        "please top up", "please recharge", "account is in good standing", "余额不足",
    ]),
    // Under a 429, these words are about a rate.
    phrases(ContextTooLong, &[400, 413, 422], &["too many tokens:"]),
    phrases(Refused, &[400, 403], &["content exists risk", "flagged", "content filtering policy"]),
    phrases(Refused, &[403], &["request blocked:", "guardrail"]),
    phrases(Auth, &[400], &["valid api key", "api key not valid", "api key expired", "incorrect api key"]),
    phrases(Auth, &[400], BLOCKED_PHRASES),
    phrases(ModelUnavailable, ANY, &[
        "model identifier is invalid", "not a valid model", "model not exist", "has been decommissioned",
        "model not found", "model * not found", "model * is not found", "model * was not found", "model does not exist",
        "model * does not exist", "unknown model", "no such model", "invalid model name", "invalid model id",
        "invalid model:", "unsupported model", "supported api model names",
    ]),
    // Under a 5xx, these words are about an outage.
    phrases(ModelUnavailable, &[400, 401, 403, 422], &[
        "model is not supported.", "model * is not supported.", "model * is not available.", "model * has been deprecated",
        "model * has been retired", "model * is no longer", "model is no longer",
    ]),
    phrases(InvalidRequest, &[404], &[
        "file not found", "no such file", "previous response with id", "item with id", "conversation with id",
        "vector store",
    ]),
    phrases(Overloaded, &[429, 500, 502], &["overloaded", "high demand", "capacity exceeded", "server busy"]),

    // General codes.
    codes(RateLimited, ANY, &[
        "rate_limit_exceeded", "rate_limit_error", "rate_limited", "ramp_limit_exceeded", "1300",
        "throttlingexception",
    ]),
    codes(ServerError, ANY, &["provider_unavailable"]),
];

/// Codes that only restate a status, so that they count where there is none: inside a 200.
#[rustfmt::skip]
const IMPLIED: &[(u16, &[&str])] = &[
    (400, &[
        "invalid_request_error", "invalid_request", "invalid_prompt", "invalid_argument", "failed_precondition",
        "badrequesterror", "validationexception", "string_too_long", "max_tokens_exceeded", "unprocessable",
    ]),
    (401, &["authentication_error", "unauthenticated"]),
    (403, &["permission_error", "permission_denied", "accessdeniedexception"]),
    (404, &["not_found_error", "not_found", "notfounderror"]),
    (429, &["resource_exhausted", "too_many_requests", "slow_down"]),
    (500, &["server_error", "server", "api_error", "internal", "internalservererror"]),
    (503, &["unavailable", "unavailable_error", "service_unavailable_error", "serviceunavailableexception"]),
];

/// The names under which a provider's message speaks of the cap on output tokens.
#[rustfmt::skip]
const OUTPUT_CAP: &[&str] = &[
    "max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens", "max_new_tokens", "maxtokens",
    "max tokens", "maximum tokens", "output tokens", "completion tokens",
];

#[rustfmt::skip]
const TOO_LARGE: &[&str] = &[
    "too large", "too high", "at most", "less than", "exceed", "maximum allowed", "maximum value", "above max", "range",
    "<=", " > ", "cannot be greater", "not be greater", "between",
];

const TOO_SMALL: &[&str] = &["minimum", "at least", "too small"];

pub(super) fn by_signal(evidence: &Evidence) -> Option<Kind> {
    if let Some(kind) = first_match(CERTAIN_ROWS, evidence) {
        return Some(kind);
    }
    match first_match(OTHER_ROWS, evidence) {
        // Another model may well take this cap, and a shorter prompt would not help.
        None | Some(InvalidRequest) if rejects_output_cap(evidence) => Some(Unsupported),
        kind => kind,
    }
}

fn first_match(rows: &[Row], evidence: &Evidence) -> Option<Kind> {
    let applies = |row: &&Row| match evidence.status {
        Some(status) => row.statuses.is_empty() || row.statuses.contains(&status),
        // A code that is tied to one status means something else without it.
        None => row.codes.is_empty() || row.statuses.len() != 1,
    };
    let mut rows = rows.iter().filter(applies);
    rows.find(|row| matches(evidence, row.codes, row.phrases))
        .map(|row| row.kind)
}

/// Providers quote the parameter's name, so this reads the whole message. A prompt that it repeats can only send
/// its own request on to the next route.
fn rejects_output_cap(evidence: &Evidence) -> bool {
    let has_any = |phrases: &[&str]| phrases.iter().any(|it| evidence.whole_text.contains(it));
    !matches!(evidence.status, Some(402 | 408 | 429 | 503 | 504 | 529))
        && has_any(OUTPUT_CAP)
        && has_any(TOO_LARGE)
        && !has_any(TOO_SMALL)
}

pub(super) fn by_status(status: Option<u16>) -> Kind {
    match status {
        Some(401 | 403 | 451) => Auth,
        Some(402) => QuotaExhausted,
        Some(404 | 410) => ModelUnavailable,
        Some(408 | 504 | 522 | 524) => Timeout,
        Some(429) => RateLimited,
        Some(498 | 503 | 529) => Overloaded,
        // A lock that timed out, Bedrock's failed model, a proxy that will not pass us, a call cut short.
        Some(407 | 409 | 424 | 499) => ServerError,
        Some(400..500) => InvalidRequest,
        _ => ServerError,
    }
}

pub(super) fn implied_status(codes: &[String]) -> Option<u16> {
    let status = |code: &String| {
        IMPLIED
            .iter()
            .find(|(_, names)| names.contains(&code.as_str()))
    };
    codes.iter().find_map(status).map(|(status, _)| *status)
}

/// Whether an `auth` failure is about the account or the region, not the key.
pub(super) fn blocks_provider(evidence: &Evidence) -> bool {
    matches!(evidence.status, Some(403 | 451)) || matches(evidence, BLOCKED_CODES, BLOCKED_PHRASES)
}

fn matches(evidence: &Evidence, codes: &[&str], phrases: &[&str]) -> bool {
    codes.iter().any(|code| evidence.has_code(code))
        || phrases.iter().any(|phrase| evidence.fits(phrase))
}
