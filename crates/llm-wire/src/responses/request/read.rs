//! Reads an OpenAI Responses request.

use crate::{
    conversation::{
        Arguments, Block, Call, Content, Conversation, Role, ToolResult, Turn, fields::Fields,
        joined_text, openai,
    },
    json::verbatim::Text,
    signed,
    wire::Api,
};

pub(super) fn settings<'a>(request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
    openai::read_settings(request, conversation);
    let instructions = request.blocks("instructions", part);
    conversation
        .turns
        .push(Turn::new(Role::System, instructions));
    conversation.output = openai::read_output(request.object("text").object("format"));
    conversation.max_tokens = request.tokens("max_output_tokens");
    for included in request.texts("include") {
        match included.escaped() {
            // A translated answer always has it.
            "reasoning.encrypted_content" => {}
            name if name.ends_with("logprobs") => request.refuse_value("include", name),
            _ => request.losses.leave_out("include"),
        }
    }
}

pub(super) fn turn<'a>(item: &mut Fields<'a>, conversation: &mut Conversation<'a>) -> Turn<'a> {
    if let Some(text) = Text::of(item.source) {
        return Turn::of(Role::User, Content::Text(text));
    }
    let id = item.raw("id").unwrap_or_default();
    item.ignore(&["status"]);
    item.ignore_defaults(&[("caller", r#"{"type":"direct"}"#)]);
    let kind = item.word("type");
    let has_role = item.peek("role").is_present();
    match &*kind {
        "item_reference" => stored(item),
        "" if !has_role && id.is_present() => stored(item),
        "message" | "" => {
            item.ignore_defaults(&[("phase", r#""final_answer""#)]);
            let role = openai::role(&item.word("role"), item);
            Turn::new(role, item.blocks("content", part))
        }
        "reasoning" => Turn::of(Role::Assistant, reasoning(item, &id.text())),
        "function_call" | "custom_tool_call" => call(item.required_text("name"), item),
        "function_call_output" | "custom_tool_call_output" => {
            item.ignore(&["namespace"]);
            result(item.blocks("output", part), item)
        }
        "additional_tools" => {
            item.ignore(&["role"]);
            declare_tools(item, conversation);
            Turn::new(Role::System, Vec::new())
        }
        "tool_search_call" if item.word("execution") == "client" => {
            call(Text::new(openai::TOOL_SEARCH), item)
        }
        "tool_search_output" => {
            let found = declare_tools(item, conversation);
            match &*item.word("execution") {
                "client" => result(vec![found.into()], item),
                _ => {
                    item.ignore(&["call_id"]);
                    Turn::of(Role::Assistant, found)
                }
            }
        }
        "mcp_approval_response" => stored(item),
        kind if kind.ends_with("_call_output") => {
            let id = item.text_or_empty("call_id");
            let result = ToolResult {
                id,
                blocks: vec![item.record(kind).into()],
                ..ToolResult::default()
            };
            Turn::of(Role::User, Content::Result(result))
        }
        kind if kind.ends_with("_call")
            || kind.starts_with("mcp_")
            || kind.starts_with("program") =>
        {
            Turn::of(Role::Assistant, item.record(kind))
        }
        "compaction" => Turn::of(Role::User, item.record("compaction")),
        kind => Turn::of(Role::User, item.unknown(kind)),
    }
}

/// An item that means something only to the provider which stored it.
fn stored<'a>(item: &mut Fields<'a>) -> Turn<'a> {
    let kind = item.source.field("type").text();
    let kind = if kind.is_empty() {
        "item_reference"
    } else {
        &kind
    };
    item.refuse_value("type", kind);
    let record = item.record(kind);
    if kind == "item_reference" {
        return Turn::of(Role::Assistant, record);
    }
    let result = ToolResult {
        blocks: vec![record.into()],
        ..ToolResult::default()
    };
    Turn::of(Role::User, Content::Result(result))
}

fn part<'a>(kind: &str, part: &mut Fields<'a>) -> Option<Content<'a>> {
    Some(match kind {
        "input_text" | "output_text" | "text" | "summary_text" | "reasoning_text" => {
            part.ignore(&["parsed"]);
            Content::Text(part.text_or_empty("text"))
        }
        "" if part.peek("text").is_text() => Content::Text(part.text_or_empty("text")),
        "refusal" => Content::Text(part.text_or_empty("refusal")),
        "input_image" => openai::read_image(part, "image_url"),
        "input_file" => openai::read_file(part),
        _ => part.unknown(kind),
    })
}

fn reasoning<'a>(item: &mut Fields<'a>, id: &str) -> Content<'a> {
    let summary = item.blocks("summary", part);
    let content = item.blocks("content", part);
    let text = if content.is_empty() { summary } else { content };
    let slot = item.word("encrypted_content");
    let signature = match signed::open(&slot, Api::OpenAi) {
        Some(_) if !slot.starts_with(signed::FOREIGN_PREFIX) => {
            Some(signed::openai_signature(id, &slot))
        }
        opened => opened,
    };
    Content::Reasoning(Text::concat(&[joined_text(&text).escaped()]), signature)
}

fn call<'a>(name: Text<'a>, item: &mut Fields<'a>) -> Turn<'a> {
    item.ignore(&["parsed_arguments"]);
    let arguments = match item.text("input") {
        Some(input) => Arguments::FreeText(input),
        None => Arguments::of(item.raw("arguments")),
    };
    let call = Call {
        id: item.text_or_empty("call_id"),
        name,
        namespace: item.text("namespace"),
        arguments,
    };
    Turn::of(Role::Assistant, Content::Call(call))
}

fn result<'a>(blocks: Vec<Block<'a>>, item: &mut Fields<'a>) -> Turn<'a> {
    let result = ToolResult {
        id: item.text_or_empty("call_id"),
        name: item.text_or_empty("name"),
        blocks,
        is_error: false,
    };
    Turn::of(Role::User, Content::Result(result))
}

/// Adds an item's tools to the request's. Returns a text that names them.
fn declare_tools<'a>(item: &mut Fields<'a>, conversation: &mut Conversation<'a>) -> Content<'a> {
    let first = conversation.tools.len();
    item.each("tools", |tool| openai::read_tool(tool, None, conversation));
    let names = conversation.tools[first..]
        .iter()
        .map(|it| it.name.escaped());
    let names = names.collect::<Vec<_>>().join(", ");
    Content::Text(Text::concat(&["Tools found: [", &names, "]"]))
}
