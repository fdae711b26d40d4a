//! Fits a Gemini request to a Gemini route.

use crate::{conversation::fitter::Fitter, json::Raw, signed};

/// A member, in either of its spellings.
fn either<'a>(object: Raw<'a>, camel: &str, snake: &str) -> Raw<'a> {
    object.field(camel).or(object.field(snake))
}

pub(super) fn reasoning(fitter: &mut Fitter<'_>) {
    let is_rejected = fitter.rejects_signatures();
    if !is_rejected && !fitter.mentions("contents", signed::THOUGHT_PREFIX) {
        return;
    }
    for content in fitter.request.value("contents").elements() {
        let parts = content.field("parts").elements();
        let mut is_foreign = false;
        for part in &parts {
            let slot = either(*part, "thoughtSignature", "thought_signature");
            if !slot.is_present()
                || !(is_rejected || slot.text().starts_with(signed::THOUGHT_PREFIX))
            {
                continue;
            }
            is_foreign = true;
            if either(*part, "functionCall", "function_call").is_present() {
                fitter.edits.replace(slot, signed::NOT_GEMINIS);
            } else {
                fitter.withhold(slot);
            }
        }
        let thoughts = parts.iter().filter(|part| part.field("thought").is_true());
        if is_foreign && thoughts.clone().count() < parts.len() {
            thoughts.for_each(|thought| fitter.withhold(*thought));
        }
    }
}

pub(super) fn settings(fitter: &mut Fitter<'_>) {
    let request = fitter.request;
    let config = request
        .value("generationConfig")
        .or(request.value("generation_config"));
    fitter.fit_cap(either(config, "maxOutputTokens", "max_output_tokens"));
    let thinking = either(config, "thinkingConfig", "thinking_config");
    let level = either(thinking, "thinkingLevel", "thinking_level");
    if fitter.facts.efforts().is_some_and(<[_]>::is_empty) {
        fitter.leave_out("thinkingConfig", thinking);
    } else if fitter.facts.rejects("thinking_level") {
        fitter.leave_out("reasoning_effort", level);
    } else {
        fitter.fit_effort(level);
    }
}
