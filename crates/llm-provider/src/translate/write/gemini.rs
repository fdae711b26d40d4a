//! Writes a Gemini `generateContent` request.

use http::Uri;
use llm_core::Failure;
use llm_http::Api;

use super::{output, parameters, stop_sequences};
use crate::{
    json::{Json, object},
    target::Target,
    translate::{
        prompt::{
            Block, Content, Effort, Format, Media, PDF, Prompt, Role, Str, Tool, ToolChoice, Turn,
            joined_text,
        },
        schema::{Vendor, fit},
        unsupported,
    },
};

pub(in crate::translate) fn gemini<'a>(
    prompt: &'a Prompt<'_>,
    target: &Target,
) -> Result<Json<'a>, Failure> {
    if prompt.one_call_at_a_time {
        return Err(unsupported(
            "one tool call at a time (`parallel_tool_calls`, `disable_parallel_tool_use`)",
        ));
    }
    let output = output(&prompt.format, |schema| fit(schema, Vendor::Gemini))?;
    let instruction = output
        .instruction
        .filter(|_| !matches!(prompt.format, Format::Json));
    let system = prompt
        .system
        .iter()
        .filter_map(Block::text)
        .map(Json::from)
        .chain(instruction.map(Json::from));
    let system = system
        .map(|text| object! { "text": text })
        .collect::<Json>();
    let ids = prompt.call_ids(|_| true);
    let contents = prompt
        .turns
        .iter()
        .map(|turn| content(turn, prompt, &ids, target));
    let tools =
        (!prompt.tools.is_empty()).then(|| prompt.tools.iter().map(declaration).collect::<Json>());
    Ok(object! {
        "systemInstruction": object! { "parts": system.unless_empty() }.unless_empty(),
        "contents": Json::long_list(contents)?,
        "tools": tools.map(|tools| vec![object! { "functionDeclarations": tools }]),
        "toolConfig": object! { "functionCallingConfig": calling_config(prompt) }.unless_empty(),
        "generationConfig": object! {
            "maxOutputTokens": prompt.max_tokens,
            "temperature": prompt.sampling.temperature,
            "topP": prompt.sampling.top_p,
            "topK": prompt.sampling.top_k,
            "seed": prompt.sampling.seed,
            "stopSequences": stop_sequences(prompt, 5)?,
            "responseMimeType": (!matches!(prompt.format, Format::Text)).then_some("application/json"),
            "responseJsonSchema": output.schema,
            "thinkingConfig": thinking_config(prompt, target),
        }.unless_empty(),
    })
}

/// From Gemini 3 on, a turn's first call needs a signature. This one marks a call that another model made.
pub(super) fn stand_in_signature(target: &Target) -> Option<&'static str> {
    target
        .version("gemini")
        .is_none_or(|version| version >= (3, 0))
        .then_some("skip_thought_signature_validator")
}

fn content<'a>(
    turn: &'a Turn<'_>,
    prompt: &'a Prompt<'_>,
    ids: &[Str<'a>],
    target: &Target,
) -> Result<Json<'a>, Failure> {
    let mut seals = turn.blocks.iter().filter_map(|block| match &block.content {
        Content::Reasoning {
            seal: Some(seal), ..
        } if seal.signer == Api::Gemini => Some(&*seal.token),
        _ => None,
    });
    let (mut parts, mut files, mut has_call) = (Vec::new(), Vec::new(), false);
    for block in &turn.blocks {
        if !matches!(block.content, Content::ToolResult { .. }) {
            parts.append(&mut files);
        }
        parts.push(match &block.content {
            Content::Text(text) => object! { "text": text },
            Content::Media(file) => media(file)?,
            Content::Reasoning { .. } => continue,
            Content::ToolCall(position) => {
                let (call, is_first) = (&prompt.calls[*position], !std::mem::replace(&mut has_call, true));
                let of_turn = || is_first.then(|| seals.next().or(stand_in_signature(target))).flatten();
                object! {
                    "functionCall": object! { "id": ids[*position].clone(), "name": &call.name, "args": call.arguments_object()? },
                    "thoughtSignature": call.gemini_signature.as_deref().or_else(of_turn),
                }
            }
            Content::ToolResult { call, blocks, is_error } => {
                for file in blocks.iter().filter_map(Block::media) {
                    files.push(media(file)?);
                }
                let outcome = if *is_error { "error" } else { "output" };
                let (id, name, response) = (ids[*call].clone(), &prompt.calls[*call].name, object! { outcome: joined_text(blocks) });
                object! { "functionResponse": object! { "id": id, "name": name, "response": response } }
            }
        });
    }
    parts.append(&mut files);
    // Without a call, Gemini signs the turn's last part.
    if let Some(last) = parts.last_mut().filter(|_| !has_call) {
        last.set("thoughtSignature", seals.next_back());
    }
    Ok(object! { "role": if turn.role == Role::User { "user" } else { "model" }, "parts": parts })
}

fn media<'a>(media: &'a Media<'_>) -> Result<Json<'a>, Failure> {
    let (media_type, url) = match media {
        Media::Inline { media_type, base64 } => {
            return Ok(
                object! { "inlineData": object! { "mimeType": media_type, "data": base64 } },
            );
        }
        Media::PdfUrl(url) => (PDF, url),
        Media::ImageUrl(url) => (image_type(url)?, url),
    };
    // Any other address would reach files stored under the route's key, which may be another caller's.
    let is_public = url.parse::<Uri>().is_ok_and(|url| {
        let is_store = |host: &str| host.to_ascii_lowercase().contains("generativelanguage");
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !is_store(host))
    });
    if !is_public {
        return Err(unsupported("a file whose URL is not on the public web"));
    }
    Ok(object! { "fileData": object! { "mimeType": media_type, "fileUri": url } })
}

fn image_type(url: &str) -> Result<&'static str, Failure> {
    let extension = url
        .split(['?', '#'])
        .next()
        .and_then(|path| path.rsplit('.').next());
    match &*extension.unwrap_or_default().to_ascii_lowercase() {
        "jpg" | "jpeg" => Ok("image/jpeg"),
        "png" => Ok("image/png"),
        "webp" => Ok("image/webp"),
        _ => Err(unsupported(
            "an image URL that does not end in .jpg, .png or .webp",
        )),
    }
}

fn declaration<'a>(tool: &'a Tool<'_>) -> Json<'a> {
    // Gemini takes any schema here, and passes over the keywords that it lacks.
    let schema = tool.schema.map(|schema| {
        let mut fitted = fit(schema, Vendor::Gemini).unwrap_or_else(|_| parameters(Some(schema)));
        if fitted.member("$ref").is_none() {
            fitted.set("type", "object");
        }
        fitted
    });
    object! { "name": &tool.name, "description": tool.description.as_ref(), "parametersJsonSchema": schema }
}

fn calling_config<'a>(prompt: &'a Prompt<'_>) -> Json<'a> {
    match &prompt.tool_choice {
        _ if prompt.tools.is_empty() => Json::Absent,
        ToolChoice::Auto if prompt.tools.iter().any(|tool| tool.strict) => {
            object! { "mode": "VALIDATED" }
        }
        ToolChoice::Auto => Json::Absent,
        ToolChoice::None => object! { "mode": "NONE" },
        ToolChoice::Any => object! { "mode": "ANY" },
        ToolChoice::Named(name) => {
            object! { "mode": "ANY", "allowedFunctionNames": vec![Json::from(name)] }
        }
    }
}

fn thinking_config(prompt: &Prompt<'_>, target: &Target) -> Json<'static> {
    let (version, is_pro) = (target.version("gemini"), target.model_is("pro"));
    let mut config = match version {
        Some(version) if version < (2, 5) => return Json::Absent,
        Some((2, _)) => object! { "thinkingBudget": prompt.effort.map(|effort| match effort {
            Effort::Off if is_pro => 128,
            Effort::Off => 0,
            Effort::Low => 1024,
            Effort::Medium => 8192,
            Effort::High => 24_576,
        }) },
        _ => object! { "thinkingLevel": prompt.effort.map(|effort| match effort {
            Effort::Off | Effort::Low => "LOW",
            Effort::Medium if version != Some((3, 0)) || !is_pro => "MEDIUM",
            Effort::Medium | Effort::High => "HIGH",
        }) },
    };
    config.set("includeThoughts", prompt.shows_reasoning.then_some(true));
    config.unless_empty()
}
