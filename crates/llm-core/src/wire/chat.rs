//! OpenAI chat completions.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Flow, Format, Sink, StreamWriter, Unread};
use crate::{
    Answer, Failure, Finish, Kind, Request, Shape, Usage,
    answer::Delta,
    json::{self, Object, Text},
};

pub(super) struct Chat;

#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Tokens>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<usize>,
    #[serde(borrow, alias = "delta")]
    message: Option<Message<'a>>,
    finish_reason: Option<Text<'a>>,
    logprobs: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    index: Option<usize>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    arguments: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

fn read<'a>(json: &'a str, whole: bool, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
    let completion: Completion = serde_json::from_str(json)?;
    if completion.error.is_some() {
        return Err(Unread::Error(json));
    }
    if whole && completion.choices.is_none() {
        return Err(Unread::Malformed);
    }
    sink(0, Delta::Id(completion.id.as_deref().unwrap_or_default()))?;
    sink(0, Delta::Model(completion.model.as_deref().unwrap_or_default()))?;
    if let Some(tokens) = completion.usage {
        let (input, output) = (tokens.prompt_tokens.unwrap_or(0), tokens.completion_tokens.unwrap_or(0));
        sink(0, Delta::Usage(Usage { input, output, ..Usage::default() }))?;
    }
    for choice in completion.choices.iter().flatten() {
        let mut emit = |delta| sink(choice.index.unwrap_or(0), delta);
        if choice.logprobs.is_some() {
            emit(Delta::Extra)?;
        }
        if let Some(message) = &choice.message {
            message.reasoning_content.iter().try_for_each(|text| emit(Delta::Reasoning(text)))?;
            message.content.iter().try_for_each(|text| emit(Delta::Text(text)))?;
            message.refusal.iter().try_for_each(|text| emit(Delta::Refusal(text)))?;
            for ToolCall { index: key, id, function } in message.tool_calls.iter().flatten() {
                let Some(function) = function else { continue };
                let id = id.as_deref().unwrap_or_default();
                if let Some(name) = &function.name {
                    emit(Delta::ToolCall { key: *key, id, name, freeform: false })?;
                }
                function.arguments.iter().try_for_each(|text| emit(Delta::Arguments { key: *key, text }))?;
            }
        }
        match choice.finish_reason.as_deref() {
            None | Some("") if !whole => {}
            Some("length") => emit(Delta::Finish(Finish::Truncated))?,
            Some("content_filter") => emit(Delta::Finish(Finish::Refused))?,
            Some("error") => return Err(Failure::from(Kind::ServerError).into()),
            _ => emit(Delta::Finish(Finish::Stop))?,
        }
    }
    Ok(())
}

impl Format for Chat {
    fn path(&self, _model: &str, _streams: bool) -> String {
        "/v1/chat/completions".into()
    }

    fn path_on_route(&self, request: &Request, base: Option<&str>, _model: Option<&str>) -> String {
        base.map_or_else(
            || request.uri().path().into(),
            |base| [base.trim_end_matches('/'), "/chat/completions"].concat(),
        )
    }

    fn max_output_tokens(&self, request: &Object) -> Option<u64> {
        let each = request.get::<u64>("max_completion_tokens").or_else(|| request.get("max_tokens"))?;
        Some(each.saturating_mul(request.get("n").unwrap_or(1)))
    }

    fn shape(&self, request: &Object) -> Shape {
        let format = request.get::<Value>("response_format").unwrap_or_default();
        let text = |schema: &Value| (!schema.is_null()).then(|| Bytes::from(json::to_bytes(schema)));
        let tools = request.get::<Vec<Value>>("tools").unwrap_or_default();
        let strict = tools.iter().map(|tool| &tool["function"]).filter(|tool| tool["strict"] == true);
        Shape {
            json: format["type"] == "json_object" || format["type"] == "json_schema",
            schema: text(&format["json_schema"]["schema"]),
            strict_tools: strict
                .filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), text(&tool["parameters"])?)))
                .collect(),
            tool_required: request
                .get::<Value>("tool_choice")
                .is_some_and(|it| it == "required" || it.is_object()),
        }
    }

    fn uses_stored_state(&self, _request: &Object) -> bool {
        false
    }

    fn uses_live_data(&self, request: &Object) -> bool {
        request.raw("web_search_options").is_some()
    }

    fn prompt_prefix(&self, request: &Object) -> Option<Bytes> {
        let messages = request.raw("messages")?;
        Some(messages.slice(..messages.len().min(1024)))
    }

    fn ask_for_usage(&self, request: &Request) -> Option<Object> {
        let mut edited = request.json().ok().filter(|_| request.streams() && !wants_usage(request))?.clone();
        edited.set("stream_options", &json!({ "include_usage": true }));
        Some(edited)
    }

    fn read_whole<'a>(&self, body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
        read(body, true, sink)
    }

    fn read_event<'a>(&self, _name: &str, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, Unread<'a>> {
        if data.trim() == "[DONE]" { Ok(Flow::Done) } else { read(data, false, sink).map(|()| Flow::More) }
    }

    fn write_whole(&self, answer: &Answer) -> Option<Vec<u8>> {
        let message = json!({ "role": "assistant", "content": answer.text() });
        Some(json::to_bytes(&json!({
            "id": answer.id, "object": "chat.completion", "created": 0, "model": answer.model,
            "choices": [{ "index": 0, "message": message, "finish_reason": "stop" }],
        })))
    }

    fn stream_writer(&self, _request: &Request) -> Option<Box<dyn StreamWriter>> {
        Some(Box::new(Chunks))
    }

    fn write_error(&self, failure: &Failure) -> Vec<u8> {
        let kind = failure.kind();
        json::to_bytes(
            &json!({ "error": { "message": failure.message(), "type": kind, "param": null, "code": kind } }),
        )
    }

    fn write_error_event(&self, failure: &Failure, out: &mut Vec<u8>) {
        out.extend([&b"data: "[..], &self.write_error(failure), b"\n\n"].concat());
    }
}

fn wants_usage(request: &Request) -> bool {
    let options = request.json().ok().and_then(|json| json.get::<Value>("stream_options"));
    options.is_some_and(|options| options["include_usage"] == true)
}

struct Chunks;

fn chunk(out: &mut Vec<u8>, delta: Value, finish: Option<&str>) {
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
    out.extend(
        format!("data: {}\n\n", json!({ "object": "chat.completion.chunk", "choices": [choice] })).bytes(),
    );
}

impl StreamWriter for Chunks {
    fn write(&mut self, delta: &Delta<'_>, out: &mut Vec<u8>) {
        if let Delta::Text(text) = delta {
            chunk(out, json!({ "content": text }), None);
        }
    }

    fn finish(&mut self, _answer: &Answer, out: &mut Vec<u8>) {
        chunk(out, json!({}), Some("stop"));
        out.extend_from_slice(b"data: [DONE]\n\n");
    }
}
