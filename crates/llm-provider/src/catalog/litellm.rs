//! LiteLLM's list: one entry for each model, which names its provider. Rates are in USD for one token.

use llm_core::{LongPrompt, Price};
use serde_json::{Map, Value};

use super::Row;

const INPUT: &str = "input_cost_per_token";
const OUTPUT: &str = "output_cost_per_token";

pub(super) fn rows(entries: &Map<String, Value>) -> impl Iterator<Item = Row<'_>> {
    entries.iter().filter_map(|(name, entry)| {
        let alias = entry["alias_of"].as_str();
        let entry = alias.and_then(|it| entries.get(it)).unwrap_or(entry);
        let provider = entry["litellm_provider"].as_str()?;
        // A name may start with its provider's, or with the start of that: `vertex_ai/` for `vertex_ai-mistral_models`.
        let model = match name.split_once('/') {
            Some((prefix, model)) if provider.starts_with(prefix) => model,
            _ => name,
        };
        Some(Row {
            provider,
            model,
            price: price(entry),
            output_cap: entry["max_output_tokens"].as_u64(),
        })
    })
}

fn price(entry: &Value) -> Option<Price> {
    let lowest_tier = &entry["tiered_pricing"][0];
    let rate = |key: &str| per_million(&entry[key]).or(per_million(&lowest_tier[key]));
    let input = rate(INPUT)?;
    let output = rate(OUTPUT).or((entry["mode"] == "embedding").then_some(0.0))?;
    let factor =
        |tier: &str| Some(rate(&format!("{INPUT}_{tier}"))? / input).filter(|_| input > 0.0);
    Some(Price {
        input,
        output,
        cached_input: rate("cache_read_input_token_cost"),
        cache_write: rate("cache_creation_input_token_cost"),
        cache_write_1h: rate("cache_creation_input_token_cost_above_1hr"),
        // The list has a rate for audio only where it differs.
        audio_input: rate("input_cost_per_audio_token").or(Some(input)),
        audio_output: rate("output_cost_per_audio_token"),
        image_output: rate("output_cost_per_image_token"),
        web_search: entry["search_context_cost_per_query"]["search_context_size_medium"].as_f64(),
        file_search: (entry["file_search_cost_per_1k_calls"].as_f64()).map(|usd| usd / 1000.0),
        other_fee: None,
        flex_factor: factor("flex"),
        priority_factor: factor("priority"),
        fast_factor: entry["provider_specific_entry"]["fast"].as_f64(),
        long_prompt: long_prompt_by_key(entry, output).or_else(|| long_prompt_by_tier(entry)),
    })
}

/// From keys such as `input_cost_per_token_above_200k_tokens`.
fn long_prompt_by_key(entry: &Value, usual_output: f64) -> Option<LongPrompt> {
    entry.as_object()?.iter().find_map(|(key, input)| {
        let suffix = key.strip_prefix(INPUT)?;
        let thousands = suffix.strip_prefix("_above_")?.strip_suffix("k_tokens")?;
        Some(LongPrompt {
            above: thousands.parse::<u64>().ok()?.checked_mul(1000)?,
            input: per_million(input)?,
            output: per_million(&entry[format!("{OUTPUT}{suffix}")]).unwrap_or(usual_output),
        })
    })
}

/// A price has one step, so past the first tier the dearest applies.
fn long_prompt_by_tier(entry: &Value) -> Option<LongPrompt> {
    let [first, .., dearest] = entry["tiered_pricing"].as_array()?.as_slice() else {
        return None;
    };
    Some(LongPrompt {
        above: first["range"][1].as_f64()? as u64,
        input: per_million(&dearest[INPUT])?,
        output: per_million(&dearest[OUTPUT])?,
    })
}

/// Rounding keeps `3e-6` from becoming `2.9999999999999996`.
fn per_million(per_token: &Value) -> Option<f64> {
    Some((per_token.as_f64()? * 1e15).round() / 1e9)
}
