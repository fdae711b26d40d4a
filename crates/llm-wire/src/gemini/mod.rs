//! Gemini's `generateContent`. Its requests may name every member in camel case or in snake case.

mod path;
mod read;
mod request;
mod schema;
mod write;

use bytes::Bytes;
use llm_core::Failure;

use crate::{
    RequestView, Shape,
    blocks::{Block, BlockWriter, Dialect, Head},
    conversation::format::RequestFormat,
    facts,
    format::{AnswerFormat, Caller, EventReader, Format, Origin, Sink},
    json::{
        Object,
        compose::{self, WriteJson},
    },
    lenient::{Each, Raw, Read, members},
    output_cap::{self, CapMembers},
    read_error::ReadError,
    stored,
};

pub use self::path::whole_answer_target;
pub(crate) use self::read::finish;
pub(crate) struct Gemini;

members! {
    /// `generationConfig`, or the `thinkingConfig` in it.
    struct Generation<'a> {
        thinking_config | "thinkingConfig": Raw<'a>,
        include_thoughts | "includeThoughts": Raw<'a>,
        response_format | "responseFormat": Raw<'a>,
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

const CAP: CapMembers = CapMembers {
    caps: &["maxOutputTokens", "max_output_tokens"],
    counts: &["candidateCount", "candidate_count"],
};

/// The member that goes by either of `names`: its bytes, and what they say.
fn either<'a, T: Read<'a>>(request: &'a Object, names: [&str; 2]) -> Option<(Bytes, Each<T>)> {
    names
        .iter()
        .find_map(|name| Some((request.shared(name)?, request.value(name).each())))
}

members! {
    /// `responseFormat`, or the `text` in it.
    struct ResponseFormat<'a> {
        text: Raw<'a>,
        mime_type | "mimeType": Raw<'a>,
        schema: Raw<'a>,
    }
}

/// `Some` if `config`, whose text is `bytes`, demands JSON; with the schema if it gives one.
fn json_demand(bytes: &Bytes, config: &Generation<'_>) -> Option<Option<Bytes>> {
    let format = config.response_format.each::<ResponseFormat>();
    let text = format
        .iter()
        .map(|it| it.text)
        .fold(Raw::default(), Raw::or);
    let text = text.each::<ResponseFormat>();
    let mime_type = config.response_mime_type.or(text.member(|it| it.mime_type));
    if !matches!(&*mime_type.text(), "application/json" | "APPLICATION_JSON") {
        return None;
    }
    let schema = config.response_json_schema.or(text.member(|it| it.schema));
    let converted = || schema::to_json_schema(config.response_schema.json());
    Some(facts::slice(bytes, schema).or_else(converted))
}

fn has_tool(request: &Object, is_wanted: impl Fn(&str) -> bool) -> bool {
    let tools = request.value("tools");
    let mut found = false;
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
        let configs = GENERATION.iter().filter_map(|name| request.shared(name));
        configs
            .filter_map(|config| CAP.read(&Object::parse(&config).ok()?))
            .max()
    }

    fn lower_output_cap(&self, request: &mut Object, total: u64) -> bool {
        let lower = |config: &mut Object| {
            let cap = CAP.lower(config, total)?;
            for name in ["thinkingConfig", "thinking_config"] {
                output_cap::edit_member(config, name, |thinking| {
                    let names = ["thinkingBudget", "thinking_budget"];
                    output_cap::lower_thinking_budget(thinking, &names, cap);
                });
            }
            Some(cap)
        };
        let caps = GENERATION.map(|name| output_cap::edit_member(request, name, lower).flatten());
        caps.iter().any(Option::is_some)
    }

    fn shape(&self, request: &Object) -> Shape {
        let config = either::<Generation>(request, GENERATION);
        let demand = config.and_then(|(bytes, config)| json_demand(&bytes, config.first()?));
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
}

impl AnswerFormat for Gemini {
    fn requests(&self) -> Option<&'static dyn RequestFormat> {
        Some(&request::Requests)
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>> {
        read::whole(body, sink)
    }

    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        Some(Box::<read::Reader>::default())
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(write::DIALECT)
    }

    fn write_whole(&self, caller: &Caller<'_>, head: &Head, blocks: Vec<Block>) -> Option<Vec<u8>> {
        let whole = writer(caller).whole(head, blocks);
        if path::streams(caller.request.uri.path()) {
            return Some([b"[", &whole[..], b"]"].concat());
        }
        Some(whole)
    }

    fn block_writer(&self, caller: &Caller<'_>) -> Option<Box<dyn BlockWriter>> {
        Some(Box::new(writer(caller)))
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        write::error(failure).to_json()
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        compose::data(out, write::error(failure));
    }

    /// Google's SDKs raise on a comment line.
    fn keep_alive(&self) -> &'static [u8] {
        b"\n\n"
    }
}

fn writer(caller: &Caller<'_>) -> write::Writer {
    let asks_for_thoughts = |request| {
        let (_, config) = either::<Generation>(request, GENERATION)?;
        let thinking = config.member(|it| it.thinking_config).each::<Generation>();
        Some(thinking.member(|it| it.include_thoughts).is_true())
    };
    let is_translated = caller.origin == Origin::Translated;
    let shows_thoughts =
        !is_translated || caller.request.json.and_then(asks_for_thoughts) == Some(true);
    write::Writer::new(shows_thoughts, is_translated)
}
