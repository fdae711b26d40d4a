//! Writes an Anthropic messages request.

use llm_core::Failure;
use llm_http::{Api, Route};
use llm_wire::json::Raw;

use super::{output, parameters, stop_sequences};
use crate::{
    json::{Json, object},
    target::Target,
    translate::{
        prompt::{
            Block, Content, Effort, Media, PDF, Prompt, Role, Sampling, Str, Tool, ToolChoice,
        },
        schema::{Vendor, fit},
        unsupported,
    },
};

pub(in crate::translate) fn anthropic<'a>(
    prompt: &'a Prompt<'_>,
    model: &'a str,
    route: &Route,
    target: &Target,
) -> Result<Json<'a>, Failure> {
    let version = target.version("claude");
    let is_before = |first| version.is_some_and(|version| version < first);
    let enforces_schemas = !is_before((4, 5));
    let effort = prompt.effort.filter(|_| !is_before((4, 6)));
    // Thinking rules out a forced tool and all but the default sampling.
    let thinks = effort.is_some_and(|effort| effort != Effort::Off) && !prompt.forces_tool();
    let (header, api_version) = Api::ANTHROPIC_VERSION;
    let keeps_version = route
        .headers()
        .get(header)
        .is_none_or(|it| it == api_version);
    let takes_sampling = keeps_version && !thinks && (version.is_none() || is_before((4, 7)));
    let sampling = if takes_sampling {
        prompt.sampling
    } else {
        Sampling::default()
    };
    if prompt.stop.iter().any(|stop| stop.trim().is_empty()) {
        return Err(unsupported("a `stop` sequence of white space"));
    }

    let fit = |schema| {
        if enforces_schemas {
            fit(schema, Vendor::Anthropic)
        } else {
            Err("this model")
        }
    };
    let output = output(&prompt.format, fit)?;
    let ids = prompt.call_ids(|id| {
        id.bytes()
            .all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
    });
    let writer = Writer { prompt, ids };
    let mut system = writer.blocks(&prompt.system)?;
    system.extend(
        output
            .instruction
            .map(|text| object! { "type": "text", "text": text }),
    );
    let messages = prompt.turns.iter().map(|turn| {
        let role = if turn.role == Role::User {
            "user"
        } else {
            "assistant"
        };
        Ok(object! { "role": role, "content": writer.blocks(&turn.blocks)? })
    });
    let tools = prompt.tools.iter().map(|it| tool(it, fit));
    Ok(object! {
        "model": model,
        "max_tokens": prompt.max_tokens.unwrap_or_else(|| default_max_tokens(prompt, target)),
        "system": Json::from(system).unless_empty(),
        "messages": Json::long_list::<Failure>(messages)?,
        "tools": tools.collect::<Result<Json, Failure>>()?.unless_empty(),
        "tool_choice": tool_choice(prompt, target)?,
        "thinking": thinks.then(|| object! { "type": "adaptive" }),
        "output_config": object! {
            "effort": effort.map(Effort::name),
            "format": output.schema.map(|schema| object! { "type": "json_schema", "schema": schema }),
        }.unless_empty(),
        "temperature": sampling.temperature.map(|it| it.min(1.0)),
        // Models take one of the two.
        "top_p": sampling.top_p.filter(|_| sampling.temperature.is_none()),
        "top_k": sampling.top_k,
        "stop_sequences": stop_sequences(prompt, usize::MAX)?,
        "cache_control": prompt.cache_mark,
        "stream": prompt.streams.then_some(true),
    })
}

/// As high as the model takes, and for a whole answer as it can write within ten minutes.
fn default_max_tokens(prompt: &Prompt<'_>, target: &Target) -> u32 {
    match target.version("claude") {
        Some((..=2, _) | (3, 0)) => 4096,
        Some((3, ..=5)) | None => 8192,
        Some(_) if prompt.streams => 32_000,
        Some(_) => 20_000,
    }
}

fn tool<'a>(
    tool: &'a Tool<'_>,
    fit: impl Fn(Raw<'a>) -> Result<Json<'a>, &'static str>,
) -> Result<Json<'a>, Failure> {
    let strict = tool.schema.filter(|_| tool.strict).map(fit).transpose();
    let strict =
        strict.map_err(|obstacle| unsupported(format_args!("a strict tool with {obstacle}")))?;
    Ok(object! {
        "name": &tool.name,
        "description": tool.description.as_ref(),
        "strict": strict.is_some().then_some(true),
        "input_schema": strict.unwrap_or_else(|| parameters(tool.schema)),
        "cache_control": tool.cache_mark,
    })
}

fn tool_choice<'a>(prompt: &'a Prompt<'_>, target: &Target) -> Result<Json<'a>, Failure> {
    let cannot_be_forced = [("opus", (5, 5)), ("sonnet", (5, 5)), ("fable", (5, 1))]
        .into_iter()
        .any(|(family, first)| target.model_is(family) && target.version("claude") >= Some(first));
    if prompt.forces_tool() && cannot_be_forced {
        return Err(unsupported(
            "a `tool_choice` that forces a call, on this model",
        ));
    }
    let (kind, name) = match &prompt.tool_choice {
        _ if prompt.tools.is_empty() => return Ok(Json::Absent),
        ToolChoice::Auto if !prompt.one_call_at_a_time => return Ok(Json::Absent),
        ToolChoice::Auto => ("auto", None),
        ToolChoice::None => ("none", None),
        ToolChoice::Any => ("any", None),
        ToolChoice::Named(name) => ("tool", Some(name)),
    };
    Ok(
        object! { "type": kind, "name": name, "disable_parallel_tool_use": prompt.one_call_at_a_time.then_some(true) },
    )
}

struct Writer<'a> {
    prompt: &'a Prompt<'a>,
    ids: Vec<Str<'a>>,
}

impl<'a> Writer<'a> {
    fn blocks(&self, blocks: &'a [Block<'_>]) -> Result<Vec<Json<'a>>, Failure> {
        blocks
            .iter()
            .filter(|it| !it.is_blank())
            .filter_map(|it| self.block(it).transpose())
            .collect()
    }

    fn block(&self, block: &'a Block<'_>) -> Result<Option<Json<'a>>, Failure> {
        let mut json = match &block.content {
            Content::Text(text) => object! { "type": "text", "text": text },
            Content::Media(it) => media(it)?,
            Content::Reasoning {
                text,
                seal: Some(seal),
            } if seal.signer == Api::Anthropic => match seal.redacted {
                true => object! { "type": "redacted_thinking", "data": &seal.token },
                false => object! { "type": "thinking", "thinking": text, "signature": &seal.token },
            },
            Content::Reasoning { .. } => return Ok(None),
            Content::ToolCall(position) => {
                let (call, id) = (&self.prompt.calls[*position], self.ids[*position].clone());
                object! { "type": "tool_use", "id": id, "name": &call.name, "input": call.arguments_object()? }
            }
            Content::ToolResult {
                call,
                blocks,
                is_error,
            } => object! {
                "type": "tool_result",
                "tool_use_id": self.ids[*call].clone(),
                "content": Json::from(self.blocks(blocks)?).unless_empty(),
                "is_error": is_error.then_some(true),
            },
        };
        json.set("cache_control", block.cache_mark);
        Ok(Some(json))
    }
}

fn media<'a>(media: &'a Media<'_>) -> Result<Json<'a>, Failure> {
    let (kind, source) = match media {
        Media::ImageUrl(url) => ("image", object! { "type": "url", "url": url }),
        Media::PdfUrl(url) => ("document", object! { "type": "url", "url": url }),
        Media::Inline { media_type, base64 } => {
            let kind = match &**media_type {
                "image/jpeg" | "image/png" | "image/gif" | "image/webp" => "image",
                PDF => "document",
                audio if audio.starts_with("audio/") => return Err(unsupported("`input_audio`")),
                _ => {
                    return Err(unsupported(
                        "a file that is not a JPEG, PNG, GIF, WebP or PDF",
                    ));
                }
            };
            (
                kind,
                object! { "type": "base64", "media_type": media_type, "data": base64 },
            )
        }
    };
    Ok(object! { "type": kind, "source": source })
}
