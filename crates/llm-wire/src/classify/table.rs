//! What providers' codes, phrases and statuses mean. To teach the classifier a signal, add it to a row.

use llm_core::Kind::{self, *};

use super::evidence::Evidence;

/// Any of these codes or phrases, in lower case, means `kind`.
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

/// The most specific first: the first row that matches decides.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    // Codes that leave no doubt.
    codes(RateLimited, ANY, &["openrouter_in_flight_budget"]),
    codes(Overloaded, ANY, &[
        "overloaded_error", "server_is_overloaded", "provider_overloaded", "no_capacity", "capacity_exhausted",
        "temporarily_unavailable", "*capacity_exceeded", "3505", "modelnotreadyexception",
    ]),
    codes(QuotaExhausted, ANY, &[
        "insufficient_quota", "credit_balance_exhausted", "*spend_limit_exceeded", "*spend_limit_reached",
        "*usage_limit_exceeded", "billing_*", "blocked_api_access", "*perday*", "payment_required",
        "token_limit_exceeded", "openrouter_key_limit", "openrouter_free_tier_daily",
        "servicequotaexceededexception",
    ]),
    codes(ContextTooLong, ANY, &["context_length_exceeded", "exceed_context_size_error", "*prompt_too_long"]),
    codes(ModelUnavailable, ANY, &[
        "model_not_found", "model_decommissioned", "model_deprecated", "model_unavailable_upstream",
        "invalid_model", "unknown_model", "deploymentnotfound", "no_endpoints",
    ]),
    codes(Refused, ANY, &[
        "content_filter", "*policy_violation", "responsibleaipolicyviolation", "cyber_policy", "bio_policy",
        "refusal", "moderation", "moderation_blocked",
    ]),
    codes(InvalidOutput, ANY, &["tool_use_failed", "json_validate_failed", "output_parse_failed"]),
    codes(Auth, ANY, BLOCKED_CODES),
    codes(Auth, ANY, &["invalid_api_key", "api_key_invalid", "api_key_expired", "authentication"]),
    codes(Timeout, ANY, &["timeout", "timeout_error", "*_timeout", "deadline_exceeded", "modeltimeoutexception"]),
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
    phrases(QuotaExhausted, &[400, 403, 429], &[
        "credit balance is too low", "reached your specified", "prepayment credits are depleted",
        "insufficient balance", "key limit exceeded", "budget limit exceeded",
    ]),
    phrases(ContextTooLong, &[400, 413, 422, 500], &[
        "prompt is too long", "input is too long", "maximum context length", "exceeds the context window",
        "exceeds the maximum number of tokens", "longer than the context length", "exceeds the context length",
        "exceeds the available context size", "exceed context limit", "longer than the maximum model length",
        "reduce the length of the messages",
    ]),
    phrases(Refused, &[400, 403], &["content exists risk", "flagged", "content filtering policy"]),
    phrases(Refused, &[403], &["request blocked:", "guardrail"]),
    phrases(Auth, &[400], &["valid api key", "api key not valid", "api key expired"]),
    phrases(Auth, &[400], BLOCKED_PHRASES),
    phrases(ModelUnavailable, &[400], &[
        "model identifier is invalid", "not a valid model id", "model not exist", "has been decommissioned",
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

pub(super) fn by_signal(evidence: &Evidence) -> Option<Kind> {
    let applies = |row: &&Row| match evidence.status {
        Some(status) => row.statuses.is_empty() || row.statuses.contains(&status),
        // A code that is tied to one status means something else without it.
        None => row.codes.is_empty() || row.statuses.len() != 1,
    };
    ROWS.iter()
        .filter(applies)
        .find(|row| matches(evidence, row.codes, row.phrases))
        .map(|row| row.kind)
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
        || phrases.iter().any(|phrase| evidence.says(phrase))
}
