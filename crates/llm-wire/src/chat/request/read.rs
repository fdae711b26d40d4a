//! Reads an OpenAI chat request, with the members that compatible servers add.

use crate::{
    answer::Signature,
    conversation::{
        Arguments, Block, Call, Content, Conversation, File, PDF, Role, Thinking, ToolResult, Turn,
        fields::Fields, joined_text, openai,
    },
    json::{Raw, verbatim::Text},
    models::profile::Effort,
    signed,
    wire::Api,
};

pub(super) fn settings<'a>(request: &mut Fields<'a>, conversation: &mut Conversation<'a>) {
    // The older API has room for one call in an answer.
    let has_only_functions =
        request.peek("functions").is_said() && !request.peek("tools").is_said();
    openai::read_settings(request, conversation);
    conversation.one_call_at_a_time |= has_only_functions;
    if request.raw("web_search_options").is_some() {
        conversation.hosted_tools.push("web_search_options".into());
    }
    for search in ["search_parameters", "enable_search"] {
        if request.raw(search).is_some_and(Raw::is_said) {
            conversation.hosted_tools.push(search.into());
        }
    }
    conversation.output = openai::read_output(request.object("response_format"));
    let older_cap = request.tokens("max_tokens");
    conversation.max_tokens = request.tokens("max_completion_tokens").or(older_cap);
    conversation.stop = request.texts("stop");
    thinking(request, &mut conversation.thinking);
}

fn thinking(request: &mut Fields<'_>, thinking: &mut Thinking) {
    thinking.effort = request.effort("reasoning_effort").or(thinking.effort);
    thinking.is_shown |= request.flag("include_reasoning");
    let mut switch = request.hint_object("thinking");
    let budget = switch
        .tokens("budget_tokens")
        .or(request.tokens("thinking_budget"));
    thinking.budget = budget.or(thinking.budget);
    let is_on = match &*switch.word("type") {
        "" => request.get("enable_thinking"),
        kind => Some(kind != "disabled"),
    };
    match is_on.or(request
        .hint_object("chat_template_kwargs")
        .get("enable_thinking"))
    {
        Some(true) => thinking.is_on = true,
        Some(false) => thinking.effort = Some(Effort::None),
        None => {}
    }
}

pub(super) fn turn<'a>(message: &mut Fields<'a>) -> Turn<'a> {
    let name = message.text("name");
    let content = message.blocks("content", part);
    let role = message.word("role");
    let mut turn = if matches!(&*role, "tool" | "function") {
        let result = ToolResult {
            id: message.text_or_empty("tool_call_id"),
            name: name.unwrap_or_default(),
            blocks: content,
            is_error: false,
        };
        Turn::of(Role::User, Content::Result(result))
    } else {
        let role = openai::role(&role, message);
        let blocks = match role {
            Role::Assistant if !message.is_empty() => assistant_blocks(message, content),
            _ => content,
        };
        Turn {
            speaker: name.filter(|name| !name.is_empty()),
            ..Turn::new(role, blocks)
        }
    };
    if let (Some(mark), Some(last)) = (message.raw("cache_control"), turn.blocks.last_mut()) {
        last.cache_mark = Some(mark);
    }
    turn
}

fn part<'a>(kind: &str, part: &mut Fields<'a>) -> Option<Content<'a>> {
    Some(match kind {
        "text" | "input_text" | "output_text" => Content::Text(part.text_or_empty("text")),
        "" if part.peek("text").is_text() => Content::Text(part.text_or_empty("text")),
        "refusal" => Content::Text(part.text_or_empty("refusal")),
        "thinking" => {
            let text = |_: &str, it: &mut Fields<'a>| it.text("text").map(Content::Text);
            let thoughts = part.blocks("thinking", text);
            let signature = signed::open(&part.word("signature"), Api::Anthropic);
            Content::Reasoning(Text::concat(&[joined_text(&thoughts).escaped()]), signature)
        }
        "image_url" if part.peek(kind).is_text() => openai::read_image(part, kind),
        "image_url" => openai::read_image(&mut part.object("image_url"), "url"),
        "file" => openai::read_file(&mut part.object("file")),
        "document_url" => Content::File(File {
            name: part.text("document_name"),
            ..File::at(part.required_text(kind), PDF)
        }),
        "video_url" if !part.peek(kind).is_text() => {
            let url = part.object("video_url").required_text("url");
            Content::File(File::at(url, "video/mp4"))
        }
        "input_audio" if !part.peek(kind).is_text() => {
            let mut audio = part.object("input_audio");
            let media_type = format!("audio/{}", audio.word("format"));
            Content::File(File::inline(&media_type, audio.required_text("data")))
        }
        _ => part.unknown(kind),
    })
}

fn assistant_blocks<'a>(message: &mut Fields<'a>, content: Vec<Block<'a>>) -> Vec<Block<'a>> {
    // An SDK's own reading of `content`.
    message.ignore(&["parsed"]);
    if message.peek("audio").field("id").is_said() {
        message.refuse_any(&["audio"]);
    }
    let mut blocks = signed_reasoning(message);
    let shown = ["reasoning_content", "reasoning"].map(|name| message.raw(name).and_then(Text::of));
    let shown = shown.into_iter().flatten().find(|text| !text.is_empty());
    if let Some(text) = shown.filter(|_| blocks.is_empty()) {
        blocks.push(Content::Reasoning(text, None).into());
    }
    blocks.extend(thought_signature(message));
    blocks.extend(content);
    blocks.extend(message.text("refusal").map(|it| Content::Text(it).into()));

    message.each("tool_calls", |mut call| {
        call.ignore(&["index"]);
        blocks.extend(thought_signature(&mut call));
        let id = call.text_or_empty("id");
        blocks.push(match &*call.word("type") {
            "custom" => tool_call(id, call.object("custom")),
            _ => tool_call(id, call.object("function")),
        });
    });
    if message.peek("function_call").field("name").is_said() {
        blocks.push(tool_call(Text::default(), message.object("function_call")));
    }
    blocks
}

fn tool_call<'a>(id: Text<'a>, mut function: Fields<'a>) -> Block<'a> {
    function.ignore(&["parsed_arguments"]);
    let arguments = match function.text("input") {
        Some(input) => Arguments::FreeText(input),
        None => Arguments::of(function.raw("arguments")),
    };
    let call = Call {
        id,
        name: function.text_or_empty("name"),
        namespace: None,
        arguments,
    };
    Content::Call(call).into()
}

fn thought_signature<'a>(holder: &mut Fields<'a>) -> Option<Block<'a>> {
    let token = holder
        .raw("extra_content")?
        .field("google")
        .field("thought_signature");
    let signature = signed::open(&token.text(), Api::Gemini)?;
    Some(Content::Reasoning(Text::default(), Some(signature)).into())
}

fn signed_reasoning<'a>(message: &mut Fields<'a>) -> Vec<Block<'a>> {
    let mut blocks = Vec::new();
    // A stream may give the text in several entries, with the signature in the last.
    let mut text = Text::default();
    message.each("reasoning_details", |mut detail| {
        let get = |name| detail.peek(name);
        let said = Text::of(get("text").or(get("summary"))).unwrap_or_default();
        text.push(said.escaped());
        let token = get("data").or(get("signature")).text();
        let signer = signed::signer_of_format(&get("format").text());
        if let Some(signer) = signer.filter(|_| !token.is_empty()) {
            let signature = match signer {
                Api::OpenAi => signed::openai_signature(&get("id").text(), &token),
                _ => Signature {
                    signer,
                    value: token.into(),
                    redacted: signer == Api::Anthropic && get("data").is_said(),
                },
            };
            blocks.push(Block {
                source: detail.source,
                ..Content::Reasoning(std::mem::take(&mut text), Some(signature)).into()
            });
        }
        detail.ignore_the_rest();
    });
    if blocks.is_empty() && !text.is_empty() {
        blocks.push(Content::Reasoning(text, None).into());
    }
    blocks
}
