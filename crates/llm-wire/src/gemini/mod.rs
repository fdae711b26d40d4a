//! Gemini's `generateContent`. Its requests may name every member in camel case or in snake case.

mod path;
mod read;
mod schema;
mod write;

use bytes::Bytes;
use llm_core::Failure;

use crate::{
    Answer, RequestView, Shape, compose, facts,
    format::{Flow, Format, Sink, StreamWriter, Unread},
    json::{self, Object},
    lenient::{Each, Raw, Read, members},
    stored,
};

pub use self::path::whole_answer_target;
pub(crate) use self::read::finish;
pub(super) struct Gemini;

members! {
    struct Generation<'a> {
        max_output_tokens | "maxOutputTokens": Raw<'a>,
        candidate_count | "candidateCount": Raw<'a>,
        response_mime_type | "responseMimeType": Raw<'a>,
        response_schema | "responseSchema": Raw<'a>,
        response_json_schema | "responseJsonSchema" | "_responseJsonSchema": Raw<'a>,
    }
}

members! {
    struct ToolConfig<'a> {
        function_calling_config | "functionCallingConfig": Raw<'a>,
        mode: Raw<'a>,
    }
}

const GENERATION: [&str; 2] = ["generationConfig", "generation_config"];

/// The member that goes by either of `names`: its bytes, and what they say.
fn either<'a, T: Read<'a>>(request: &'a Object, names: [&str; 2]) -> Option<(Bytes, Each<T>)> {
    names
        .iter()
        .find_map(|name| Some((request.shared(name)?, request.value(name).each())))
}

fn has_tool(request: &Object, is_wanted: impl Fn(&str) -> bool) -> bool {
    let (tools, mut found) = (request.value("tools"), false);
    let mut look = |tool: Raw<'_>| {
        tool.visit_members(|kind, settings| {
            found |=
                settings.json() != "null" && is_wanted(&kind.replace('_', "").to_ascii_lowercase());
        });
    };
    if !tools.visit_items(&mut look) {
        look(tools);
    }
    found
}

impl Format for Gemini {
    fn path(&self, model: &str, streams: bool) -> String {
        path::usual(model, streams)
    }

    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        model: Option<&str>,
    ) -> String {
        path::on_route(request.uri.path(), base, model)
    }

    fn model_in_body(&self) -> bool {
        false
    }

    fn model(&self, request: &RequestView<'_>) -> Option<String> {
        path::model(request.uri.path())
    }

    fn streams(&self, request: &RequestView<'_>) -> bool {
        path::asks_for_events(request.uri)
    }

    fn max_output_tokens(&self, request: &Object) -> Option<u64> {
        let (_, config) = either::<Generation>(request, GENERATION)?;
        let config = config.first()?;
        Some(
            config
                .max_output_tokens
                .number()?
                .saturating_mul(config.candidate_count.count().max(1)),
        )
    }

    fn shape(&self, request: &Object) -> Shape {
        let demand = either::<Generation>(request, GENERATION).and_then(|(bytes, config)| {
            let config = config
                .first()
                .filter(|it| it.response_mime_type.text() == "application/json")?;
            let converted = || schema::to_json_schema(config.response_schema.json());
            Some(facts::slice(&bytes, config.response_json_schema).or_else(converted))
        });
        let tool_required = either::<ToolConfig>(request, ["toolConfig", "tool_config"])
            .is_some_and(|(_, config)| {
                let calling = config
                    .member(|it| it.function_calling_config)
                    .each::<ToolConfig>();
                calling
                    .member(|it| it.mode)
                    .text()
                    .eq_ignore_ascii_case("any")
            });
        Shape {
            json: demand.is_some(),
            schema: demand.flatten(),
            strict_tools: Vec::new(),
            tool_required,
        }
    }

    fn uses_stored_state(&self, request: &Object) -> bool {
        facts::has_any(request, &["cachedContent", "cached_content"])
            || stored::is_pointed_at(
                request,
                &[
                    "contents",
                    "systemInstruction",
                    "system_instruction",
                    "tools",
                ],
            )
            || has_tool(request, |kind| kind == "filesearch")
    }

    fn uses_live_data(&self, request: &Object) -> bool {
        has_tool(request, |kind| {
            !matches!(kind, "functiondeclarations" | "computeruse")
        })
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
        read::whole(body, sink)
    }

    fn read_event<'a>(&self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>> {
        read::event(data, sink).map(|()| Flow::More)
    }

    fn write_whole(&self, request: &RequestView<'_>, answer: &Answer) -> Option<Vec<u8>> {
        let whole = write::whole(request, answer);
        Some(if path::streams(request.uri.path()) {
            [b"[", &whole[..], b"]"].concat()
        } else {
            whole
        })
    }

    fn stream_writer(&self, request: &RequestView<'_>) -> Option<Box<dyn StreamWriter>> {
        Some(write::stream(request))
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        json::to_bytes(&write::error(failure))
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        compose::data(out, write::error(failure));
    }
}
