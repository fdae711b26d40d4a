use serde::Deserialize;

use crate::{
    Api, Failure, Finish, Kind, Usage,
    answer::Delta,
    wire::{
        Emit, Sink, Unread,
        lenient::{self, Each, Raw},
    },
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    response_id: Raw<'a>,
    model_version: Raw<'a>,
    candidates: Option<Each<Candidate<'a>>>,
    prompt_feedback: Each<Feedback<'a>>,
    usage_metadata: Each<Tokens<'a>>,
    error: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Feedback<'a> {
    #[serde(borrow)]
    block_reason: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    index: Raw<'a>,
    content: Each<Content<'a>>,
    finish_reason: Raw<'a>,
    citation_metadata: Raw<'a>,
    grounding_metadata: Raw<'a>,
    url_context_metadata: Raw<'a>,
    logprobs_result: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Each<Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Raw<'a>,
    thought: Raw<'a>,
    thought_signature: Raw<'a>,
    function_call: Each<FunctionCall<'a>>,
    inline_data: Raw<'a>,
    file_data: Raw<'a>,
    executable_code: Raw<'a>,
    code_execution_result: Raw<'a>,
    tool_call: Raw<'a>,
    tool_response: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionCall<'a> {
    #[serde(borrow)]
    id: Raw<'a>,
    name: Raw<'a>,
    args: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens<'a> {
    #[serde(borrow)]
    prompt_token_count: Raw<'a>,
    tool_use_prompt_token_count: Raw<'a>,
    cached_content_token_count: Raw<'a>,
    candidates_token_count: Raw<'a>,
    thoughts_token_count: Raw<'a>,
}

/// Reads one response, or the list of chunks that a stream without `alt=sse` is.
pub(super) fn whole<'a>(body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
    let is_list = body.trim_ascii_start().starts_with('[');
    let responses: Each<Response> = serde_json::from_str(body)?;
    let says_nothing = |it: &Response| {
        it.candidates.is_none() && it.prompt_feedback.first().is_none() && it.usage_metadata.first().is_none()
    };
    if responses.iter().any(|it| it.error.is_said()) || responses.iter().all(says_nothing) {
        return Err(Unread::Error(body));
    }
    Ok(responses.iter().try_for_each(|response| response.read(!is_list, sink))?)
}

pub(super) fn event<'a>(data: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
    let response: Response = lenient::parse(data)?;
    if response.error.is_said() { Err(Unread::Error(data)) } else { Ok(response.read(false, sink)?) }
}

/// What a `finishReason` means; `None` if the answer goes on.
pub(in crate::wire) fn finish(reason: &str) -> Result<Option<Finish>, Failure> {
    let failed = |kind| Err(Failure::from(kind).with_message(format!("the model stopped with {reason}")));
    Ok(Some(match reason.strip_prefix("IMAGE_").unwrap_or(reason) {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "MAX_TOKENS" | "CONTINUATION" => Finish::Truncated,
        "SAFETY"
        | "RECITATION"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "LANGUAGE"
        | "ESCALATION"
        | "MODEL_ARMOR"
        | "PUP_LIMITED_DISABLED" => Finish::Refused,
        "UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" | "MISSING_THOUGHT_SIGNATURE" => {
            return failed(Kind::InvalidOutput);
        }
        _ if reason.starts_with("MALFORMED_") => return failed(Kind::InvalidOutput),
        "OTHER" => return failed(Kind::ServerError),
        _ => Finish::Stop,
    }))
}

impl Response<'_> {
    fn read(&self, whole: bool, sink: &mut Sink<'_>) -> Result<(), Failure> {
        sink(0, Delta::Id(&self.response_id.text()))?;
        sink(0, Delta::Model(&self.model_version.text()))?;
        if let Some(usage) = self.usage_metadata.first().map(Tokens::usage).filter(|usage| usage.total() > 0)
        {
            sink(0, Delta::Usage(usage))?;
        }
        for (position, candidate) in self.candidates.iter().flat_map(Each::iter).enumerate() {
            let index = candidate.index.index().unwrap_or(position);
            candidate.read(whole, &mut |delta| sink(index, delta))?;
        }
        if self.prompt_feedback.member(|feedback| feedback.block_reason).is_said() {
            sink(0, Delta::Finish(Finish::Refused))?;
        }
        Ok(())
    }
}

impl Candidate<'_> {
    fn read(&self, whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let sources = self.citation_metadata.or(self.grounding_metadata).or(self.url_context_metadata);
        if sources.or(self.logprobs_result).is_said() {
            emit(Delta::Extra)?;
        }
        self.content.iter().flat_map(|content| content.parts.iter()).try_for_each(|part| part.read(emit))?;
        let finish = finish(&self.finish_reason.text())?.or(whole.then_some(Finish::Stop));
        finish.map_or(Ok(()), |finish| emit(Delta::Finish(finish)))
    }
}

impl Part<'_> {
    fn read(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let text = self.text.text();
        let (reasoning, text) = if self.thought.is_true() { (&*text, "") } else { ("", &*text) };
        emit(Delta::Reasoning(reasoning))?;
        // The signature seals the reasoning that led to this part.
        if self.thought_signature.is_said() {
            emit(Delta::signature(Api::Gemini, &self.thought_signature.text(), false))?;
        }
        emit(Delta::Text(text))?;
        if let Some(call) = self.function_call.first() {
            emit(Delta::ToolCall {
                key: None,
                id: &call.id.text(),
                name: &call.name.text(),
                freeform: false,
            })?;
            emit(Delta::Arguments { key: None, text: &call.args.text_or_json() })?;
        }
        let hosted =
            self.executable_code.or(self.code_execution_result).or(self.tool_call).or(self.tool_response);
        if hosted.or(self.inline_data).or(self.file_data).is_said() { emit(Delta::Other) } else { Ok(()) }
    }
}

impl Tokens<'_> {
    fn usage(&self) -> Usage {
        let reasoning = self.thoughts_token_count.count();
        Usage {
            input: self.prompt_token_count.count().saturating_add(self.tool_use_prompt_token_count.count()),
            cached_input: self.cached_content_token_count.count(),
            cache_write: 0,
            output: self.candidates_token_count.count().saturating_add(reasoning),
            reasoning,
        }
    }
}
