//! What the requests of OpenAI's two formats, and of the servers that imitate them, have in common.

use super::{
    Block, Content, Conversation, File, IMAGE, Output, OutputSchema, PDF, Role, Tool, ToolChoice,
    fields::Fields,
    losses::identifier,
    schema::{MAX_DEPTH, STRUCTURAL, keyword},
    target::{JSON_ONLY, Target},
};
use crate::{
    json::{
        Raw,
        compose::{WriteMembers, object},
        verbatim::{Json, Text, some},
    },
    models::profile::Effort,
    restore::ToolInput,
};

/// Members without which the answer would be another, at OpenAI and at compatible servers.
const CHANGE_THE_ANSWER: &[&str] = &[
    // More answers, or more than an answer.
    "n",
    "best_of",
    "echo",
    "logprobs",
    "top_logprobs",
    "prompt_logprobs",
    "audio",
    "modalities",
    "background",
    // Constrained decoding.
    "logit_bias",
    "grammar",
    "guided_*",
    "structured_outputs",
    "json_schema",
    "regex",
    "ebnf",
    "allowed_token_ids",
    "bad_words",
    "continue_final_message",
    // What the provider stores or looks up.
    "previous_response_id",
    "conversation",
    "prompt",
    "preset",
    "documents",
    "data_sources",
    // Demands on how the request is handled.
    "moderation",
    "inference_geo",
    "data_residency",
];

const DEFAULTS: &[(&str, &str)] = &[
    ("n", "1"),
    ("best_of", "1"),
    ("top_logprobs", "0"),
    ("modalities", r#"["text"]"#),
    ("store", "false"),
    ("service_tier", r#""auto""#),
    ("truncation", r#""disabled""#),
];

pub(crate) fn read_settings<'a>(request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
    request.ignore(&["stream_options"]);
    request.ignore_defaults(DEFAULTS);
    request.refuse_any(CHANGE_THE_ANSWER);
    let routing = request.peek("provider");
    if routing.field("zdr").is_true() || routing.field("data_collection").text() == "deny" {
        request.refuse_any(&["provider"]);
    }
    if request
        .peek("prompt_cache_options")
        .field("prewarm")
        .is_true()
    {
        request.refuse_any(&["prompt_cache_options"]);
    }
    let mut google = request.hint_object("extra_body").hint_object("google");
    google.refuse_any(&["cached_content"]);

    conversation.sampling = request.sampling();
    conversation.one_call_at_a_time = request.get("parallel_tool_calls") == Some(false);
    conversation.cache_key = request.text("prompt_cache_key");
    conversation.cache_mark = request.raw("cache_control");

    let thinking = &mut conversation.thinking;
    let mut reasoning = request.hint_object("reasoning");
    thinking.effort = reasoning.effort("effort");
    thinking.budget = reasoning.tokens("max_tokens");
    thinking.is_shown = reasoning
        .raw("summary")
        .or(reasoning.raw("generate_summary"))
        .is_some();
    match reasoning.get("enabled") {
        Some(true) => thinking.is_on = true,
        Some(false) => thinking.effort = Some(Effort::None),
        None => {}
    }
    for name in ["tools", "functions"] {
        request.each(name, |tool| read_tool(tool, None, conversation));
    }
    for name in ["tool_choice", "function_call"] {
        read_tool_choice(request, name, conversation);
    }
}

/// What `item` means by this `word` for its role.
pub(crate) fn role(word: &str, item: &Fields<'_>) -> Role {
    match word {
        "system" | "developer" => Role::System,
        "assistant" => Role::Assistant,
        "user" | "" => Role::User,
        other => {
            item.refuse_value("role", other);
            Role::Assistant
        }
    }
}

/// The members of a thing of type `kind`, which chat nests under that name and Responses does not.
fn unwrapped<'a>(mut outer: Fields<'a>, kind: &'static str) -> Fields<'a> {
    if outer.peek(kind).is_present() {
        outer.object(kind)
    } else {
        outer
    }
}

pub(crate) fn read_tool<'a>(
    mut item: Fields<'a>,
    namespace: Option<&Text<'a>>,
    conversation: &mut Conversation<'a>,
) {
    let cache_mark = item.raw("cache_control");
    let (mut fields, input) = match &*item.word("type") {
        "function" | "" => (unwrapped(item, "function"), ToolInput::Json),
        "custom" => (unwrapped(item, "custom"), ToolInput::FreeText),
        "tool_search" if item.word("execution") == "client" => (item, ToolInput::ToolSearch),
        "namespace" if namespace.is_none() => return read_namespace(item, conversation),
        hosted => {
            item.ignore_the_rest();
            return conversation.hosted_tools.push(identifier(hosted).into());
        }
    };
    let name = match input {
        ToolInput::ToolSearch => Text::new(TOOL_SEARCH),
        _ => fields.required_text("name"),
    };
    fields.ignore_defaults(&[
        ("defer_loading", "false"),
        ("allowed_callers", r#"["direct"]"#),
    ]);
    let mut tool = Tool {
        namespace: namespace.cloned(),
        input,
        schema: fields.raw("parameters").map(Json::Read),
        strict: fields.flag("strict"),
        cache_mark,
        ..Tool::new(name, fields.text("description"))
    };
    let mut format = fields.object("format");
    if format.word("type") == "grammar" {
        let mut grammar = unwrapped(format, "grammar");
        tool.explain(&Text::concat(&[
            "The input must follow this ",
            grammar.text_or_empty("syntax").escaped(),
            " grammar:\\n",
            grammar.text_or_empty("definition").escaped(),
        ]));
    }
    conversation.tools.push(tool);
}

/// The function that stands for a `tool_search` which the caller runs.
pub(crate) const TOOL_SEARCH: &str = "tool_search";

fn read_namespace<'a>(mut group: Fields<'a>, conversation: &mut Conversation<'a>) {
    let name = group.required_text("name");
    if name.escaped().len() > 256 {
        return group.losses.refuse("so long a name for a `namespace`");
    }
    let first = conversation.tools.len();
    group.each("tools", |tool| read_tool(tool, Some(&name), conversation));
    let about = group.text("description").filter(|about| !about.is_blank());
    if let (Some(about), Some(tool)) = (about, conversation.tools.get_mut(first)) {
        let pieces = ["About all `", name.escaped(), "` tools: ", about.escaped()];
        tool.explain(&Text::concat(&pieces));
    }
}

fn read_tool_choice<'a>(
    request: &mut Fields<'a>,
    name: &'static str,
    conversation: &mut Conversation<'a>,
) {
    if request.peek(name).is_text() {
        conversation.tool_choice = mode(request, name);
        return;
    }
    if !request.peek(name).is_present() {
        return;
    }
    let mut choice = request.object(name);
    if choice.peek("type").text() != "allowed_tools" {
        conversation.tool_choice = chosen_tool(choice).map_or_else(
            |hosted| {
                request.refuse_value(name, &hosted);
                ToolChoice::Required
            },
            ToolChoice::Named,
        );
        return;
    }
    choice.ignore(&["type"]);
    let mut allowed = unwrapped(choice, "allowed_tools");
    let names = conversation.allowed_tools.get_or_insert_default();
    allowed.each("tools", |tool| names.extend(chosen_tool(tool)));
    conversation.tool_choice = mode(&mut allowed, "mode");
}

/// The name of the caller's tool, or else the type of the hosted one.
fn chosen_tool(mut choice: Fields<'_>) -> Result<Text<'_>, String> {
    match &*choice.word("type") {
        "function" | "" => Ok(unwrapped(choice, "function").required_text("name")),
        "custom" => Ok(unwrapped(choice, "custom").required_text("name")),
        hosted => Err(hosted.into()),
    }
}

fn mode<'a>(holder: &mut Fields<'a>, name: &str) -> ToolChoice<'a> {
    match &*holder.word(name) {
        "auto" | "" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "required" | "any" => ToolChoice::Required,
        other => {
            holder.refuse_value(name, other);
            ToolChoice::Auto
        }
    }
}

pub(crate) fn read_output(mut format: Fields<'_>) -> Output<'_> {
    match &*format.word("type") {
        "text" | "" => return Output::Text,
        "json_object" | "json_schema" => {}
        other => format.refuse_value("type", other),
    }
    let mut format = unwrapped(format, "json_schema");
    let name = format.text("name");
    let description = format.text("description");
    let strict = format.flag("strict");
    format.raw("schema").map_or(Output::Json, |schema| {
        Output::Schema(OutputSchema {
            schema: Json::Read(schema),
            name,
            description,
            strict,
        })
    })
}

pub(crate) fn read_image<'a>(holder: &mut Fields<'a>, name: &str) -> Content<'a> {
    holder.ignore_defaults(&[("detail", r#""auto""#)]);
    holder.refuse_any(&["file_id"]);
    Content::File(File::at(holder.required_text(name), IMAGE))
}

pub(crate) fn read_file<'a>(file: &mut Fields<'a>) -> Content<'a> {
    file.refuse_any(&["file_id"]);
    let data = file
        .text("file_url")
        .unwrap_or_else(|| file.required_text("file_data"));
    let is_bare_base64 = !data.escaped().contains(':');
    let read = if is_bare_base64 {
        File::inline(PDF, data)
    } else {
        File::at(data, PDF)
    };
    Content::File(File {
        name: file
            .text("filename")
            .filter(|it| it.escaped() != UNNAMED_PDF),
        ..read
    })
}

const UNNAMED_PDF: &str = "document.pdf";

/// The name that OpenAI requires for an inline PDF.
pub(crate) fn filename(file: &File<'_>) -> Option<Text<'static>> {
    let name = file.name.as_ref().map_or(UNNAMED_PDF, Text::escaped);
    let ending = if name.ends_with(".pdf") { "" } else { ".pdf" };
    file.is_inline().then(|| Text::concat(&[name, ending]))
}

/// A tool's members. `strict` is left to the caller, since the two formats differ in its default.
pub(crate) fn function<'t>(tool: &'t Tool<'_>) -> impl WriteMembers + 't {
    object! {
        "name": &tool.name,
        ..some("description", tool.description.as_ref()),
        "parameters": &tool.schema,
    }
}

pub(crate) fn is_strict_tool(tool: &Tool<'_>, target: &mut Target<'_>) -> bool {
    if tool.strict && !tool.schema.as_ref().is_some_and(|it| is_strict(it.raw())) {
        target.losses.leave_out("strict");
        return false;
    }
    target
        .optional("strict", tool.strict.then_some(()))
        .is_some()
}

/// What to say of the answer's form. Chat nests the members that describe a schema, and Responses does not.
pub(crate) fn response_format(
    conversation: &mut Conversation<'_>,
    target: &mut Target<'_>,
    is_nested: bool,
) -> Option<Json<'static>> {
    let is_object = match &conversation.output {
        Output::Text => return None,
        Output::Json => true,
        Output::Schema(output) => output.schema.raw().field("type").text() == "object",
    };
    let enforced = target.output_schema(conversation, |it| is_object.then_some(Json::Read(it)));
    let Some(output) = enforced else {
        // JSON mode is rejected unless the prompt asks for JSON.
        if matches!(conversation.output, Output::Json) && !opening_mentions_json(conversation) {
            target.ask_for_json(conversation, Text::new(JSON_ONLY));
        }
        return is_object.then(|| Json::of(object! { "type": "json_object" }));
    };
    let is_enforced = output.strict && is_strict(output.schema.raw());
    if output.strict && !is_enforced {
        target.losses.stand_in("strict");
    }
    let members = object! {
        "name": output.name.unwrap_or_else(|| Text::new("answer")),
        ..some("description", output.description),
        "schema": output.schema,
        "strict": is_enforced,
    };
    Some(if is_nested {
        Json::of(object! { "type": "json_schema", "json_schema": members })
    } else {
        Json::of(object! { "type": "json_schema", ..members })
    })
}

/// Later turns do not count, so that the prompt's start stays the same as the conversation grows.
fn opening_mentions_json(conversation: &Conversation<'_>) -> bool {
    let blocks = conversation.turns.iter().take(1).flat_map(|it| &it.blocks);
    let mut texts = blocks.filter_map(Block::text).map(Text::escaped);
    texts.any(|text| text.contains("JSON") || text.contains("json"))
}

/// Whether strict mode takes `schema`: an object, with every object closed and every property required.
fn is_strict(schema: Raw<'_>) -> bool {
    schema.field("type").text() == "object" && is_strict_within(schema, 0)
}

fn is_strict_within(schema: Raw<'_>, depth: usize) -> bool {
    let Some(keywords) = schema.members().filter(|_| depth <= MAX_DEPTH) else {
        return false;
    };
    let get = |name| keyword(&keywords, name);
    if get("type").json().contains("\"object\"") {
        let required: std::collections::HashSet<String> = get("required").get().unwrap_or_default();
        let properties = get("properties").members();
        let requires_all =
            properties.is_some_and(|all| all.iter().all(|(name, _)| required.contains(&**name)));
        if get("additionalProperties").json() != "false" || !requires_all {
            return false;
        }
    }
    let inner = |schema| is_strict_within(schema, depth + 1);
    keywords.iter().all(|(name, value)| match &**name {
        "properties" | "$defs" | "definitions" => value
            .members()
            .is_some_and(|all| all.into_iter().all(|(_, it)| inner(it))),
        "anyOf" => value.items().is_some_and(|all| all.into_iter().all(inner)),
        "items" => inner(*value),
        "additionalProperties" => true,
        "format" => value.json() != "\"uri\"",
        name => name != "oneOf" && name != "not" && !STRUCTURAL.contains(&name),
    })
}
