//! Writes a Gemini `generateContent` request.

use crate::{
    conversation::{
        Block, Content, Conversation, File, FileData, IMAGE, Output, PDF, Role, SAMPLING, Tool,
        ToolChoice, Turn, joined_text,
        schema::{Subset, is_label},
        target::{JSON_ONLY, Target, describe_output, take_system_prompt},
    },
    json::{
        compose::{Member, object},
        verbatim::{Json, List, Members, Text, some},
    },
    models::{facts::Facts, profile::Effort},
    signed,
};

const ENFORCED: Subset = Subset {
    takes: |keyword, value| match keyword {
        "prefixItems" | "additionalProperties" | "$id" | "$anchor" | "format" => true,
        "minItems" | "maxItems" | "minimum" | "maximum" => true,
        "enum" => value
            .items()
            .is_some_and(|all| all.into_iter().all(is_label)),
        _ => false,
    },
    is_finite: false,
};

pub(super) fn request(mut conversation: Conversation<'_>, target: &mut Target<'_>) -> Members {
    let mut config = Members::default();
    config.add_some("maxOutputTokens", target.cap(conversation.max_tokens));
    let spelling = |name| SAMPLING.iter().find(|it| it.0 == name).map(|it| it.1);
    target.write_sampling(&conversation, spelling, 2.0, &mut config);
    config.add_list("stopSequences", target.stop_sequences(&conversation, 5));
    output(&mut conversation, target, &mut config);
    config.add_some(
        "thinkingConfig",
        thinking(&conversation, target).non_empty(),
    );
    if conversation.cache_key.is_some() {
        target.losses.leave_out("prompt_cache_key");
    }
    let blocks = conversation.turns.iter().flat_map(|turn| &turn.blocks);
    if blocks.filter_map(Block::file).any(|it| it.name.is_some()) {
        target.losses.stand_in("filename");
    }

    let mut body = target.new_body();
    let system = take_system_prompt(&mut conversation);
    let system = system.iter().filter_map(Block::text);
    let system: List = system.map(|text| object! { "text": text }).collect();
    body.add_some(
        "systemInstruction",
        system.non_empty().map(|it| object! { "parts": it }),
    );
    let turns = &conversation.turns;
    let contents = List::lazy(|out| turns.iter().for_each(|it| turn(it, target.facts, out)));
    body.add("contents", contents);
    let tools = declarations(&conversation.tools).non_empty();
    body.add_some(
        "tools",
        tools.map(|it| [object! { "functionDeclarations": it }]),
    );
    let calling = calling_config(&conversation, target);
    body.add_some(
        "toolConfig",
        calling.map(|it| object! { "functionCallingConfig": it }),
    );
    body.add_some("generationConfig", config.non_empty());
    body
}

fn output(conversation: &mut Conversation<'_>, target: &mut Target<'_>, config: &mut Members) {
    let takes_json = conversation.tools.is_empty() || !target.facts.rejects("json_with_tools");
    match conversation.output {
        Output::Text => return,
        Output::Json if !takes_json => target.ask_for_json(conversation, Text::new(JSON_ONLY)),
        Output::Json | Output::Schema(_) => {}
    }
    config.add_some("responseMimeType", takes_json.then_some("application/json"));
    let enforced = target.output_schema(conversation, |it| ENFORCED.fit(it).filter(|_| takes_json));
    if let Some(output) = enforced {
        describe_output(conversation, &output);
        config.add("responseJsonSchema", output.schema);
    }
}

fn thinking(conversation: &Conversation<'_>, target: &mut Target<'_>) -> Members {
    let wanted = conversation.thinking;
    let mut config = Members::default();
    let effort = target.effort(conversation);
    match effort {
        Some(Effort::None) => config.add("thinkingBudget", 0),
        Some(level) if target.facts.rejects("thinking_level") => {
            // The range that all of Gemini 2.5 takes.
            config.add("thinkingBudget", wanted.tokens(level).clamp(512, 24_576));
        }
        Some(Effort::Minimal) => config.add("thinkingLevel", "MINIMAL"),
        Some(Effort::Low) => config.add("thinkingLevel", "LOW"),
        Some(Effort::Medium) => config.add("thinkingLevel", "MEDIUM"),
        Some(Effort::High) => config.add("thinkingLevel", "HIGH"),
        Some(_) => config.add("thinkingLevel", "XHIGH"),
        None => {}
    }
    let can_think = target.facts.efforts().is_none_or(|all| !all.is_empty());
    let is_shown = wanted.is_shown && can_think && effort != Some(Effort::None);
    config.add_some(
        "includeThoughts",
        target.optional("summary", is_shown.then_some(true)),
    );
    config
}

fn declarations(tools: &[Tool<'_>]) -> List {
    let mut list = List::new();
    for tool in tools {
        // Gemini takes any schema here, and passes over the keywords that it lacks.
        let fitted = tool.schema.as_ref().and_then(|it| ENFORCED.fit(it.raw()));
        list.push(object! {
            "name": &tool.name,
            ..some("description", tool.description.as_ref()),
            "parametersJsonSchema": fitted.as_ref().or(tool.schema.as_ref()),
        });
    }
    list
}

fn calling_config(
    conversation: &Conversation<'_>,
    target: &mut Target<'_>,
) -> Option<Json<'static>> {
    let allowed = conversation.allowed_tools.as_deref();
    let (mode, names) = match &conversation.tool_choice {
        ToolChoice::Auto if allowed.is_some() => ("VALIDATED", allowed),
        ToolChoice::Auto => {
            let is_strict = conversation.tools.iter().any(|tool| tool.strict);
            (
                target.optional("strict", is_strict.then_some("VALIDATED"))?,
                None,
            )
        }
        ToolChoice::None => ("NONE", None),
        ToolChoice::Required => ("ANY", allowed),
        ToolChoice::Named(name) => ("ANY", Some(std::slice::from_ref(name))),
    };
    Some(Json::of(
        object! { "mode": mode, ..some("allowedFunctionNames", names) },
    ))
}

pub(super) fn turn(turn: &Turn<'_>, facts: &Facts<'_>, out: &mut List) {
    let role = match turn.role {
        Role::Assistant => "model",
        _ => "user",
    };
    let parts = List::lazy(|parts| write_parts(turn, facts, parts));
    out.push(object! { "role": role, "parts": parts });
}

fn write_parts(turn: &Turn<'_>, facts: &Facts<'_>, parts: &mut List) {
    // Gemini signs a turn's first call or, without one, its last part.
    let is_call = |block: &Block<'_>| matches!(block.content, Content::Call(_));
    let first_call = turn.blocks.iter().position(is_call);
    let signed_at = first_call.or_else(|| turn.blocks.iter().rposition(|it| it.text().is_some()));
    let needs_one =
        first_call.is_some() && (facts.rejects("unsigned_calls") || facts.maker().is_none());
    let signature = turn.signatures().last().map(|it| it.value.as_str());
    let signature = signature.or(needs_one.then_some(signed::NOT_GEMINIS));

    // The files of tool results follow the last result.
    let mut files = Vec::new();
    for (at, content) in turn.contents().enumerate() {
        if !matches!(content, Content::Result(_)) {
            files.drain(..).for_each(|file| write_file(file, parts));
        }
        let signature = some(
            "thoughtSignature",
            signature.filter(|_| Some(at) == signed_at),
        );
        match content {
            Content::Text(text) => parts.push(object! { "text": text, ..signature }),
            Content::File(file) => write_file(file, parts),
            Content::Call(call) => {
                let call =
                    object! { "id": &call.id, "name": &call.name, "args": call.arguments.object() };
                parts.push(object! { "functionCall": call, ..signature });
            }
            Content::Result(result) => {
                let outcome = if result.is_error { "error" } else { "output" };
                let response = Member(outcome, joined_text(&result.blocks));
                let response =
                    object! { "id": &result.id, "name": &result.name, "response": response };
                parts.push(object! { "functionResponse": response });
                files.extend(result.blocks.iter().filter_map(Block::file));
            }
            Content::Reasoning(..) | Content::Record(..) | Content::Unknown(..) => {}
        }
    }
    for file in files {
        write_file(file, parts);
    }
}

fn write_file(file: &File<'_>, parts: &mut List) {
    let kind = object! { "mimeType": media_type(file) };
    match &file.data {
        FileData::Base64(data) => {
            parts.push(object! { "inlineData": object! { ..kind, "data": data } })
        }
        _ => parts.push(object! { "fileData": object! { ..kind, "fileUri": file.url() } }),
    }
}

/// The type to state for a file; `None` if Gemini cannot take it.
pub(super) fn media_type<'f>(file: &'f File<'_>) -> Option<&'f str> {
    let kind = &*file.media_type;
    let is_media = ["image/", "audio/", "video/", "text/"]
        .iter()
        .any(|it| kind.starts_with(it));
    if (!is_media && kind != PDF) || kind == "image/gif" {
        return None;
    }
    let FileData::Url(url) = &file.data else {
        return Some(kind);
    };
    let url = url.decode();
    if kind != IMAGE {
        return Some(kind);
    }
    let extension = url.split(['?', '#']).next()?.rsplit('.').next()?;
    match &*extension.to_ascii_lowercase() {
        "jpg" | "jpeg" => Some("image/jpeg"),
        "png" => Some("image/png"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}
