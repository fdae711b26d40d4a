//! Fits an Anthropic messages request to a route on the same API.

use crate::{
    conversation::{BILLING_LINE, fitter::Fitter},
    json::compose::object,
    signed,
    wire::Api,
};

pub(super) fn reasoning(fitter: &mut Fitter<'_>) {
    let is_rejected = fitter.rejects_signatures();
    let has_ours =
        fitter.request.may_nest("signature") && fitter.mentions("messages", signed::FOREIGN_PREFIX);
    if !has_ours && !is_rejected {
        return;
    }
    for message in fitter.request.value("messages").elements() {
        let mut foreign = message.field("content").elements();
        let count = foreign.len();
        foreign.retain(|block| {
            let is_ours = || {
                block
                    .field("signature")
                    .text()
                    .starts_with(signed::FOREIGN_PREFIX)
            };
            block.field("type").text().ends_with("thinking") && (is_rejected || is_ours())
        });
        if count > 0 && foreign.len() == count {
            foreign = vec![message];
        }
        for reasoning in foreign {
            fitter.withhold(reasoning);
        }
    }
}

pub(super) fn settings(fitter: &mut Fitter<'_>) {
    let (request, facts) = (fitter.request, fitter.facts);
    fitter.leave_out_rejected(&["temperature", "top_p", "top_k", "thinking", "metadata"]);
    let cap = request.value("max_tokens");
    fitter.fit_cap(cap);

    let thinking = request.value("thinking");
    let budget = thinking.field("budget_tokens");
    let effort = request.value("output_config").field("effort");
    if facts.rejects("adaptive_thinking") {
        fitter.leave_out("reasoning_effort", effort);
    } else {
        fitter.fit_effort(effort);
    }
    if thinking.field("type").text() == "adaptive" && facts.rejects("adaptive_thinking") {
        fitter.leave_out("thinking", thinking);
        // Its edits of past thinking need thinking to be on.
        fitter.leave_out("context_management", request.value("context_management"));
    } else if budget.is_present() && facts.rejects("budget_tokens") {
        fitter
            .edits
            .replace(thinking, object! { "type": "adaptive" });
    } else if let Some(lowered) = fitter.lowered(cap)
        && Some(lowered) < cap.number()
        && budget.count() >= lowered
    {
        fitter.edits.replace(budget, lowered / 2);
    }

    if fitter.stands_in && facts.maker() != Some(Api::Anthropic) {
        let system = request.value("system").items().unwrap_or_default();
        let is_billing_line = |text: &str| text.starts_with(BILLING_LINE) && !text.contains('\n');
        if let [first, _, ..] = system[..]
            && is_billing_line(&first.field("text").text())
        {
            fitter.leave_out(BILLING_LINE, first);
        }
    }
    if facts.rejects("system_turns") && fitter.mentions("messages", "\"system\"") {
        for message in request.value("messages").elements() {
            let role = message.field("role");
            if role.text() == "system" {
                fitter.edits.replace(role, "user");
                fitter.leave_out("messages[].output_config", message.field("output_config"));
            }
        }
    }
}
