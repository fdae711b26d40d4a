//! Anthropic messages.

mod read;
mod write;

use http::{HeaderMap, HeaderName, HeaderValue};
use llm_core::Failure;

use crate::{
    Answer, Api, RequestView, Shape, compose, facts,
    format::{Flow, Format, Sink, StreamWriter, Unread},
    json::{self, Object},
    stored,
};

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
        request.get("max_tokens")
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
        facts::has_any(request, &["mcp_servers"]) || facts::has_hosted_tool(request, &CALLERS_TOOLS)
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
        read::whole(body, &mut |delta| sink(0, delta))
    }

    fn read_event<'a>(&self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>> {
        read::event(data, &mut |delta| sink(0, delta))
    }

    fn write_whole(&self, request: &RequestView<'_>, answer: &Answer) -> Option<Vec<u8>> {
        write::whole(request, answer)
    }

    fn stream_writer(&self, request: &RequestView<'_>) -> Option<Box<dyn StreamWriter>> {
        Some(write::stream(request))
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        use compose::object;
        json::to_bytes(&object! { "type": "error", ..write::error(failure) })
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        compose::event(out, "error", write::error(failure));
    }
}
