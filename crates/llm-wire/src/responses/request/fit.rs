//! Fits a Responses request to a Responses route.

use crate::{conversation::fitter::Fitter, json::Raw, signed, wire::Api};

pub(super) fn reasoning(fitter: &mut Fitter<'_>) {
    let is_rejected = fitter.rejects_signatures();
    let has_ours = fitter.mentions("input", signed::MADE_ID)
        || fitter.mentions("input", signed::FOREIGN_PREFIX);
    if !has_ours && !is_rejected {
        return;
    }
    for item in fitter.request.value("input").elements() {
        let id = item.field("id");
        let is_made_up = id.json().contains(signed::MADE_ID);
        match &*item.field("type").text() {
            "reasoning" if is_rejected => fitter.withhold(item),
            "reasoning" => reasoning_item(item, is_made_up, fitter),
            "item_reference" => {}
            // A provider looks ids up, and has never seen those of a translated answer.
            _ if is_made_up || is_rejected => fitter.edits.remove(id),
            _ => {}
        }
    }
}

fn reasoning_item(item: Raw<'_>, is_made_up: bool, fitter: &mut Fitter<'_>) {
    let slot = item.field("encrypted_content");
    let envelope = slot.text();
    if !envelope.starts_with(signed::FOREIGN_PREFIX) {
        if is_made_up {
            fitter.withhold(item);
        }
        return;
    }
    let signature = signed::open(&envelope, Api::OpenAi).filter(|it| it.signer == Api::OpenAi);
    let Some(signature) = signature else {
        return fitter.withhold(item);
    };
    let (id, encrypted) = signed::openai_parts(&signature);
    fitter.edits.replace(slot, encrypted);
    match id {
        "" => fitter.edits.remove(item.field("id")),
        id => fitter.edits.replace(item.field("id"), id),
    }
}

pub(super) fn settings(fitter: &mut Fitter<'_>) {
    let request = fitter.request;
    let reasoning = request.value("reasoning");
    let effort = reasoning.field("effort");
    fitter.leave_out_rejected(&["provider", "prompt_cache_key", "service_tier", "include"]);
    // OpenAI's newer models take these while they do not reason.
    if effort.text() != "none" {
        fitter.leave_out_rejected(&["temperature", "top_p"]);
    }
    if fitter.facts.efforts().is_some_and(<[_]>::is_empty) {
        fitter.leave_out("reasoning", reasoning);
    } else {
        fitter.fit_effort(effort);
    }
    fitter.fit_cap(request.value("max_output_tokens"));
}
