//! Reads an OpenAI chat request.

use std::collections::HashSet;

use llm_core::Failure;
use llm_wire::{json::Object, signed};

use super::{Fields, blocks, cache_mark, effort, sampling, tail};
use crate::{
    json::Json,
    translate::{
        prompt::{
            Block, Content, Format, Media, Prompt, Role, Seal, Str, Tool, ToolCall, ToolChoice,
        },
        unsupported,
    },
};

/// Bookkeeping, speed and tuning that the other APIs lack, and OpenRouter's own fallbacks.
const IGNORED: &[&str] = &[
    "frequency_penalty",
    "metadata",
    "model",
    "models",
    "prediction",
    "presence_penalty",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "stream_options",
    "user",
    "verbosity",
];

const DEFAULTS: &[(&str, &str)] = &[
    ("logit_bias", "{}"),
    ("logprobs", "false"),
    ("modalities", r#"["text"]"#),
    ("n", "1"),
    ("top_logprobs", "0"),
];

pub(in crate::translate) fn chat(request: &Object) -> Result<Prompt<'_>, Failure> {
    Fields::of_request(request)?.read_all(|request| {
        request.ignore(IGNORED);
        request.ignore_defaults(DEFAULTS);
        let mut prompt = Prompt::default();
        messages(request, &mut prompt)?;
        prompt.tools = request.each("tools", tool)?;
        prompt.tool_choice = tool_choice(request, &mut prompt.tools)?;
        prompt.one_call_at_a_time = request.take("parallel_tool_calls")? == Some(false);
        prompt.format = request
            .within("response_format", format)?
            .unwrap_or_default();
        prompt.max_tokens = request
            .take("max_completion_tokens")?
            .or(request.take("max_tokens")?);
        prompt.sampling = sampling(request)?;
        prompt.stop = request.texts("stop")?;
        prompt.effort = effort(request, "reasoning_effort")?;
        prompt.streams = request.flag("stream")?;
        prompt.cache_mark = cache_mark(request);
        prompt.finish()
    })
}

fn messages<'a>(request: &mut Fields<'a>, prompt: &mut Prompt<'a>) -> Result<(), Failure> {
    let mut assistant = None;
    let read = request.each("messages", |message| {
        let (role, mut speaker) = (message.text("role")?, message.optional_text("name")?);
        let mut content = blocks(message, "content", part)?;
        // The other APIs have no `name`, so it goes before the text. The model needs none for its own words.
        if role == "tool"
            || (role == "assistant" && *assistant.get_or_insert_with(|| speaker.clone()) == speaker)
        {
            speaker = None;
        }
        if let Some(name) = speaker.filter(|name| !name.is_empty()) {
            match content.first_mut().map(|block| &mut block.content) {
                Some(Content::Text(text)) => *text = format!("{name}: {text}").into(),
                _ => content.insert(0, Content::Text(format!("{name}:").into()).into()),
            }
        }
        let (role, mut blocks) = match &*role {
            "system" | "developer" => (Role::System, content),
            "user" => (Role::User, content),
            "assistant" => (Role::Assistant, assistant_turn(message, content, prompt)?),
            "tool" => (
                Role::User,
                vec![
                    prompt
                        .result(&message.text("tool_call_id")?, content, false)?
                        .into(),
                ],
            ),
            other => return Err(message.unknown("role", other)),
        };
        if let (Some(mark), Some(last)) = (cache_mark(message), blocks.last_mut()) {
            last.cache_mark = Some(mark);
        }
        prompt.push(role, blocks)
    });
    read.map(drop)
}

fn part<'a>(kind: &str, part: &mut Fields<'a>) -> Result<Content<'a>, Failure> {
    let media = match kind {
        "text" | "refusal" => return part.text(kind).map(Content::Text),
        "image_url" if part.is_text(kind) => image(part.text(kind)?)?,
        "image_url" => part.inside("image_url", |source| {
            source.ignore(&["detail"]);
            image(source.text("url")?)
        })?,
        "input_audio" => part.inside("input_audio", |audio| {
            let media_type = format!("audio/{}", audio.text("format")?).into();
            Ok(Media::Inline {
                media_type,
                base64: audio.text("data")?,
            })
        })?,
        "file" => part.inside("file", |file| {
            file.ignore(&["filename"]);
            inline(
                file.optional_text("file_data")?
                    .ok_or_else(|| unsupported("`file.file_id`"))?,
            )
        })?,
        other => return Err(part.unknown("type", other)),
    };
    Ok(Content::Media(media))
}

fn image(url: Str<'_>) -> Result<Media<'_>, Failure> {
    if url.starts_with("data:") {
        inline(url)
    } else {
        Ok(Media::ImageUrl(url))
    }
}

fn inline(url: Str<'_>) -> Result<Media<'_>, Failure> {
    let head = url
        .split_once(',')
        .and_then(|(head, _)| head.strip_prefix("data:")?.strip_suffix(";base64"));
    let head =
        head.ok_or_else(|| unsupported("a file or an image that is not a base64 `data:` URL"))?;
    let media_type = head
        .split(';')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let media_type = if media_type == "image/jpg" {
        "image/jpeg".into()
    } else {
        media_type.into()
    };
    let start = "data:;base64,".len() + head.len();
    Ok(Media::Inline {
        media_type,
        base64: tail(url, start),
    })
}

fn assistant_turn<'a>(
    message: &mut Fields<'a>,
    content: Vec<Block<'a>>,
    prompt: &mut Prompt<'a>,
) -> Result<Vec<Block<'a>>, Failure> {
    // Clients send an answer back as they got it. Reasoning that nobody signed goes no further.
    message.ignore(&["annotations", "parsed", "reasoning", "reasoning_content"]);
    let mut blocks = signed_reasoning(message)?;
    if let Some(token) = thought_signature(message) {
        let seal = Seal {
            signer: llm_http::Api::Gemini,
            token,
            redacted: false,
        };
        blocks.push(
            Content::Reasoning {
                text: "".into(),
                seal: Some(seal),
            }
            .into(),
        );
    }
    if blocks.is_empty() {
        blocks = content
    } else {
        blocks.extend(content)
    }
    blocks.extend(
        message
            .optional_text("refusal")?
            .map(|words| Content::Text(words).into()),
    );
    blocks.extend(message.each("tool_calls", |call| {
        call.ignore(&["index"]);
        call.ignore_defaults(&[("type", "\"function\"")]);
        let (id, gemini_signature) = (
            call.optional_text("id")?.unwrap_or_default(),
            thought_signature(call),
        );
        let (name, arguments) = call.inside("function", |function| {
            function.ignore(&["parsed_arguments"]);
            Ok((
                function.text("name")?,
                function.optional_text("arguments")?.unwrap_or_default(),
            ))
        })?;
        Ok(prompt
            .call(ToolCall {
                id,
                name,
                arguments,
                gemini_signature,
            })
            .into())
    })?);
    Ok(blocks)
}

fn thought_signature<'a>(holder: &mut Fields<'a>) -> Option<Str<'a>> {
    Json::from(holder.take_raw("extra_content")?)
        .member("google")?
        .raw("thought_signature")
        .exact_text()
}

fn signed_reasoning<'a>(message: &mut Fields<'a>) -> Result<Vec<Block<'a>>, Failure> {
    // A stream may give the text in several entries, with the signature in the last.
    let mut text = String::new();
    let blocks = message.each("reasoning_details", |detail| {
        let signer = detail
            .optional_text("format")?
            .and_then(|format| signed::signer_of_format(&format));
        let redacted = detail
            .optional_text("type")?
            .is_some_and(|kind| kind == signed::ENCRYPTED_DETAIL);
        let token = detail.optional_text(if redacted { "data" } else { "signature" })?;
        text.extend(detail.optional_text("text")?.filter(|_| signer.is_some()));
        detail.ignore_the_rest();
        Ok(signer
            .zip(token.filter(|token| !token.is_empty()))
            .map(|(signer, token)| {
                let seal = Some(Seal {
                    signer,
                    token,
                    redacted,
                });
                Content::Reasoning {
                    text: std::mem::take(&mut text).into(),
                    seal,
                }
                .into()
            }))
    })?;
    Ok(blocks.into_iter().flatten().collect())
}

fn tool<'a>(tool: &mut Fields<'a>) -> Result<Tool<'a>, Failure> {
    let (kind, cache_mark) = (tool.text("type")?, cache_mark(tool));
    if kind != "function" {
        return Err(tool.unknown("type", &kind));
    }
    tool.inside("function", |function| {
        Ok(Tool {
            name: function.text("name")?,
            description: function.optional_text("description")?,
            schema: function.take_raw("parameters"),
            strict: function.flag("strict")?,
            cache_mark,
        })
    })
}

fn tool_choice<'a>(
    request: &mut Fields<'a>,
    tools: &mut Vec<Tool<'a>>,
) -> Result<ToolChoice<'a>, Failure> {
    fn mode<'a>(holder: &mut Fields<'a>, name: &str) -> Result<ToolChoice<'a>, Failure> {
        match &*holder.text(name)? {
            "auto" => Ok(ToolChoice::Auto),
            "none" => Ok(ToolChoice::None),
            "required" | "any" => Ok(ToolChoice::Any),
            other => Err(holder.unknown(name, other)),
        }
    }
    fn named<'a>(choice: &mut Fields<'a>) -> Result<Str<'a>, Failure> {
        choice.ignore_defaults(&[("type", "\"function\"")]);
        choice.inside("function", |function| function.text("name"))
    }
    if request.is_text("tool_choice") {
        return mode(request, "tool_choice");
    }
    let choice = request.within("tool_choice", |choice| match &*choice.text("type")? {
        "function" => named(choice).map(ToolChoice::Named),
        "allowed_tools" => choice.inside("allowed_tools", |allowed| {
            let names: HashSet<_> = allowed.each("tools", named)?.into_iter().collect();
            tools.retain(|tool| names.contains(&tool.name));
            mode(allowed, "mode")
        }),
        other => Err(choice.unknown("type", other)),
    });
    Ok(choice?.unwrap_or_default())
}

fn format<'a>(format: &mut Fields<'a>) -> Result<Format<'a>, Failure> {
    match &*format.text("type")? {
        "text" => Ok(Format::Text),
        "json_object" => Ok(Format::Json),
        "json_schema" => format.inside("json_schema", |format| {
            format.ignore(&["name"]);
            let (description, strict) =
                (format.optional_text("description")?, format.flag("strict")?);
            Ok(format
                .take_raw("schema")
                .map_or(Format::Json, |schema| Format::Schema {
                    schema,
                    description,
                    strict,
                }))
        }),
        other => Err(format.unknown("type", other)),
    }
}
