//! The list of models.dev: one entry for each provider, which holds its `models`. Rates are in USD per million tokens.

use llm_core::{LongPrompt, Price};
use serde_json::{Map, Value};

use super::Row;

pub(super) fn rows(entries: &Map<String, Value>) -> impl Iterator<Item = Row<'_>> {
    entries.iter().flat_map(|(provider, entry)| {
        let models = entry["models"].as_object().into_iter().flatten();
        models.map(|(model, facts)| Row {
            provider,
            model,
            price: price(facts),
            output_cap: facts["limit"]["output"].as_u64(),
        })
    })
}

fn price(model: &Value) -> Option<Price> {
    let cost = &model["cost"];
    let input = cost["input"].as_f64()?;
    // A mode has a cost of its own, and names the member of the request that turns it on.
    let factor = |member: &str, value: &str| {
        let mut modes = model["experimental"]["modes"].as_object()?.values();
        let mode = modes.find(|mode| mode["provider"]["body"][member] == value)?;
        Some(mode["cost"]["input"].as_f64()? / input).filter(|_| input > 0.0)
    };
    Some(Price {
        cached_input: cost["cache_read"].as_f64(),
        cache_write: cost["cache_write"].as_f64(),
        // The list has a rate for audio only where it differs.
        audio_input: cost["input_audio"].as_f64().or(Some(input)),
        audio_output: cost["output_audio"].as_f64(),
        flex_factor: factor("service_tier", "flex"),
        priority_factor: factor("service_tier", "priority"),
        fast_factor: factor("speed", "fast"),
        long_prompt: long_prompt(cost),
        ..Price::new(input, cost["output"].as_f64()?)
    })
}

/// A price has one step, so past the first tier the dearest applies.
fn long_prompt(cost: &Value) -> Option<LongPrompt> {
    let size = |tier: &&Value| tier["tier"]["size"].as_u64();
    let tiers = || cost["tiers"].as_array().into_iter().flatten();
    let rates = tiers().max_by_key(size);
    let rates = rates.unwrap_or(&cost["context_over_200k"]);
    Some(LongPrompt {
        above: tiers().filter_map(|it| size(&it)).min().unwrap_or(200_000),
        input: rates["input"].as_f64()?,
        output: rates["output"].as_f64()?,
    })
}
