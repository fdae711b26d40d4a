//! Reads an Anthropic messages request.

use llm_core::Failure;
use llm_http::Api;
use llm_wire::{json::Object, signed};

use super::{Fields, blocks, cache_mark, effort, sampling, tail};
use crate::translate::{
    prompt::{Content, Effort, Format, Media, Prompt, Role, Seal, Str, Tool, ToolCall, ToolChoice},
    unsupported,
};

/// Bookkeeping, speed, the trimming of long histories, and Anthropic's own fallbacks.
const IGNORED: &[&str] = &[
    "cache_control",
    "context_management",
    "diagnostics",
    "fallbacks",
    "metadata",
    "model",
    "service_tier",
    "speed",
];

pub(in crate::translate) fn anthropic(request: &Object) -> Result<Prompt<'_>, Failure> {
    Fields::of_request(request)?.read_all(|request| {
        request.ignore(IGNORED);
        let mut prompt = Prompt::default();
        prompt.push(Role::System, blocks(request, "system", plain_block)?)?;
        request.each("messages", |fields| message(fields, &mut prompt))?;
        prompt.tools = request.each("tools", tool)?;
        request.within("tool_choice", |choice| tool_choice(choice, &mut prompt))?;
        request.within("thinking", |fields| thinking(fields, &mut prompt))?;
        prompt.format = request.within("output_format", format)?.unwrap_or_default();
        request.within("output_config", |config| {
            prompt.effort = effort(config, "effort")?.or(prompt.effort);
            config.within("format", |fields| {
                format(fields).map(|format| prompt.format = format)
            })
        })?;
        prompt.max_tokens = request.take("max_tokens")?;
        if prompt.max_tokens == Some(0) {
            return Err(unsupported(
                "a `max_tokens` of 0, which warms Anthropic's cache",
            ));
        }
        prompt.sampling = sampling(request)?;
        prompt.stop = request.texts("stop_sequences")?;
        prompt.streams = request.flag("stream")?;
        prompt.finish()
    })
}

fn message<'a>(message: &mut Fields<'a>, prompt: &mut Prompt<'a>) -> Result<(), Failure> {
    let role = match &*message.text("role")? {
        "user" => Role::User,
        "assistant" => Role::Assistant,
        "system" => Role::System,
        other => return Err(message.unknown("role", other)),
    };
    let blocks = blocks(message, "content", |kind, block| match kind {
        "thinking" => {
            let signature = block.optional_text("signature")?.unwrap_or_default();
            let signer = signed::read_thinking_signature(&signature)
                .map(|(signer, token)| (signer, signature.len() - token.len()));
            let seal = signer.map(|(signer, start)| Seal {
                signer,
                token: tail(signature, start),
                redacted: false,
            });
            Ok(Content::Reasoning {
                text: block.optional_text("thinking")?.unwrap_or_default(),
                seal,
            })
        }
        "redacted_thinking" => {
            let seal = Seal {
                signer: Api::Anthropic,
                token: block.text("data")?,
                redacted: true,
            };
            Ok(Content::Reasoning {
                text: "".into(),
                seal: Some(seal),
            })
        }
        // It only says which of Anthropic's models went on.
        "fallback" => {
            block.ignore_the_rest();
            Ok(Content::Text("".into()))
        }
        "tool_use" => {
            block.ignore_defaults(&[("caller", r#"{"type":"direct"}"#)]);
            let (id, name) = (block.text("id")?, block.text("name")?);
            let arguments = block.require_raw("input")?.json().into();
            Ok(prompt.call(ToolCall {
                id,
                name,
                arguments,
                gemini_signature: None,
            }))
        }
        "tool_result" => {
            let is_error = match block.optional_text("status")?.as_deref() {
                None => block.flag("is_error")?,
                Some("completed") => false,
                Some("failed") => true,
                Some(other) => return Err(block.unknown("status", other)),
            };
            prompt.result(
                &block.text("tool_use_id")?,
                blocks(block, "content", plain_block)?,
                is_error,
            )
        }
        _ => plain_block(kind, block),
    })?;
    prompt.push(role, blocks)
}

fn plain_block<'a>(kind: &str, block: &mut Fields<'a>) -> Result<Content<'a>, Failure> {
    match kind {
        "text" => {
            // These come with an earlier answer that the client sends back.
            block.ignore(&["citations", "parsed_output"]);
            block.text("text").map(Content::Text)
        }
        "image" => {
            block.ignore(&["transformations"]);
            block.inside("source", |fields| source(fields, Media::ImageUrl))
        }
        "document" => {
            block.ignore_defaults(&[("citations", r#"{"enabled":false}"#)]);
            match block.inside("source", |fields| source(fields, Media::PdfUrl))? {
                Content::Text(text) => {
                    let parts = [
                        block.optional_text("title")?,
                        block.optional_text("context")?,
                        Some(text),
                    ];
                    Ok(Content::Text(
                        parts
                            .into_iter()
                            .flatten()
                            .collect::<Vec<_>>()
                            .join("\n\n")
                            .into(),
                    ))
                }
                file => {
                    block.ignore(&["title"]);
                    Ok(file)
                }
            }
        }
        other => Err(block.unknown("type", other)),
    }
}

fn source<'a>(
    source: &mut Fields<'a>,
    at_url: fn(Str<'a>) -> Media<'a>,
) -> Result<Content<'a>, Failure> {
    match &*source.text("type")? {
        "base64" => Ok(Content::Media(Media::Inline {
            media_type: source.text("media_type")?,
            base64: source.text("data")?,
        })),
        "url" => source.text("url").map(at_url).map(Content::Media),
        "text" => {
            source.ignore(&["media_type"]);
            source.text("data").map(Content::Text)
        }
        other => Err(source.unknown("type", other)),
    }
}

fn tool<'a>(tool: &mut Fields<'a>) -> Result<Tool<'a>, Failure> {
    if let Some(kind) = tool.optional_text("type")?.filter(|kind| kind != "custom") {
        return Err(tool.unknown("type", &kind));
    }
    tool.ignore(&["defer_loading", "eager_input_streaming"]);
    tool.ignore_defaults(&[("allowed_callers", r#"["direct"]"#)]);
    let mut description = tool.optional_text("description")?;
    if let Some(examples) = tool.take_raw("input_examples") {
        description = Some(
            format!(
                "{}\n\nExample inputs: {}",
                description.unwrap_or_default(),
                examples.json()
            )
            .into(),
        );
    }
    Ok(Tool {
        name: tool.text("name")?,
        description,
        schema: tool.take_raw("input_schema"),
        strict: tool.flag("strict")?,
        cache_mark: cache_mark(tool),
    })
}

fn tool_choice<'a>(choice: &mut Fields<'a>, prompt: &mut Prompt<'a>) -> Result<(), Failure> {
    prompt.one_call_at_a_time = choice.flag("disable_parallel_tool_use")?;
    prompt.tool_choice = match &*choice.text("type")? {
        "auto" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "any" => ToolChoice::Any,
        "tool" => ToolChoice::Named(choice.text("name")?),
        other => return Err(choice.unknown("type", other)),
    };
    Ok(())
}

fn thinking(thinking: &mut Fields<'_>, prompt: &mut Prompt<'_>) -> Result<(), Failure> {
    prompt.effort = match &*thinking.text("type")? {
        "disabled" => Some(Effort::Off),
        "adaptive" | "between_tools" => None,
        "enabled" => Some(match thinking.require("budget_tokens")? {
            0..4096_u64 => Effort::Low,
            4096..16384 => Effort::Medium,
            _ => Effort::High,
        }),
        other => return Err(thinking.unknown("type", other)),
    };
    let omitted = thinking
        .optional_text("display")?
        .is_some_and(|display| display == "omitted");
    prompt.shows_reasoning = prompt.effort != Some(Effort::Off) && !omitted;
    Ok(())
}

fn format<'a>(format: &mut Fields<'a>) -> Result<Format<'a>, Failure> {
    match &*format.text("type")? {
        "json_schema" => Ok(Format::Schema {
            schema: format.require_raw("schema")?,
            description: None,
            strict: true,
        }),
        other => Err(format.unknown("type", other)),
    }
}
