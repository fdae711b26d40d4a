//! Anthropic messages.

mod read;
pub(crate) mod request;
mod write;

use http::{HeaderMap, HeaderName, HeaderValue};
use llm_core::Failure;

use crate::{
    Api, RequestView, Shape,
    blocks::{Block, BlockWriter, Dialect, Head},
    conversation::format::RequestFormat,
    facts,
    format::{AnswerFormat, Caller, EventReader, Format, Sink},
    json::{
        Object,
        compose::{self, WriteJson, object},
    },
    output_cap::{self, CapMembers},
    read_error::ReadError,
    stored,
};

const CAP: CapMembers = CapMembers {
    caps: &["max_tokens"],
    counts: &[],
};

/// Where a message can define a tool: in a `tool_addition` block, or in a compaction that sums such blocks up.
const TOOLS_IN_MESSAGES: [&[&str]; 2] = [
    &["content", "tool", "definition"],
    &["content", "tool_changes", "tool", "definition"],
];

pub(super) struct Messages;

/// The types of the tools that the caller runs, or that only choose among them.
const CALLERS_TOOLS: [&str; 7] = [
    "custom",
    "bash_",
    "browser_",
    "computer_",
    "memory_",
    "text_editor_",
    "tool_search_",
];

impl Format for Messages {
    fn path(&self, _model: &str, _streams: bool) -> String {
        "/v1/messages".into()
    }

    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        _model: Option<&str>,
    ) -> String {
        base.map_or_else(
            || request.uri.path().into(),
            |base| crate::join_path(base, "/v1/messages"),
        )
    }

    fn complete_headers(&self, headers: &mut HeaderMap) {
        const VERSION: HeaderName = HeaderName::from_static(Api::ANTHROPIC_VERSION.0);
        headers
            .entry(VERSION)
            .or_insert(HeaderValue::from_static(Api::ANTHROPIC_VERSION.1));
    }

    fn max_output_tokens(&self, request: &Object) -> Option<u64> {
        CAP.read(request)
    }

    fn lower_output_cap(&self, request: &mut Object, total: u64) -> bool {
        let Some(cap) = CAP.lower(request, total) else {
            return false;
        };
        output_cap::edit_member(request, "thinking", |thinking| {
            output_cap::lower_thinking_budget(thinking, &["budget_tokens"], cap);
        });
        true
    }

    fn is_prewarm(&self, request: &Object) -> bool {
        CAP.read(request) == Some(0)
    }

    fn shape(&self, request: &Object) -> Shape {
        let shape = facts::shape(request, &["output_config", "output_format"]);
        // A hosted tool can meet the demand without any call for the caller.
        Shape {
            tool_required: shape.tool_required && !self.uses_live_data(request),
            ..shape
        }
    }

    fn uses_stored_state(&self, request: &Object) -> bool {
        facts::has_any(request, &["container", "thread"])
            || request
                .raw("resumption")
                .is_some_and(|it| facts::mentions(it, "\"token\""))
            || stored::is_pointed_at(request, &["messages", "system", "tools"])
    }

    fn uses_live_data(&self, request: &Object) -> bool {
        let is_hosted = |tools| facts::has_hosted_tool(tools, &CALLERS_TOOLS);
        let messages = request.raw("messages").unwrap_or_default();
        let is_added = |path: &&[&str]| facts::any_at(request.value("messages"), path, &is_hosted);
        facts::has_any(request, &["mcp_servers"])
            || is_hosted(request.value("tools"))
            || (facts::mentions(messages, "\"tool_addition\"")
                && TOOLS_IN_MESSAGES.iter().any(is_added))
    }
}

impl AnswerFormat for Messages {
    fn requests(&self) -> Option<&'static dyn RequestFormat> {
        Some(&request::Requests)
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>> {
        read::whole(body, &mut |delta| sink(0, delta))
    }

    fn event_reader(&self) -> Option<Box<dyn EventReader>> {
        Some(Box::<read::Reader>::default())
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(write::DIALECT)
    }

    fn write_whole(&self, _: &Caller<'_>, head: &Head, blocks: Vec<Block>) -> Option<Vec<u8>> {
        write::whole(head, blocks)
    }

    fn block_writer(&self, _: &Caller<'_>) -> Option<Box<dyn BlockWriter>> {
        Some(Box::new(write::Events))
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        object! { "type": "error", ..write::error(failure) }.to_json()
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        compose::event(out, "error", write::error(failure));
    }

    fn keep_alive(&self) -> &'static [u8] {
        b"event: ping\ndata: {\"type\": \"ping\"}\n\n"
    }
}
