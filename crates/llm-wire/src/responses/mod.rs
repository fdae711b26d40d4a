//! OpenAI Responses.

mod read;
mod write;

use llm_core::Failure;

use crate::{
    Answer, RequestView, Shape,
    compose::{NULL, event, object},
    facts,
    format::{Flow, Format, Sink, StreamWriter, Unread},
    json::Object,
    openai, stored,
};

pub(super) struct Responses;

/// The types of the tools that the caller runs, or that only choose among them.
const CALLERS_TOOLS: [&str; 7] = [
    "function",
    "custom",
    "namespace",
    "computer",
    "local_shell",
    "apply_patch",
    "tool_search",
];

impl Format for Responses {
    fn path(&self, _model: &str, _streams: bool) -> String {
        "/v1/responses".into()
    }

    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        _model: Option<&str>,
    ) -> String {
        openai::path_on_route(request, base, "/responses")
    }

    fn max_output_tokens(&self, request: &Object) -> Option<u64> {
        request.get("max_output_tokens")
    }

    fn shape(&self, request: &Object) -> Shape {
        let shape = facts::shape(request, &["text"]);
        // A hosted tool can meet the demand without any call for the caller.
        Shape {
            tool_required: shape.tool_required && !self.uses_live_data(request),
            ..shape
        }
    }

    fn uses_stored_state(&self, request: &Object) -> bool {
        // A background response is itself stored state, which the caller comes back for.
        facts::has_any(
            request,
            &[
                "previous_response_id",
                "conversation",
                "prompt",
                "background",
            ],
        ) || stored::is_an_item(request)
            || stored::is_pointed_at(request, &["input", "instructions", "tools"])
    }

    fn uses_live_data(&self, request: &Object) -> bool {
        facts::has_hosted_tool(request, &CALLERS_TOOLS)
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
        read::whole(body, &mut |delta| sink(0, delta))
    }

    fn read_event<'a>(&self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>> {
        read::event(data, &mut |delta| sink(0, delta))
    }

    fn write_whole(&self, request: &RequestView<'_>, answer: &Answer) -> Option<Vec<u8>> {
        Some(write::whole(request, answer))
    }

    fn stream_writer(&self, request: &RequestView<'_>) -> Option<Box<dyn StreamWriter>> {
        Some(write::stream(request))
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        // The spec's event is flat, but the SDK raises only on a nested `error`.
        let flat = object! { "code": failure.kind(), "message": failure.message(), "param": NULL, "sequence_number": 0 };
        event(out, "error", object! { ..flat, ..openai::error(failure) });
    }
}
