//! From a prompt to a route's format.

mod anthropic;
mod chat;
mod gemini;

use llm_core::Failure;
use llm_wire::json::Raw;

use super::{
    prompt::{Format, Prompt},
    unsupported,
};
use crate::json::{Json, object};

pub(super) use self::{anthropic::anthropic, chat::chat, gemini::gemini};
/// A tool's parameters, which every API wants to be an object.
fn parameters(schema: Option<Raw<'_>>) -> Json<'_> {
    let mut schema = schema.map_or_else(|| object! { "properties": object! {} }, Json::from);
    if schema.member("type").is_none() {
        schema.set("type", "object");
    }
    schema
}

/// How a route is told the format of the answer.
#[derive(Default)]
struct Output<'a> {
    /// A schema that the API enforces.
    schema: Option<Json<'a>>,
    /// What is left to say in the system prompt.
    instruction: Option<String>,
}

const JSON_ONLY: &str =
    "Reply with one JSON object and nothing else: no Markdown and no code fence.";

/// A schema that does not `fit` the API becomes an instruction, unless the caller wants it enforced.
fn output<'a>(
    format: &Format<'a>,
    fit: impl FnOnce(Raw<'a>) -> Result<Json<'a>, &'static str>,
) -> Result<Output<'a>, Failure> {
    let (schema, description, strict) = match format {
        Format::Text => return Ok(Output::default()),
        Format::Json => {
            return Ok(Output {
                schema: None,
                instruction: Some(JSON_ONLY.into()),
            });
        }
        Format::Schema {
            schema,
            description,
            strict,
        } => (*schema, description.as_deref(), *strict),
    };
    let about =
        description.map(|description| format!("About the JSON that you reply with: {description}"));
    match fit(schema) {
        Ok(schema) => Ok(Output {
            schema: Some(schema),
            instruction: about,
        }),
        Err(obstacle) if strict => Err(unsupported(format_args!(
            "a strict output schema with {obstacle}"
        ))),
        Err(_) => {
            let instruction = format!(
                "{JSON_ONLY} It must fit this JSON Schema: {}\n{}",
                schema.json(),
                about.unwrap_or_default()
            );
            Ok(Output {
                schema: None,
                instruction: Some(instruction),
            })
        }
    }
}

fn stop_sequences<'a>(prompt: &'a Prompt<'_>, most: usize) -> Result<Json<'a>, Failure> {
    if prompt.stop.len() > most {
        return Err(unsupported(format_args!("more than {most} stop sequences")));
    }
    Ok(prompt.stop.iter().collect::<Json>().unless_empty())
}
