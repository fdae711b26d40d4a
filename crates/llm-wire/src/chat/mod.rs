//! OpenAI chat completions.

mod read;
mod write;

use crate::{
    Answer, RequestView, Shape, facts,
    format::{Flow, Format, Sink, StreamWriter, Unread},
    json::Object,
    openai, stored,
};

pub(super) struct Chat;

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
        let each = request
            .get::<u64>("max_completion_tokens")
            .or_else(|| request.get("max_tokens"))?;
        Some(each.saturating_mul(request.get("n").unwrap_or(1).max(1)))
    }

    fn shape(&self, request: &Object) -> Shape {
        facts::shape(request, &["response_format"])
    }

    fn uses_stored_state(&self, request: &Object) -> bool {
        stored::is_pointed_at(request, &["messages"])
    }

    fn uses_live_data(&self, request: &Object) -> bool {
        let model = request.value("model").text();
        request.raw("web_search_options").is_some()
            || request.raw("search_parameters").is_some()
            || facts::has_any(request, &["enable_search", "data_sources"])
            || request
                .raw("plugins")
                .is_some_and(|plugins| facts::mentions(plugins, "\"web\""))
            || [":online", "-search-", "sonar", "compound"]
                .iter()
                .any(|it| model.contains(it))
            || facts::has_hosted_tool(request, &["function", "custom"])
    }

    fn ask_for_usage(&self, request: &RequestView<'_>) -> Option<Object> {
        let mut edited = (request.streams() && !wants_usage(request))
            .then(|| request.json)??
            .clone();
        let mut options = edited
            .shared("stream_options")
            .as_ref()
            .map(Object::parse)
            .transpose()
            .ok()?
            .unwrap_or_default();
        options.set("include_usage", &true);
        edited.set_raw("stream_options", options.to_bytes());
        Some(edited)
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
        read::completion(body, true, sink)
    }

    fn read_event<'a>(&self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>> {
        read::completion(data, false, sink).map(|()| Flow::More)
    }

    fn write_whole(&self, request: &RequestView<'_>, answer: &Answer) -> Option<Vec<u8>> {
        Some(write::whole(request, answer))
    }

    fn stream_writer(&self, request: &RequestView<'_>) -> Option<Box<dyn StreamWriter>> {
        Some(write::stream(request, wants_usage(request)))
    }
}

fn wants_usage(request: &RequestView<'_>) -> bool {
    let options = request
        .json
        .and_then(|json| Object::parse(&json.shared("stream_options")?).ok());
    options.is_some_and(|options| options.get("include_usage") == Some(true))
}
