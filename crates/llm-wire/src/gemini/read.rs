use llm_core::{Failure, Kind, Usage};

use crate::{
    Api, Finish,
    answer::Delta,
    format::{Emit, Sink, Unread},
    lenient::{self, Each, Raw, members},
};

members! {
    struct Response<'a> {
        response_id | "responseId": Raw<'a>,
        model_version | "modelVersion": Raw<'a>,
        candidates: Option<Each<Candidate<'a>>>,
        prompt_feedback | "promptFeedback": Each<Feedback<'a>>,
        usage_metadata | "usageMetadata": Each<Tokens<'a>>,
        error: Raw<'a>,
    }
}

members! {
    struct Feedback<'a> {
        block_reason | "blockReason": Raw<'a>,
    }
}

members! {
    struct Candidate<'a> {
        index: Raw<'a>,
        content: Each<Content<'a>>,
        finish_reason | "finishReason": Raw<'a>,
        citation_metadata | "citationMetadata": Raw<'a>,
        grounding_metadata | "groundingMetadata": Raw<'a>,
        url_context_metadata | "urlContextMetadata": Raw<'a>,
        logprobs_result | "logprobsResult": Raw<'a>,
    }
}

members! {
    struct Content<'a> {
        parts: Each<Part<'a>>,
    }
}

members! {
    struct Part<'a> {
        text: Raw<'a>,
        thought: Raw<'a>,
        thought_signature | "thoughtSignature": Raw<'a>,
        function_call | "functionCall": Each<FunctionCall<'a>>,
        inline_data | "inlineData": Raw<'a>,
        file_data | "fileData": Raw<'a>,
        executable_code | "executableCode": Raw<'a>,
        code_execution_result | "codeExecutionResult": Raw<'a>,
        tool_call | "toolCall": Raw<'a>,
        tool_response | "toolResponse": Raw<'a>,
        _about | "partMetadata" | "videoMetadata" | "mediaResolution": Raw<'a>,
        ..unknown
    }
}

members! {
    struct FunctionCall<'a> {
        id: Raw<'a>,
        name: Raw<'a>,
        args: Raw<'a>,
    }
}

members! {
    struct Tokens<'a> {
        prompt_token_count | "promptTokenCount": Raw<'a>,
        tool_use_prompt_token_count | "toolUsePromptTokenCount": Raw<'a>,
        cached_content_token_count | "cachedContentTokenCount": Raw<'a>,
        candidates_token_count | "candidatesTokenCount": Raw<'a>,
        thoughts_token_count | "thoughtsTokenCount": Raw<'a>,
    }
}

/// Reads one response, or the list of chunks that a stream without `alt=sse` is.
pub(super) fn whole<'a>(body: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
    let is_list = body.trim_ascii_start().starts_with('[');
    let mut responses = Each::<Response>::default();
    lenient::parse(body, &mut responses)?;
    let says_nothing = |it: &Response| {
        it.candidates.is_none()
            && it.prompt_feedback.first().is_none()
            && it.usage_metadata.first().is_none()
    };
    if responses.iter().any(|it| it.error.is_said()) || responses.iter().all(says_nothing) {
        return Err(Unread::Error(body));
    }
    Ok(responses
        .iter()
        .try_for_each(|response| response.read(!is_list, sink))?)
}

pub(super) fn event<'a>(data: &'a str, sink: &mut Sink<'_>) -> Result<(), Unread<'a>> {
    let mut response = Response::default();
    lenient::parse_object(data, &mut response)?;
    if response.error.is_said() {
        Err(Unread::Error(data))
    } else {
        Ok(response.read(false, sink)?)
    }
}

/// What a `finishReason` means; `None` if the answer goes on.
pub(crate) fn finish(reason: &str) -> Result<Option<Finish>, Failure> {
    let failed =
        |kind| Err(Failure::from(kind).with_message(format!("the model stopped with {reason}")));
    Ok(Some(
        match reason.strip_prefix("IMAGE_").unwrap_or(reason) {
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
        },
    ))
}

impl Response<'_> {
    fn read(&self, whole: bool, sink: &mut Sink<'_>) -> Result<(), Failure> {
        sink(0, Delta::Id(&self.response_id.text()))?;
        sink(0, Delta::Model(&self.model_version.text()))?;
        if let Some(usage) = self
            .usage_metadata
            .first()
            .map(Tokens::usage)
            .filter(|usage| usage.total() > 0)
        {
            sink(0, Delta::Usage(usage))?;
        }
        for (position, candidate) in self.candidates.iter().flat_map(Each::iter).enumerate() {
            let index = candidate.index.index().unwrap_or(position);
            candidate.read(whole, &mut |delta| sink(index, delta))?;
        }
        if self
            .prompt_feedback
            .member(|feedback| feedback.block_reason)
            .is_said()
        {
            sink(0, Delta::Finish(Finish::Refused))?;
        }
        Ok(())
    }
}

impl Candidate<'_> {
    fn read(&self, whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let sources = self
            .citation_metadata
            .or(self.grounding_metadata)
            .or(self.url_context_metadata);
        if sources.or(self.logprobs_result).is_said() {
            emit(Delta::Extra)?;
        }
        self.content
            .iter()
            .flat_map(|content| content.parts.iter())
            .try_for_each(|part| part.read(emit))?;
        let finish = finish(&self.finish_reason.text())?.or(whole.then_some(Finish::Stop));
        finish.map_or(Ok(()), |finish| emit(Delta::Finish(finish)))
    }
}

impl Part<'_> {
    fn read(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let text = self.text.text();
        let (reasoning, text) = if self.thought.is_true() {
            (&*text, "")
        } else {
            ("", &*text)
        };
        emit(Delta::Reasoning(reasoning))?;
        // The signature seals the reasoning that led to this part.
        if self.thought_signature.is_said() {
            emit(Delta::signature(
                Api::Gemini,
                &self.thought_signature.text(),
                false,
            ))?;
        }
        emit(Delta::Text(text))?;
        if let Some(call) = self.function_call.first() {
            emit(Delta::ToolCall {
                key: None,
                id: &call.id.text(),
                name: &call.name.text(),
                freeform: false,
            })?;
            emit(Delta::Arguments {
                key: None,
                text: &call.args.text_or_json(),
            })?;
        }
        let hosted = self
            .executable_code
            .or(self.code_execution_result)
            .or(self.tool_call)
            .or(self.tool_response);
        let is_known = self.text.is_text() || self.function_call.first().is_some();
        match hosted.or(self.inline_data).or(self.file_data).is_said() {
            false if !self.unknown.is_said() => Ok(()),
            // A part holds one kind of content, so beside a known one this only describes it.
            false if is_known => emit(Delta::Extra),
            _ => emit(Delta::Other),
        }
    }
}

impl Tokens<'_> {
    fn usage(&self) -> Usage {
        let reasoning = self.thoughts_token_count.count();
        Usage {
            input: self
                .prompt_token_count
                .count()
                .saturating_add(self.tool_use_prompt_token_count.count()),
            cached_input: self.cached_content_token_count.count(),
            cache_write: 0,
            output: self
                .candidates_token_count
                .count()
                .saturating_add(reasoning),
            reasoning,
            ..Usage::default()
        }
    }
}
