//! Fits a chat request to a chat route.

use crate::{
    conversation::{fitter::Fitter, target::schema_instruction},
    json::{Raw, compose::object},
    models::facts::Facts,
    signed,
    wire::Api,
};

/// The top-level members that a request can do without.
const HINTS: &[&str] = &[
    "top_k",
    "seed",
    "stream_options",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "enable_thinking",
    "verbosity",
    "user",
    "safety_identifier",
    "metadata",
    "store",
    "service_tier",
    "prompt_cache_key",
    "provider",
];

/// Whether the route leads to `signer`, and so wants its signed reasoning back.
pub(super) fn relays(signer: Api, facts: &Facts<'_>) -> bool {
    // OpenAI's own chat API has no place for its encrypted reasoning.
    let is_maker = signer != Api::OpenAi && facts.maker() == Some(signer);
    !facts.rejects("signature") && (is_maker || facts.accepts("reasoning_details"))
}

pub(super) fn reasoning(fitter: &mut Fitter<'_>) {
    let request = fitter.request;
    if !request.may_nest("reasoning_details") && !request.may_nest("thought_signature") {
        return;
    }
    for message in request.value("messages").elements() {
        details(message, fitter);
        if !relays(Api::Gemini, fitter.facts) {
            for holder in message
                .field("tool_calls")
                .elements()
                .into_iter()
                .chain([message])
            {
                let extra = holder.field("extra_content");
                if extra
                    .field("google")
                    .field("thought_signature")
                    .is_present()
                {
                    fitter.withhold(extra);
                }
            }
        }
    }
}

fn details(message: Raw<'_>, fitter: &mut Fitter<'_>) {
    let list = message.field("reasoning_details");
    let mut foreign = list.elements();
    let count = foreign.len();
    foreign.retain(|detail| {
        let signer = signed::signer_of_format(&detail.field("format").text());
        fitter.facts.rejects("reasoning_details")
            || signer.is_some_and(|signer| !relays(signer, fitter.facts))
    });
    if count > 0 && foreign.len() == count {
        foreign = vec![list, message.field("reasoning")];
        let text = message.field("reasoning_content");
        if fitter.facts.rejects("calls_without_reasoning") {
            fitter.edits.replace(text, "");
        } else {
            foreign.push(text);
        }
    }
    for reasoning in foreign {
        fitter.withhold(reasoning);
    }
}

pub(super) fn settings(fitter: &mut Fitter<'_>) {
    let request = fitter.request;
    let effort = request.value("reasoning_effort");
    let is_thinking_off = effort.text() == "none";
    fitter.leave_out_rejected(HINTS);
    // OpenAI's newer models take these while they do not reason.
    if !is_thinking_off {
        fitter.leave_out_rejected(&[
            "temperature",
            "top_p",
            "frequency_penalty",
            "presence_penalty",
        ]);
    }
    let has_tools = request.raw("tools").is_some();
    if has_tools && !is_thinking_off && fitter.facts.rejects("effort_with_tools") {
        fitter.leave_out("reasoning_effort", effort);
    } else {
        fitter.fit_effort(effort);
    }
    fitter.fit_stop(request.value("stop"));
    cap("max_tokens", "max_completion_tokens", fitter);
    cap("max_completion_tokens", "max_tokens", fitter);
    output_schema(fitter);
    past_turns(fitter);
}

fn cap(name: &str, other_name: &'static str, fitter: &mut Fitter<'_>) {
    let cap = fitter.request.value(name);
    if !cap.is_present() || !fitter.facts.rejects(name) || fitter.facts.rejects(other_name) {
        return fitter.fit_cap(cap);
    }
    fitter.edits.remove(cap);
    if fitter.request.raw(other_name).is_none() {
        fitter.add(other_name, fitter.lowered(cap));
    }
}

fn output_schema(fitter: &mut Fitter<'_>) {
    if !fitter.facts.rejects("json_schema") {
        return;
    }
    let format = fitter.request.value("response_format");
    let schema = format.field("json_schema").field("schema");
    if schema.is_present() {
        let instruction = object! { "role": "system", "content": schema_instruction(schema, None) };
        fitter
            .edits
            .prepend(fitter.request.value("messages"), instruction);
        fitter
            .edits
            .replace(format, object! { "type": "json_object" });
        fitter.losses.stand_in("json_schema");
    }
}

fn past_turns(fitter: &mut Fitter<'_>) {
    let facts = fitter.facts;
    let mut rejected = vec!["reasoning_content", "reasoning", "prefix"];
    rejected
        .retain(|name| facts.rejects(name) && fitter.mentions("messages", &format!("\"{name}\"")));
    let needs_signature = fitter.stands_in && facts.rejects("unsigned_calls");
    let needs_reasoning = fitter.stands_in && facts.rejects("calls_without_reasoning");
    if rejected.is_empty() && !needs_signature && !needs_reasoning {
        return;
    }
    for message in fitter.request.value("messages").elements() {
        for name in &rejected {
            // `prefix: true` asks the model to go on with that turn.
            let value = Some(message.field(name)).filter(|value| !value.is_true());
            fitter.leave_out(&format!("messages[].{name}"), value.unwrap_or_default());
        }
        let Some(&first_call) = message.field("tool_calls").elements().first() else {
            continue;
        };
        if needs_signature && !first_call.has("extra_content") {
            let extra = object! { "google": object! { "thought_signature": signed::NOT_GEMINIS } };
            fitter.edits.append(first_call, "extra_content", extra);
        }
        if needs_reasoning && !message.has("reasoning_content") {
            fitter.edits.append(message, "reasoning_content", "");
        }
    }
}
