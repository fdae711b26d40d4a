//! OpenAI Responses.

mod item;
mod read;
mod request;
mod write;

use llm_core::{Failure, Kind};

use crate::{
    RequestView, Shape,
    blocks::{Block, BlockWriter, Dialect, Head},
    conversation::format::RequestFormat,
    facts,
    format::{AnswerFormat, Caller, EventReader, Format, Sink},
    json::Object,
    openai,
    output_cap::CapMembers,
    read_error::ReadError,
    stored,
};

const CAP: CapMembers = CapMembers {
    caps: &["max_output_tokens"],
    counts: &[],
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
        CAP.read(request)
    }

    fn lower_output_cap(&self, request: &mut Object, total: u64) -> bool {
        CAP.lower(request, total).is_some()
    }

    fn is_prewarm(&self, request: &Object) -> bool {
        openai::is_prewarm(request)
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
        let is_hosted = |tools| facts::has_hosted_tool(tools, &CALLERS_TOOLS);
        // The items `additional_tools` and `tool_search_output` declare tools along the way.
        let input = request.raw("input").unwrap_or_default();
        is_hosted(request.value("tools"))
            || (facts::mentions(input, "\"tools\"")
                && facts::any_at(request.value("input"), &["tools"], &is_hosted))
    }
}

impl AnswerFormat for Responses {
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
        Some(write::whole(head, &blocks))
    }

    fn block_writer(&self, _: &Caller<'_>) -> Option<Box<dyn BlockWriter>> {
        Some(Box::<write::Events>::default())
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        write::error_events(failure, out);
    }

    /// OpenAI reports an overflow in the stream, and Codex recognises it only there.
    fn reports_in_stream(&self, failure: &Failure) -> bool {
        failure.kind() == Kind::ContextTooLong
    }
}
