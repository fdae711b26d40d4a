//! On the caller's own API: keeps signed reasoning from a provider that did not sign it.

use bytes::Bytes;
use llm_http::{Api, Request, Route, Wire};
use llm_wire::signed;
use memchr::memmem;

use crate::{json::Json, target::Target};

/// `None` if there is nothing to remove.
pub(super) fn without_foreign_reasoning(request: &Request, route: &Route) -> Option<Request> {
    let holds = |name| request.json().is_ok_and(|json| json.may_nest(name));
    let has_prefix = |body: &Bytes| memmem::find(body, signed::FOREIGN_PREFIX.as_bytes()).is_some();
    match request.wire()? {
        Wire::OpenAiChat if holds("reasoning_details") || holds("thought_signature") => {
            let target = Target::of(request, Some(route));
            edit_messages(request, |message| {
                remove_details(message, &target) | remove_thought_signatures(message, &target)
            })
        }
        Wire::AnthropicMessages
            if holds("signature") && request.bytes().is_some_and(has_prefix) =>
        {
            edit_messages(request, remove_thinking)
        }
        _ => None,
    }
}

/// `edit` says whether it changed a message, and makes it absent to remove it.
fn edit_messages(request: &Request, edit: impl Fn(&mut Json<'_>) -> bool) -> Option<Request> {
    let original = request.json().ok()?;
    let (mut messages, mut changed) = (Json::from(original.value("messages")), false);
    messages.items()?.retain_mut(|message| {
        changed |= edit(message);
        !matches!(message, Json::Absent)
    });
    changed.then(|| {
        let mut edited = original.clone();
        edited.set_raw(
            "messages",
            messages
                .to_bytes(original.raw("messages").map_or(0, <[u8]>::len))
                .into(),
        );
        request.with_json(edited)
    })
}

/// Removes entries from the list `name`. Returns how many are left, if any went.
fn remove_from(
    message: &mut Json<'_>,
    name: &str,
    goes: impl Fn(&mut Json<'_>) -> bool,
) -> Option<usize> {
    let entries = message.member(name)?.items()?;
    let before = entries.len();
    entries.retain_mut(|entry| !goes(entry));
    Some(entries.len()).filter(|left| *left < before)
}

fn remove_thinking(message: &mut Json<'_>) -> bool {
    let left = remove_from(message, "content", |block| {
        block.says("type", "thinking")
            && block
                .raw("signature")
                .text()
                .starts_with(signed::FOREIGN_PREFIX)
    });
    if left == Some(0) {
        *message = Json::Absent;
    }
    left.is_some()
}

fn remove_details(message: &mut Json<'_>, target: &Target) -> bool {
    let left = remove_from(message, "reasoning_details", |detail| {
        let signer = signed::signer_of_format(&detail.raw("format").text());
        signer.is_some_and(|signer| !target.relays(signer))
    });
    if left == Some(0) {
        for name in ["reasoning_details", "reasoning_content", "reasoning"] {
            message.set(name, Json::Absent);
        }
    }
    left.is_some()
}

fn remove_thought_signatures(message: &mut Json<'_>, target: &Target) -> bool {
    let remove = |holder: &mut Json<'_>| {
        let extra = holder.member("extra_content")?;
        extra.member("google")?.member("thought_signature")?;
        extra.set("google", Json::Absent);
        *extra = std::mem::take(extra).unless_empty();
        Some(())
    };
    if target.relays(Api::Gemini) {
        return false;
    }
    let calls = message
        .member("tool_calls")
        .and_then(Json::items)
        .into_iter()
        .flatten();
    calls.filter_map(remove).count() + remove(message).iter().count() > 0
}
