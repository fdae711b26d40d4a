//! Writes an OpenAI chat request.

use crate::{
    answer::Signature,
    conversation::{
        Block, Content, Conversation, File, FileData, Role, Tool, ToolChoice, Turn, joined_text,
        openai, target::Target,
    },
    json::{
        compose::{WriteJson, object},
        verbatim::{Json, List, Members, Text, some},
    },
    models::{facts::Facts, profile::Effort},
    signed,
    wire::Api,
};

pub(super) fn request(mut conversation: Conversation<'_>, target: &mut Target<'_>) -> Members {
    let format = openai::response_format(&mut conversation, target, true);
    let mut body = target.new_body();
    body.add("model", target.model);
    body.add("messages", messages(&conversation.turns, target.facts));
    let tools = conversation.tools.iter();
    let tools = tools.map(|it| tool(it, openai::is_strict_tool(it, target)));
    body.add_list("tools", tools.collect());
    body.add_some("tool_choice", tool_choice(&conversation.tool_choice));
    let one_call = target.asks_for_one_call(&conversation);
    body.add_some("parallel_tool_calls", one_call.then_some(false));
    body.add_some("response_format", format);
    if let Some(cap) = target.cap(conversation.max_tokens) {
        let is_newer = target.tries("max_completion_tokens");
        body.add(
            if is_newer {
                "max_completion_tokens"
            } else {
                "max_tokens"
            },
            cap,
        );
    }
    thinking(&conversation, target, &mut body);
    let takes_top_k = target.facts.accepts("top_k");
    let spelling = |name| (name != "top_k" || takes_top_k).then_some(name);
    target.write_sampling(&conversation, spelling, 2.0, &mut body);
    body.add_list("stop", target.stop_sequences(&conversation, 4));
    let cache_key = target.optional("prompt_cache_key", conversation.cache_key.as_ref());
    body.add_some("prompt_cache_key", cache_key);
    body.add_some("stream", target.streams.then_some(true));
    if target.streams && target.tries("stream_options") {
        body.add("stream_options", object! { "include_usage": true });
    }
    body
}

fn thinking(conversation: &Conversation<'_>, target: &mut Target<'_>, body: &mut Members) {
    let level = conversation.thinking.level();
    // DeepSeek and Z.ai have a switch. The former takes no forced call while it is on.
    let has_switch = target.facts.accepts("thinking") && target.facts.maker().is_none();
    let is_off = level == Some(Effort::None);
    if has_switch && (is_off || conversation.forces_tool()) && target.tries("thinking") {
        return body.add("thinking", object! { "type": "disabled" });
    }
    if !conversation.tools.is_empty() && target.facts.rejects("effort_with_tools") && !is_off {
        if level.is_some() {
            target.losses.leave_out("reasoning_effort");
        }
        return;
    }
    body.add_some("reasoning_effort", target.effort(conversation));
}

pub(crate) fn tool<'t>(tool: &'t Tool<'_>, is_strict: bool) -> impl WriteJson + 't {
    let strict = some("strict", is_strict.then_some(true));
    object! { "type": "function", "function": object! { ..openai::function(tool), ..strict } }
}

fn tool_choice(choice: &ToolChoice<'_>) -> Option<Json<'static>> {
    Some(match choice {
        ToolChoice::Auto => return None,
        ToolChoice::None => Json::of("none"),
        ToolChoice::Required => Json::of("required"),
        ToolChoice::Named(name) => {
            Json::of(object! { "type": "function", "function": object! { "name": name } })
        }
    })
}

fn messages(turns: &[Turn<'_>], facts: &Facts<'_>) -> impl WriteJson {
    List::lazy(move |out| turns.iter().for_each(|it| turn(it, facts, out)))
}

pub(crate) fn turn(turn: &Turn<'_>, facts: &Facts<'_>, out: &mut List) {
    match turn.role {
        Role::System => {
            out.push(object! { "role": "system", "content": joined_text(&turn.blocks) })
        }
        Role::User => user(turn, facts, out),
        Role::Assistant => assistant(turn, facts, out),
    }
}

fn user(turn: &Turn<'_>, facts: &Facts<'_>, out: &mut List) {
    // A tool message takes only text, so its files follow in the user's turn.
    let mut parts = List::new();
    for content in turn.contents() {
        let Content::Result(result) = content else {
            continue;
        };
        out.push(
            object! { "role": "tool", "tool_call_id": &result.id, "content": result.marked_text() },
        );
        for file in result.blocks.iter().filter_map(Block::file) {
            let label = Text::concat(&["From the result of tool call ", result.id.escaped(), ":"]);
            parts.push(object! { "type": "text", "text": label });
            write_file(file, &mut parts);
        }
    }
    let has_files = !parts.is_empty() || turn.blocks.iter().any(|it| it.file().is_some());
    if !has_files && turn.blocks.iter().all(|block| block.text().is_none()) {
        return;
    }
    if turn.has_result() && facts.rejects("user_after_tool") {
        out.push(object! { "role": "assistant", "content": "OK." });
    }
    // Not every compatible server takes a list, so text alone goes as a string.
    if !has_files {
        return out.push(object! { "role": "user", "content": joined_text(&turn.blocks) });
    }
    for content in turn.contents() {
        match content {
            Content::Text(text) => parts.push(object! { "type": "text", "text": text }),
            Content::File(file) => write_file(file, &mut parts),
            _ => {}
        }
    }
    out.push(object! { "role": "user", "content": parts });
}

pub(super) fn audio_format(file: &File<'_>) -> Option<&'static str> {
    match &*file.media_type {
        "audio/wav" | "audio/x-wav" => Some("wav"),
        "audio/mp3" | "audio/mpeg" => Some("mp3"),
        _ => None,
    }
}

fn write_file(file: &File<'_>, parts: &mut List) {
    if let (Some(format), FileData::Base64(data)) = (audio_format(file), &file.data) {
        let audio = object! { "data": data, "format": format };
        parts.push(object! { "type": "input_audio", "input_audio": audio });
    } else if file.media_type.starts_with("image/") {
        parts.push(object! { "type": "image_url", "image_url": object! { "url": file.url() } });
    } else {
        let file = object! { ..some("filename", openai::filename(file)), "file_data": file.url() };
        parts.push(object! { "type": "file", "file": file });
    }
}

fn assistant(turn: &Turn<'_>, facts: &Facts<'_>, out: &mut List) {
    let mut details = List::new();
    let mut unsigned = Vec::new();
    let mut thought_signature = facts
        .rejects("unsigned_calls")
        .then_some(signed::NOT_GEMINIS);
    for content in turn.contents() {
        match content {
            Content::Reasoning(text, None) => unsigned.push(text),
            Content::Reasoning(_, Some(signature))
                if signature.signer == Api::Gemini && !facts.accepts("reasoning_details") =>
            {
                thought_signature = Some(&signature.value);
            }
            Content::Reasoning(text, Some(signature)) => {
                write_detail(text, signature, &mut details)
            }
            _ => {}
        }
    }
    let mut calls = List::new();
    for call in turn.calls() {
        let signature = thought_signature.take();
        let extra = signature.map(|it| object! { "google": object! { "thought_signature": it } });
        calls.push(object! {
            "id": &call.id,
            "type": "function",
            "function": object! { "name": &call.name, "arguments": call.arguments.encoded() },
            ..some("extra_content", extra),
        });
    }
    // Servers that reason in the open want that back on turns that call tools, and DeepSeek insists.
    let returns_reasoning =
        !calls.is_empty() && (!unsigned.is_empty() || facts.rejects("calls_without_reasoning"));
    let text = Some(joined_text(&turn.blocks)).filter(|it| !it.is_empty() || calls.is_empty());
    out.push(object! {
        "role": "assistant",
        ..some("content", text),
        ..some("reasoning_content", returns_reasoning.then(|| Text::paragraphs(unsigned))),
        ..some("reasoning_details", details.non_empty()),
        ..some("tool_calls", calls.non_empty()),
    });
}

fn write_detail(text: &Text<'_>, signature: &Signature, details: &mut List) {
    let format = object! { "format": signed::format_of(signature.signer) };
    if signature.signer == Api::Anthropic && !signature.redacted {
        let signed = object! { "text": text, "signature": &signature.value };
        return details.push(object! { "type": signed::TEXT_DETAIL, ..signed, ..format });
    }
    let (id, data) = match signature.signer {
        Api::OpenAi => signed::openai_parts(signature),
        _ => ("", signature.value.as_str()),
    };
    let id = some("id", Some(id).filter(|id| !id.is_empty()));
    details.push(object! { "type": signed::ENCRYPTED_DETAIL, ..id, "data": data, ..format });
}
