//! OpenAI chat completions.

mod message;
mod read;
pub(crate) mod request;
mod usage_option;
mod write;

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

pub(super) struct Chat;

const CAP: CapMembers = CapMembers {
    caps: &["max_completion_tokens", "max_tokens", "n_predict"],
    counts: &["n"],
};

/// Parts of the names of models that always search.
const SEARCHING_MODELS: [&str; 5] = [":online", "-search-", "deep-research", "sonar", "compound"];

impl Format for Chat {
    fn path(&self, _model: &str, _streams: bool) -> String {
        "/v1/chat/completions".into()
    }

    fn path_on_route(
        &self,
        request: &RequestView<'_>,
        base: Option<&str>,
        _model: Option<&str>,
    ) -> String {
        openai::path_on_route(request, base, "/chat/completions")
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
        facts::shape(request, &["response_format"])
    }

    fn uses_stored_state(&self, request: &Object) -> bool {
        let extra_body = request.raw("extra_body").unwrap_or_default();
        facts::mentions(extra_body, "\"cached_content\"")
            || stored::is_pointed_at(request, &["messages", "tools"])
    }

    fn uses_live_data(&self, request: &Object) -> bool {
        let model = request.value("model").text();
        let plugins = request.raw("plugins").unwrap_or_default();
        request.raw("web_search_options").is_some()
            || request.raw("search_parameters").is_some()
            || facts::has_any(request, &["enable_search", "data_sources"])
            || facts::mentions(plugins, "\"web\"")
            || SEARCHING_MODELS.iter().any(|it| model.contains(it))
            || facts::has_hosted_tool(request.value("tools"), &["function", "custom"])
    }

    fn ask_for_usage(&self, request: &RequestView<'_>) -> Option<Object> {
        usage_option::set(request.json.filter(|_| request.streams())?)
    }

    fn names_usage_option(&self, error: &[u8]) -> bool {
        usage_option::is_named_in(error)
    }
}

impl AnswerFormat for Chat {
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
        Some(writer(caller).whole(head, &blocks))
    }

    fn block_writer(&self, caller: &Caller<'_>) -> Option<Box<dyn BlockWriter>> {
        Some(Box::new(writer(caller)))
    }
}

fn writer(caller: &Caller<'_>) -> write::Writer {
    let request = caller.request.json;
    let has = |name| request.is_some_and(|request| facts::has_any(request, &[name]));
    let includes_usage = request.is_some_and(usage_option::is_set);
    write::Writer::new(includes_usage, has("functions") && !has("tools"))
}
