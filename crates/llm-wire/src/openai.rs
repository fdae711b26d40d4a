//! What OpenAI's wires share: addresses, usage and errors.

use std::borrow::Cow;

use llm_core::{Failure, Kind, Usage};

use crate::{
    RequestView, bill,
    json::{
        Object,
        compose::{NULL, WriteMembers, object},
    },
    lenient::{Each, Raw, members},
    overflow,
};

/// `endpoint` under a route's base path, or the request's own path where the route has no address.
pub(crate) fn path_on_route(
    request: &RequestView<'_>,
    base: Option<&str>,
    endpoint: &str,
) -> String {
    base.map_or_else(
        || request.uri.path().into(),
        |base| [base.trim_end_matches('/'), endpoint].concat(),
    )
}

members! {
    struct CacheOptions<'a> {
        prewarm: Raw<'a>,
    }
}

pub(crate) fn is_prewarm(request: &Object) -> bool {
    let options = request.value("prompt_cache_options").each::<CacheOptions>();
    options.member(|it| it.prewarm).is_true() || request.value("generate").json() == "false"
}

members! {
    /// A `usage` member, under chat's names or those of Responses.
    struct Tokens<'a> {
        prompt_tokens: Raw<'a>,
        input_tokens: Raw<'a>,
        completion_tokens: Raw<'a>,
        output_tokens: Raw<'a>,
        total_tokens: Raw<'a>,
        prompt_tokens_details: Each<Details<'a>>,
        input_tokens_details: Each<Details<'a>>,
        completion_tokens_details: Each<Details<'a>>,
        output_tokens_details: Each<Details<'a>>,
        prompt_cache_hit_tokens | "num_cached_tokens": Raw<'a>,
        cache_read_input_tokens: Raw<'a>,
        cache_creation_input_tokens: Raw<'a>,
        cache_creation: Each<Details<'a>>,
        server_tool_use_details | "server_tool_use": Each<Details<'a>>,
        service_tier: Raw<'a>,
    }
}

members! {
    struct Details<'a> {
        cached_tokens: Raw<'a>,
        cache_write_tokens: Raw<'a>,
        cache_write_tokens_details: Raw<'a>,
        reasoning_tokens: Raw<'a>,
        audio_tokens: Raw<'a>,
        image_tokens: Raw<'a>,
        ephemeral_1h_input_tokens | "ttl_12h_tokens": Raw<'a>,
        web_search_requests: Raw<'a>,
    }
}

/// Reads a `usage` member, given the `service_tier` beside it.
pub(crate) fn usage(usage: Raw<'_>, service_tier: Raw<'_>) -> Option<Usage> {
    let tokens = usage.each::<Tokens>();
    let tokens = tokens.first()?;
    let none = Details::default();
    let prompt = tokens.prompt_tokens_details.first();
    let prompt = prompt.or(tokens.input_tokens_details.first());
    let prompt = prompt.unwrap_or(&none);
    let answer = tokens.completion_tokens_details.first();
    let answer = answer.or(tokens.output_tokens_details.first());
    let answer = answer.unwrap_or(&none);

    let stated_input = tokens.prompt_tokens.or(tokens.input_tokens).number();
    let stated_output = tokens.completion_tokens.or(tokens.output_tokens).number();
    let total = tokens.total_tokens.number();
    // Without any count, the member tells nothing about the usage.
    stated_input.or(stated_output).or(total)?;
    let output = stated_output.unwrap_or(0);
    let beyond_output = total.unwrap_or(0).saturating_sub(output);
    let input = stated_input.unwrap_or(beyond_output);
    // Gemini's compatible endpoint and xAI count reasoning in the total alone.
    let unstated = beyond_output.saturating_sub(input);

    let long_lived = |details: &Each<Details>| {
        let tokens = details.first().map(|it| it.ephemeral_1h_input_tokens);
        tokens.map_or(0, Raw::count)
    };
    let cached = tokens.prompt_cache_hit_tokens.count();
    let cached = cached.max(tokens.cache_read_input_tokens.count());
    let written = tokens.cache_creation_input_tokens.count();
    let searches = &tokens.server_tool_use_details;
    Some(Usage {
        input,
        cached_input: prompt.cached_tokens.count().max(cached),
        cache_write: prompt.cache_write_tokens.count().max(written),
        cache_write_1h: long_lived(&tokens.cache_creation)
            .max(long_lived(&prompt.cache_write_tokens_details.each())),
        audio_input: prompt.audio_tokens.count(),
        output: output + unstated,
        reasoning: answer.reasoning_tokens.count().max(unstated),
        audio_output: answer.audio_tokens.count(),
        image_output: answer.image_tokens.count(),
        web_searches: searches.member(|it| it.web_search_requests).count(),
        tier: bill::tier(service_tier.or(tokens.service_tier)),
        billed_nano_usd: bill::billed_nano_usd(usage),
        ..Usage::default()
    })
}

/// The `code` of an error: the kind, except where clients act on OpenAI's own code.
pub(crate) fn error_code(failure: &Failure) -> &'static str {
    match failure.kind() {
        Kind::ContextTooLong => "context_length_exceeded",
        kind => kind.as_str(),
    }
}

/// The `message` of an error. Clients that never look at the code know an overflow by one of two phrases.
pub(crate) fn error_message(failure: &Failure) -> Cow<'_, str> {
    overflow::message(
        failure,
        "The input exceeds the context window (this model's maximum context length)",
    )
}

pub(crate) fn error(failure: &Failure) -> impl WriteMembers {
    let error = object! {
        "message": error_message(failure),
        "type": failure.kind(),
        "param": NULL,
        "code": error_code(failure),
    };
    object! { "error": error }
}
