//! Reads an Anthropic messages request.

use crate::{
    answer::Signature,
    conversation::{
        Arguments, Block, Call, Content, Conversation, File, FileData, IMAGE, Output, OutputSchema,
        PDF, Role, Tool, ToolChoice, ToolResult, Turn, fields::Fields, joined_text,
        losses::identifier,
    },
    json::{
        Raw,
        verbatim::{Json, Text},
    },
    models::profile::Effort,
    signed,
    wire::Api,
};

/// Stored state, a request for a summary in place of an answer, and where the request may be handled.
const CHANGE_THE_ANSWER: &[&str] = &[
    "container",
    "thread",
    "resumption",
    "compaction",
    "inference_geo",
];

pub(super) fn settings<'a>(request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
    request.refuse_any(CHANGE_THE_ANSWER);
    request.ignore_defaults(&[("service_tier", r#""auto""#)]);
    let system = request.blocks("system", |kind, block| Some(plain_block(kind, block)));
    conversation.turns.push(Turn::new(Role::System, system));
    request.each("tools", |tool| read_tool(tool, conversation));
    if request.raw("mcp_servers").is_some_and(Raw::is_said) {
        conversation.hosted_tools.push("mcp_servers".into());
    }
    tool_choice(request.object("tool_choice"), conversation);

    let mut config = request.object("output_config");
    conversation.thinking.effort = config.effort("effort");
    thinking(request.hint_object("thinking"), conversation);
    for format in [request.object("output_format"), config.object("format")] {
        output(format, conversation);
    }
    conversation.max_tokens = request.tokens("max_tokens");
    if conversation.max_tokens == Some(0) {
        let losses = request.losses;
        losses.refuse("a `max_tokens` of 0, which warms Anthropic's cache");
    }
    conversation.sampling = request.sampling();
    conversation.stop = request.texts("stop_sequences");
    conversation.cache_mark = request.raw("cache_control");
}

fn read_tool<'a>(mut fields: Fields<'a>, conversation: &mut Conversation<'a>) {
    let kind = fields.word("type");
    if !matches!(&*kind, "" | "custom") {
        fields.ignore_the_rest();
        return conversation.hosted_tools.push(identifier(&kind).into());
    }
    fields.ignore_defaults(&[
        ("allowed_callers", r#"["direct"]"#),
        ("defer_loading", "false"),
    ]);
    let mut tool = Tool {
        schema: fields.raw("input_schema").map(Json::Read),
        strict: fields.flag("strict"),
        cache_mark: fields.raw("cache_control"),
        ..Tool::new(fields.required_text("name"), fields.text("description"))
    };
    if let Some(examples) = fields.raw("input_examples") {
        let examples = Text::of_json(examples, |text| text);
        tool.explain(&Text::concat(&["Example inputs: ", examples.escaped()]));
    }
    conversation.tools.push(tool);
}

fn tool_choice<'a>(mut choice: Fields<'a>, conversation: &mut Conversation<'a>) {
    conversation.one_call_at_a_time = choice.flag("disable_parallel_tool_use");
    match &*choice.word("type") {
        "auto" | "" => {}
        "none" => conversation.tool_choice = ToolChoice::None,
        "any" => conversation.tool_choice = ToolChoice::Required,
        "tool" => conversation.tool_choice = ToolChoice::Named(choice.required_text("name")),
        other => choice.refuse_value("type", other),
    }
}

fn thinking(mut fields: Fields<'_>, conversation: &mut Conversation<'_>) {
    let thinking = &mut conversation.thinking;
    match &*fields.word("type") {
        "" => {}
        "disabled" => thinking.effort = Some(Effort::None),
        _ => thinking.is_on = true,
    }
    thinking.budget = fields.tokens("budget_tokens");
    thinking.is_shown = fields.word("display") != "omitted" && thinking.is_on;
}

fn output<'a>(mut format: Fields<'a>, conversation: &mut Conversation<'a>) {
    match (&*format.word("type"), format.raw("schema")) {
        ("", None) => {}
        ("json_schema", Some(schema)) => {
            conversation.output = Output::Schema(OutputSchema {
                schema: Json::Read(schema),
                name: None,
                description: None,
                strict: true,
            });
        }
        (other, _) => format.refuse_value("type", other),
    }
}

pub(super) fn turn<'a>(message: &mut Fields<'a>, conversation: &mut Conversation<'a>) -> Turn<'a> {
    let role = match &*message.word("role") {
        "user" => Role::User,
        "assistant" => Role::Assistant,
        "system" => Role::System,
        other => {
            message.refuse_value("role", other);
            Role::Assistant
        }
    };
    // A turn can change the effort from there on.
    if message.peek("output_config").is_present()
        && let Some(effort) = message.object("output_config").effort("effort")
        && conversation.thinking.effort != Some(Effort::None)
    {
        conversation.thinking.effort = Some(effort);
    }
    let blocks = message.blocks("content", |kind, fields| block(kind, fields, conversation));
    Turn::new(role, blocks)
}

fn block<'a>(
    kind: &str,
    block: &mut Fields<'a>,
    conversation: &mut Conversation<'a>,
) -> Option<Content<'a>> {
    Some(match kind {
        "thinking" => {
            let signature = signed::open(&block.word("signature"), Api::Anthropic);
            Content::Reasoning(block.text_or_empty("thinking"), signature)
        }
        "redacted_thinking" => {
            let signature = Signature {
                signer: Api::Anthropic,
                value: block.word("data").into(),
                redacted: true,
            };
            Content::Reasoning(Text::default(), Some(signature))
        }
        "tool_use" => {
            block.ignore_defaults(&[("caller", r#"{"type":"direct"}"#)]);
            Content::Call(Call {
                id: block.text_or_empty("id"),
                name: block.text_or_empty("name"),
                namespace: None,
                arguments: Arguments::of(block.raw("input")),
            })
        }
        "tool_result" => {
            let has_failed = block.word("status") == "failed";
            Content::Result(ToolResult {
                id: block.text_or_empty("tool_use_id"),
                name: Text::default(),
                blocks: block.blocks("content", |kind, it| Some(plain_block(kind, it))),
                is_error: block.flag("is_error") || has_failed,
            })
        }
        "tool_addition" if block.peek("tool").field("definition").is_present() => {
            let mut change = block.object("tool");
            change.ignore(&["type"]);
            read_tool(change.object("definition"), conversation);
            return None;
        }
        // It only says which of Anthropic's models went on.
        "fallback" => {
            block.ignore_the_rest();
            return None;
        }
        _ => plain_block(kind, block),
    })
}

fn plain_block<'a>(kind: &str, block: &mut Fields<'a>) -> Content<'a> {
    match kind {
        "text" => {
            // An SDK's own reading of the text.
            block.ignore(&["parsed_output"]);
            Content::Text(block.text_or_empty("text"))
        }
        "image" => Content::File(source(block.object("source"), IMAGE)),
        "document" => {
            block.ignore_defaults(&[("citations", r#"{"enabled":false}"#)]);
            let mut file = source(block.object("source"), PDF);
            file.name = block.text("title");
            if let FileData::Text(text) = &mut file.data
                && let Some(context) = block.text("context")
            {
                *text = Text::concat(&[context.escaped(), "\\n\\n", text.escaped()]);
            }
            Content::File(file)
        }
        "container_upload" => {
            block.refuse_any(&["file_id"]);
            block.record(kind)
        }
        "search_result" | "compaction" | "browser_state" => block.record(kind),
        _ if kind.contains("tool") => block.record(kind),
        _ => block.unknown(kind),
    }
}

fn source<'a>(mut source: Fields<'a>, type_at_url: &str) -> File<'a> {
    source.refuse_any(&["file_id"]);
    let media_type = source.word("media_type");
    let text = match &*source.word("type") {
        "base64" => return File::inline(&media_type, source.required_text("data")),
        "url" => return File::at(source.required_text("url"), type_at_url),
        "text" => source.required_text("data"),
        "content" => {
            let blocks = source.blocks("content", |kind, it| Some(plain_block(kind, it)));
            if !blocks.iter().all(|it| Block::text(it).is_some()) {
                source.refuse_value("type", "content");
            }
            Text::concat(&[joined_text(&blocks).escaped()])
        }
        other => {
            source.refuse_value("type", other);
            Text::default()
        }
    };
    File {
        media_type: "text/plain".into(),
        data: FileData::Text(text),
        name: None,
    }
}
