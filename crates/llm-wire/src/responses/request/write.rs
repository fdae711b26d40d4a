//! Writes an OpenAI Responses request.

use crate::{
    answer::Signature,
    conversation::{
        Block, Content, Conversation, File, Role, ToolChoice, ToolResult, Turn, joined_text,
        openai,
        target::{Target, take_system_prompt},
    },
    json::{
        compose::object,
        verbatim::{Json, List, Members, Text, some},
    },
    models::profile::Effort,
    signed,
};

/// The lowest cap that OpenAI takes.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub(super) fn request(mut conversation: Conversation<'_>, target: &mut Target<'_>) -> Members {
    let format = openai::response_format(&mut conversation, target, false);
    let mut body = target.new_body();
    body.add("model", target.model);
    // JSON mode looks for its instruction in the input alone.
    if !is_json_mode(format.as_ref()) {
        let system = take_system_prompt(&mut conversation);
        body.add_some(
            "instructions",
            (!system.is_empty()).then(|| joined_text(&system)),
        );
    }
    let input = List::lazy(|out| conversation.turns.iter().for_each(|it| turn(it, out)));
    body.add("input", input);
    let tools = conversation.tools.iter().map(|tool| {
        let strict = openai::is_strict_tool(tool, target);
        object! { "type": "function", ..openai::function(tool), "strict": strict }
    });
    body.add_list("tools", tools.collect());
    body.add_some("tool_choice", tool_choice(&conversation));
    let one_call = target.asks_for_one_call(&conversation);
    body.add_some("parallel_tool_calls", one_call.then_some(false));
    body.add_some("text", format.map(|format| object! { "format": format }));
    let cap = target.cap(conversation.max_tokens);
    body.add_some(
        "max_output_tokens",
        cap.map(|cap| cap.max(MIN_OUTPUT_TOKENS)),
    );
    thinking(&conversation, target, &mut body);
    let spelling = |name| matches!(name, "temperature" | "top_p").then_some(name);
    target.write_sampling(&conversation, spelling, 2.0, &mut body);
    target.stop_sequences(&conversation, 0);
    let cache_key = target.optional("prompt_cache_key", conversation.cache_key.as_ref());
    body.add_some("prompt_cache_key", cache_key);
    // The caller's own API would not have stored the conversation.
    body.add_some("store", target.tries("store").then_some(false));
    body.add_some("stream", target.streams.then_some(true));
    body
}

fn is_json_mode(format: Option<&Json<'_>>) -> bool {
    format.is_some_and(|format| format.raw().field("type").text() == "json_object")
}

fn thinking(conversation: &Conversation<'_>, target: &mut Target<'_>, body: &mut Members) {
    let effort = target.effort(conversation);
    let can_think = target.facts.efforts().is_some_and(|all| !all.is_empty());
    let may_think = effort.map_or(can_think, |effort| effort != Effort::None);
    let mut reasoning = Members::default();
    reasoning.add_some("effort", effort);
    let summary = (may_think && conversation.thinking.is_shown).then_some("auto");
    reasoning.add_some("summary", target.optional("summary", summary));
    body.add_some("reasoning", reasoning.non_empty());
    if may_think && target.tries("include") {
        body.add("include", ["reasoning.encrypted_content"]);
    }
}

fn tool_choice(conversation: &Conversation<'_>) -> Option<Json<'static>> {
    let function = |name| object! { "type": "function", "name": name };
    let mode = match &conversation.tool_choice {
        ToolChoice::Named(name) => return Some(Json::of(function(name))),
        ToolChoice::Auto => "auto",
        ToolChoice::None => "none",
        ToolChoice::Required => "required",
    };
    let Some(allowed) = &conversation.allowed_tools else {
        return (mode != "auto").then(|| Json::of(mode));
    };
    let tools: List = allowed.iter().map(function).collect();
    Some(Json::of(
        object! { "type": "allowed_tools", "mode": mode, "tools": tools },
    ))
}

fn turn(turn: &Turn<'_>, out: &mut List) {
    let role = match turn.role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    let is_message = |block: &Block<'_>| block.text().is_some() || block.file().is_some();
    for run in turn.blocks.chunk_by(|a, b| is_message(a) && is_message(b)) {
        match &run[0].content {
            Content::Reasoning(text, Some(signature)) => write_reasoning(text, signature, out),
            Content::Call(call) => out.push(object! {
                "type": "function_call",
                "call_id": &call.id,
                "name": &call.name,
                "arguments": call.arguments.encoded(),
            }),
            Content::Result(result) => write_result(result, out),
            Content::Text(_) | Content::File(_) => match parts_with_files(run) {
                Some(parts) => out.push(object! { "role": role, "content": parts }),
                None => out.push(object! { "role": role, "content": joined_text(run) }),
            },
            _ => {}
        }
    }
}

fn write_reasoning(text: &Text<'_>, signature: &Signature, out: &mut List) {
    let (id, encrypted) = signed::openai_parts(signature);
    let summary = (!text.is_empty()).then_some(object! { "type": "summary_text", "text": text });
    out.push(object! {
        "type": "reasoning",
        ..some("id", Some(id).filter(|id| !id.is_empty())),
        "summary": summary.as_slice(),
        "encrypted_content": encrypted,
    });
}

fn write_result(result: &ToolResult<'_>, out: &mut List) {
    let head = object! { "type": "function_call_output", "call_id": &result.id };
    match parts_with_files(&result.blocks) {
        Some(parts) => out.push(object! { ..head, "output": parts }),
        None => out.push(object! { ..head, "output": result.marked_text() }),
    }
}

/// `None` for text alone, which goes as a string.
fn parts_with_files(blocks: &[Block<'_>]) -> Option<List> {
    blocks.iter().find_map(Block::file)?;
    let mut parts = List::new();
    for block in blocks {
        match &block.content {
            Content::Text(text) => parts.push(object! { "type": "input_text", "text": text }),
            Content::File(file) => write_file(file, &mut parts),
            _ => {}
        }
    }
    Some(parts)
}

fn write_file(file: &File<'_>, parts: &mut List) {
    if file.is_common_image() {
        parts.push(object! { "type": "input_image", "image_url": file.url(), "detail": "auto" });
    } else if let Some(name) = openai::filename(file) {
        parts.push(object! { "type": "input_file", "filename": name, "file_data": file.url() });
    } else {
        parts.push(object! { "type": "input_file", "file_url": file.url() });
    }
}
