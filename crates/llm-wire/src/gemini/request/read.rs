//! Reads a Gemini `generateContent` request.

use crate::{
    conversation::{
        Arguments, Block, Call, Content, Conversation, File, IMAGE, Output, OutputSchema, Role,
        Thinking, Tool, ToolChoice, ToolResult, Turn, fields::Fields, losses::identifier,
    },
    gemini::schema::from_dialect,
    json::{Raw, verbatim::Text},
    signed,
    wire::Api,
};

/// The members of `generationConfig` that ask for more answers, or for more than text.
const CHANGE_THE_ANSWER: &[&str] = &[
    "candidateCount",
    "responseLogprobs",
    "logprobs",
    "responseModalities",
    "speechConfig",
    "imageConfig",
];

pub(super) fn settings<'a>(request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
    request.refuse_any(&["cachedContent", "modelArmorConfig", "continuationToken"]);
    request.each("systemInstruction", |mut system| {
        system.ignore(&["role"]);
        conversation
            .turns
            .push(Turn::new(Role::System, parts(&mut system)));
    });
    request.each("tools", |tools| read_tools(tools, conversation));
    tool_choice(
        request.object("toolConfig").object("functionCallingConfig"),
        conversation,
    );

    let mut config = request.object("generationConfig");
    config.ignore_defaults(&[("candidateCount", "1")]);
    let modalities = config.peek("responseModalities").elements();
    if modalities
        .iter()
        .all(|it| it.text().eq_ignore_ascii_case("text"))
    {
        config.ignore(&["responseModalities"]);
    }
    config.refuse_any(CHANGE_THE_ANSWER);
    conversation.max_tokens = config.tokens("maxOutputTokens");
    conversation.sampling = config.sampling();
    conversation.stop = config.texts("stopSequences");
    conversation.thinking = thinking(config.hint_object("thinkingConfig"));
    conversation.output = output(&mut config);
}

fn read_tools<'a>(mut tools: Fields<'a>, conversation: &mut Conversation<'a>) {
    tools.each("functionDeclarations", |mut function| {
        let schema = function.raw("parameters");
        conversation.tools.push(Tool {
            schema: function
                .raw("parametersJsonSchema")
                .or(schema)
                .map(from_dialect),
            ..Tool::new(function.required_text("name"), function.text("description"))
        });
    });
    conversation
        .hosted_tools
        .extend(tools.names().map(|it| identifier(it).into()));
    tools.ignore_the_rest();
}

fn tool_choice<'a>(mut config: Fields<'a>, conversation: &mut Conversation<'a>) {
    let allowed = config.texts("allowedFunctionNames");
    conversation.tool_choice = match &*config.word("mode").to_ascii_uppercase() {
        "ANY" => ToolChoice::Required,
        "NONE" => ToolChoice::None,
        "" | "AUTO" | "VALIDATED" | "MODE_UNSPECIFIED" => ToolChoice::Auto,
        other => return config.refuse_value("mode", other),
    };
    conversation.allowed_tools = Some(allowed).filter(|names| !names.is_empty());
}

fn thinking(mut config: Fields<'_>) -> Thinking {
    Thinking {
        // A budget of -1 leaves it to the model.
        is_on: config.peek("thinkingBudget").json() == "-1",
        budget: config.tokens("thinkingBudget"),
        effort: config.effort("thinkingLevel"),
        is_shown: config.flag("includeThoughts"),
    }
}

fn output<'a>(config: &mut Fields<'a>) -> Output<'a> {
    let mut media_type = config.word("responseMimeType");
    let older = config.raw("responseSchema");
    let mut schema = config.raw("responseJsonSchema").or(older);
    config.each("responseFormat", |mut format| {
        format.refuse_any(&["audio", "image", "video"]);
        let mut text = format.object("text");
        media_type = text.word("mimeType");
        schema = text.raw("schema").or(schema);
    });
    match (&*media_type.to_ascii_lowercase().replace('_', "/"), schema) {
        ("" | "application/json", Some(schema)) => Output::Schema(OutputSchema {
            schema: from_dialect(schema),
            name: None,
            description: None,
            strict: true,
        }),
        ("application/json", None) => Output::Json,
        ("" | "text/plain", None) => Output::Text,
        _ => {
            config
                .losses
                .refuse("this `generationConfig.responseMimeType`");
            Output::Text
        }
    }
}

pub(super) fn turn<'a>(content: &mut Fields<'a>, conversation: &mut Conversation<'a>) -> Turn<'a> {
    let role = match &*content.word("role") {
        "model" | "assistant" => Role::Assistant,
        "system" => Role::System,
        _ => Role::User,
    };
    let mut blocks = parts(content);
    // Google's SDKs keep each chunk of a streamed answer as a turn of its own. Their texts belong together.
    if role == Role::Assistant
        && blocks
            .iter()
            .all(|it| !matches!(it.content, Content::Result(_)))
        && let Some(earlier) = conversation.turns.last_mut().filter(|it| it.role == role)
        && earlier
            .blocks
            .last()
            .is_some_and(|last| last.text().is_some())
    {
        earlier.blocks.append(&mut blocks);
        blocks = std::mem::take(&mut earlier.blocks);
    }
    let mut turn = Turn::new(role, blocks);
    // Gemini takes results under any role.
    if turn.has_result() && turn.calls().next().is_none() {
        turn.role = Role::User;
    }
    turn
}

fn parts<'a>(content: &mut Fields<'a>) -> Vec<Block<'a>> {
    if let Some(text) = Text::of(content.source) {
        return vec![Content::Text(text).into()];
    }
    let mut blocks = Vec::with_capacity(1);
    content.each("parts", |mut part| {
        if let Some(slot) = part.raw("thoughtSignature") {
            signed_reasoning(slot, &mut blocks);
        }
        blocks.extend(read_part(&mut part).map(Block::from));
    });
    // An envelope repeats the thought parts that its client may or may not have kept.
    let is_repeated = |block: &Block<'_>| {
        matches!(block.content, Content::Reasoning(_, None)) && !block.source.is_present()
    };
    if blocks.iter().any(|block| block.source.is_present()) {
        blocks.retain(|block| !is_repeated(block));
    }
    blocks
}

fn signed_reasoning<'a>(slot: Raw<'a>, blocks: &mut Vec<Block<'a>>) {
    let token = slot.text();
    if token.is_empty() || token == signed::NOT_GEMINIS {
        return;
    }
    let geminis = || vec![(signed::open(&token, Api::Gemini), String::new())];
    for (signature, text) in signed::open_thought_signature(&token).unwrap_or_else(geminis) {
        blocks.push(Block {
            source: slot,
            ..Content::Reasoning(Text::new(&text), signature).into()
        });
    }
}

fn read_part<'a>(part: &mut Fields<'a>) -> Option<Content<'a>> {
    let is_thought = part.flag("thought");
    if let Some(text) = part.text("text").or(Text::of(part.source)) {
        if is_thought {
            return Some(Content::Reasoning(text, None));
        }
        // A part that holds something else may also have an empty text.
        if !text.is_empty() || part.is_empty() {
            return Some(Content::Text(text));
        }
    }
    let has = |name| part.peek(name).is_present();
    if has("functionCall") {
        let mut call = part.object("functionCall");
        return Some(Content::Call(Call {
            id: call.text_or_empty("id"),
            name: call.text_or_empty("name"),
            namespace: None,
            arguments: Arguments::of(call.raw("args")),
        }));
    }
    if has("functionResponse") {
        return Some(Content::Result(result(part.object("functionResponse"))));
    }
    if has("inlineData") || has("fileData") {
        let file = file(part);
        if !file.is_portable() {
            part.losses
                .refuse("a `fileData.fileUri` that only Google can read");
        }
        return Some(Content::File(file));
    }
    let kind = part.names().next()?.to_owned();
    Some(match &*kind {
        "executableCode" | "codeExecutionResult" | "toolCall" | "toolResponse" => {
            part.record(&kind)
        }
        _ => part.unknown(&kind),
    })
}

fn result(mut fields: Fields<'_>) -> ToolResult<'_> {
    let response = fields.raw("response").unwrap_or_default();
    let members = response.members().unwrap_or_default();
    let (text, is_error) = match &members[..] {
        [(name, value)] if value.is_text() && matches!(&**name, "output" | "error") => {
            (Text::of(*value).unwrap_or_default(), name == "error")
        }
        _ => (Text::of_json(response, |text| text), false),
    };
    let mut blocks = vec![Content::Text(text).into()];
    fields.each("parts", |mut part| {
        blocks.push(Content::File(file(&mut part)).into())
    });
    ToolResult {
        id: fields.text_or_empty("id"),
        name: fields.text_or_empty("name"),
        blocks,
        is_error,
    }
}

fn file<'a>(part: &mut Fields<'a>) -> File<'a> {
    let is_inline = part.peek("inlineData").is_present();
    let mut data = part.object(if is_inline { "inlineData" } else { "fileData" });
    let media_type = data.word("mimeType");
    let file = if is_inline {
        File::inline(&media_type, standard_base64(data.required_text("data")))
    } else {
        let url = data.required_text("fileUri");
        File::at(
            url,
            if media_type.is_empty() {
                IMAGE
            } else {
                &media_type
            },
        )
    };
    File {
        name: data.text("displayName"),
        ..file
    }
}

/// Google's SDKs write base64 in the alphabet for URLs, which other vendors reject.
fn standard_base64(data: Text<'_>) -> Text<'_> {
    let bytes = data.escaped().as_bytes();
    let is_escaped = memchr::memchr(b'\\', bytes).is_some();
    if is_escaped || (memchr::memchr2(b'-', b'_', bytes).is_none() && bytes.len().is_multiple_of(4))
    {
        return data;
    }
    let standard = data.escaped().replace('-', "+").replace('_', "/");
    Text::concat(&[&standard, &"==="[..bytes.len().wrapping_neg() % 4]])
}
