//! What OpenAI's three wires share: addresses, usage and errors.

use llm_core::{Failure, Usage};
use serde::Serialize;

use crate::{
    RequestView,
    compose::{NULL, object},
    lenient::{Each, Raw, members},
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
    struct Tokens<'a> {
        prompt_tokens: Raw<'a>,
        input_tokens: Raw<'a>,
        completion_tokens: Raw<'a>,
        output_tokens: Raw<'a>,
        total_tokens: Raw<'a>,
        prompt_cache_hit_tokens: Raw<'a>,
        prompt_tokens_details: Each<Details<'a>>,
        input_tokens_details: Each<Details<'a>>,
        completion_tokens_details: Each<Details<'a>>,
        output_tokens_details: Each<Details<'a>>,
    }
}

members! {
    struct Details<'a> {
        cached_tokens: Raw<'a>,
        cache_write_tokens: Raw<'a>,
        reasoning_tokens: Raw<'a>,
    }
}

/// Reads a `usage` member, under chat's names or those of Responses.
pub(crate) fn usage(usage: Raw<'_>) -> Option<Usage> {
    let tokens = usage.each::<Tokens>();
    let tokens = tokens.first()?;
    let read = tokens
        .prompt_tokens_details
        .first()
        .or(tokens.input_tokens_details.first());
    let written = tokens
        .completion_tokens_details
        .first()
        .or(tokens.output_tokens_details.first());
    let stated = tokens.completion_tokens.or(tokens.output_tokens).number();
    let total = tokens.total_tokens.number();
    let input = tokens.prompt_tokens.or(tokens.input_tokens).number();
    let input = input
        .or(total.map(|total| total.saturating_sub(stated.unwrap_or(0))))
        .or(stated.and(Some(0)))?;
    // Gemini's compatible endpoint counts thoughts in the total alone.
    let unstated = total
        .unwrap_or(0)
        .saturating_sub(input)
        .saturating_sub(stated.unwrap_or(0));
    Some(Usage {
        input,
        cached_input: read
            .map_or(0, |it| it.cached_tokens.count())
            .max(tokens.prompt_cache_hit_tokens.count()),
        cache_write: read.map_or(0, |it| it.cache_write_tokens.count()),
        output: stated.unwrap_or(0) + unstated,
        reasoning: written
            .map_or(0, |it| it.reasoning_tokens.count())
            .max(unstated),
        ..Usage::default()
    })
}

pub(crate) fn error(failure: &Failure) -> impl Serialize {
    let kind = failure.kind();
    object! { "error": object! { "message": failure.message(), "type": kind, "param": NULL, "code": kind } }
}
