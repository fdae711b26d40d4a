//! Writes an OpenAI chat request.

use llm_core::Failure;
use llm_http::{Api, Route};
use llm_wire::signed;

use super::{parameters, stop_sequences};
use crate::{
    json::{Json, object},
    target::Target,
    translate::{
        prompt::{
            Block, Content, Effort, Format, Media, PDF, Prompt, Role, Sampling, Str, Tool,
            ToolChoice, joined_text,
        },
        schema::is_strict,
        unsupported,
    },
};

const MISTRAL: &[&str] = &[
    "mistral",
    "mixtral",
    "codestral",
    "devstral",
    "magistral",
    "ministral",
    "pixtral",
];

pub(in crate::translate) fn chat<'a>(
    prompt: &'a Prompt<'_>,
    model: &'a str,
    route: &Route,
    target: &Target,
) -> Result<Json<'a>, Failure> {
    let ids = match target.is(MISTRAL) {
        true => {
            prompt.call_ids(|id| id.len() == 9 && id.bytes().all(|it| it.is_ascii_alphanumeric()))
        }
        false => prompt.call_ids(|id| id.len() <= 40),
    };
    let mut writer = Writer {
        prompt,
        target,
        ids,
        messages: Vec::new(),
    };
    if !prompt.system.is_empty() {
        writer
            .messages
            .push(object! { "role": "system", "content": joined_text(&prompt.system) });
    }
    for turn in &prompt.turns {
        match turn.role {
            Role::Assistant => writer.assistant(&turn.blocks),
            _ => writer.user(&turn.blocks)?,
        }
    }
    let sampling = if target.is_openai_reasoner() {
        Sampling::default()
    } else {
        prompt.sampling
    };
    // These ignore or reject the newer name; OpenAI's reasoning models reject the older.
    let knows_old_cap_only = target.service_is(&["deepseek", "mistral", "ollama", ":11434"])
        || route.overrides().any(|it| {
            matches!(
                it,
                ("max_completion_tokens", None) | ("max_tokens", Some(_))
            )
        });
    let cap = if knows_old_cap_only {
        "max_tokens"
    } else {
        "max_completion_tokens"
    };
    // Mistral rejects the option, and reports usage unasked.
    let asks_for_usage = prompt.streams && !target.service_is(&["mistral"]);
    Ok(object! {
        "model": model,
        "messages": writer.messages,
        "tools": prompt.tools.iter().map(tool).collect::<Json>().unless_empty(),
        "tool_choice": tool_choice(prompt),
        "parallel_tool_calls": prompt.one_call_at_a_time.then_some(false),
        "response_format": response_format(&prompt.format),
        cap: prompt.max_tokens,
        "reasoning_effort": prompt.effort.and_then(|effort| reasoning_effort(effort, target)),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "stop": stop_sequences(prompt, 4)?,
        "stream": prompt.streams.then_some(true),
        "stream_options": asks_for_usage.then(|| object! { "include_usage": true }),
    })
}

fn reasoning_effort(effort: Effort, target: &Target) -> Option<&'static str> {
    let (reasons, version) = (target.is_openai_reasoner(), target.version("gpt-"));
    match effort {
        Effort::Off if reasons && version >= Some((5, 1)) => Some("none"),
        _ if reasons || target.model_is("gpt-oss") => Some(effort.name()),
        Effort::Off => None,
        _ => (version.is_none() && !target.rejects_extensions()).then(|| effort.name()),
    }
}

fn tool<'a>(tool: &'a Tool<'_>) -> Json<'a> {
    let function = object! {
        "name": &tool.name,
        "description": tool.description.as_ref(),
        "parameters": parameters(tool.schema),
        "strict": (tool.strict && tool.schema.is_some_and(is_strict)).then_some(true),
    };
    object! { "type": "function", "function": function }
}

fn tool_choice<'a>(prompt: &'a Prompt<'_>) -> Json<'a> {
    match &prompt.tool_choice {
        _ if prompt.tools.is_empty() => Json::Absent,
        ToolChoice::Auto => Json::Absent,
        ToolChoice::None => "none".into(),
        ToolChoice::Any => "required".into(),
        ToolChoice::Named(name) => {
            object! { "type": "function", "function": object! { "name": name } }
        }
    }
}

fn response_format<'a>(format: &'a Format<'_>) -> Json<'a> {
    match format {
        Format::Text => Json::Absent,
        Format::Json => object! { "type": "json_object" },
        Format::Schema {
            schema,
            description,
            strict,
        } => object! {
            "type": "json_schema",
            "json_schema": object! {
                "name": "answer",
                "description": description.as_ref(),
                "schema": *schema,
                "strict": *strict && is_strict(*schema),
            },
        },
    }
}

struct Writer<'a, 't> {
    prompt: &'a Prompt<'a>,
    target: &'t Target,
    ids: Vec<Str<'a>>,
    messages: Vec<Json<'a>>,
}

impl<'a> Writer<'a, '_> {
    fn user(&mut self, blocks: &'a [Block<'_>]) -> Result<(), Failure> {
        let mut parts = Vec::new();
        for block in blocks {
            match &block.content {
                Content::ToolResult {
                    call,
                    blocks,
                    is_error,
                } => {
                    let (id, text) = (&self.ids[*call], joined_text(blocks));
                    let text = if *is_error {
                        format!("Error: {text}")
                    } else {
                        text
                    };
                    self.messages.push(
                        object! { "role": "tool", "tool_call_id": id.clone(), "content": text },
                    );
                    // A tool message takes only text, so its files follow in the user's turn.
                    for file in blocks.iter().filter_map(Block::media) {
                        parts.push(
                            object! { "type": "text", "text": format!("From the result of tool call {id}:") },
                        );
                        parts.push(media(file)?);
                    }
                }
                Content::Text(text) => parts.push(object! { "type": "text", "text": text }),
                Content::Media(file) => parts.push(media(file)?),
                Content::Reasoning { .. } | Content::ToolCall(_) => {}
            }
        }
        // Not every compatible server takes a list, so text alone goes as a string.
        let content = match blocks.iter().filter_map(Block::text).count() {
            _ if parts.is_empty() => return Ok(()),
            texts if texts == parts.len() => joined_text(blocks).into(),
            _ => Json::from(parts),
        };
        self.messages
            .push(object! { "role": "user", "content": content });
        Ok(())
    }

    fn assistant(&mut self, blocks: &'a [Block<'_>]) {
        let (mut calls, mut details, mut unsigned, mut thought_signature) =
            (vec![], vec![], String::new(), None);
        // Gemini's signature comes apart from the thoughts that it covers.
        let is_signed = blocks
            .iter()
            .any(|it| matches!(it.content, Content::Reasoning { seal: Some(_), .. }));
        let takes_details = self.target.service_is(&["openrouter"]);
        for block in blocks {
            match &block.content {
                Content::ToolCall(position) => {
                    let call = &self.prompt.calls[*position];
                    let function = object! { "name": &call.name, "arguments": &call.arguments };
                    calls.push(object! { "id": self.ids[*position].clone(), "type": "function", "function": function });
                }
                Content::Reasoning { text, seal: None } if !is_signed => unsigned.push_str(text),
                Content::Reasoning {
                    text,
                    seal: Some(seal),
                } if takes_details => {
                    let format = signed::format_of(seal.signer);
                    details.push(match seal.redacted || seal.signer == Api::Gemini {
                        true => object! { "type": signed::ENCRYPTED_DETAIL, "data": &seal.token, "format": format },
                        false => object! { "type": signed::TEXT_DETAIL, "text": text, "signature": &seal.token, "format": format },
                    });
                }
                Content::Reasoning {
                    seal: Some(seal), ..
                } if seal.signer == Api::Gemini => {
                    thought_signature.get_or_insert(&*seal.token);
                }
                _ => {}
            }
        }
        if let Some(first) = calls
            .first_mut()
            .filter(|_| !takes_details && self.target.relays(Api::Gemini))
        {
            let signature = thought_signature.or(super::gemini::stand_in_signature(self.target));
            first.set(
                "extra_content",
                signature.map(|it| object! { "google": object! { "thought_signature": it } }),
            );
        }
        // Servers that reason in the open want that back on turns that call tools, and DeepSeek insists.
        let returns_reasoning = !unsigned.is_empty() && !self.target.rejects_extensions();
        let returns_reasoning =
            !calls.is_empty() && (returns_reasoning || self.target.service_is(&["deepseek"]));
        self.messages.push(object! {
            "role": "assistant",
            "content": Some(joined_text(blocks)).filter(|text| !text.is_empty()),
            "reasoning_content": returns_reasoning.then_some(unsigned),
            "reasoning_details": Json::from(details).unless_empty(),
            "tool_calls": Json::from(calls).unless_empty(),
        });
    }
}

fn media<'a>(media: &'a Media<'_>) -> Result<Json<'a>, Failure> {
    let image =
        |url: Json<'a>| object! { "type": "image_url", "image_url": object! { "url": url } };
    match media {
        Media::ImageUrl(url) => Ok(image(url.into())),
        Media::PdfUrl(_) => Err(unsupported("a `document` given by its URL")),
        Media::Inline { media_type, base64 } => {
            let url = format!("data:{media_type};base64,{base64}");
            Ok(match media_type == PDF {
                true => {
                    object! { "type": "file", "file": object! { "filename": "document.pdf", "file_data": url } }
                }
                false => image(url.into()),
            })
        }
    }
}
