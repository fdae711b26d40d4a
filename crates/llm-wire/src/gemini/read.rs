//! Reads Gemini's responses. The chunks of a stream have the same form as a whole one.

use llm_core::{Failure, Kind, Usage};

use crate::{
    Api, Finish, ToolCall,
    answer::Delta,
    bill,
    format::{Emit, EventReader, Flow, Sink},
    lenient::{self, Each, Raw, members},
    read_error::ReadError,
    signed,
};

members! {
    struct Response<'a> {
        candidates: Option<Each<Candidate<'a>>>,
        usage_metadata | "usageMetadata": Each<Tokens<'a>>,
        model_version | "modelVersion": Raw<'a>,
        response_id | "responseId": Raw<'a>,
        prompt_feedback | "promptFeedback": Each<Feedback<'a>>,
        error: Raw<'a>,
        _bookkeeping | "createTime": Raw<'a>,
        ..unknown
    }
}

members! {
    struct Feedback<'a> {
        block_reason | "blockReason": Raw<'a>,
        ..unknown
    }
}

members! {
    struct Candidate<'a> {
        content: Each<Content<'a>>,
        index: Raw<'a>,
        finish_reason | "finishReason": Raw<'a>,
        grounding_metadata | "groundingMetadata": Raw<'a>,
        citation_metadata | "citationMetadata": Raw<'a>,
        url_context_metadata | "urlContextMetadata": Raw<'a>,
        logprobs_result | "logprobsResult": Raw<'a>,
        _bookkeeping | "finishMessage" | "avgLogprobs" | "tokenCount": Raw<'a>,
        ..unknown
    }
}

members! {
    /// `groundingMetadata`, or one of its chunks.
    struct Grounding<'a> {
        web_search_queries | "webSearchQueries": Raw<'a>,
        grounding_chunks | "groundingChunks": Raw<'a>,
        maps: Raw<'a>,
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
        _bookkeeping | "partMetadata" | "videoMetadata" | "mediaResolution": Raw<'a>,
        ..unknown
    }
}

members! {
    struct FunctionCall<'a> {
        id: Raw<'a>,
        name: Raw<'a>,
        args: Raw<'a>,
        partial_args | "partialArgs": Raw<'a>,
        will_continue | "willContinue": Raw<'a>,
    }
}

members! {
    struct Tokens<'a> {
        prompt_token_count | "promptTokenCount": Raw<'a>,
        tool_use_prompt_token_count | "toolUsePromptTokenCount": Raw<'a>,
        cached_content_token_count | "cachedContentTokenCount": Raw<'a>,
        candidates_token_count | "candidatesTokenCount": Raw<'a>,
        thoughts_token_count | "thoughtsTokenCount": Raw<'a>,
        prompt_tokens_details | "promptTokensDetails": Each<Modality<'a>>,
        candidates_tokens_details | "candidatesTokensDetails": Each<Modality<'a>>,
        service_tier | "serviceTier" | "trafficType": Raw<'a>,
    }
}

members! {
    struct Modality<'a> {
        modality: Raw<'a>,
        token_count | "tokenCount": Raw<'a>,
    }
}

/// Reads the responses that make up one answer.
#[derive(Default)]
pub(super) struct Reader {
    /// Whether a response is the whole answer, which needs no finish reason to be complete.
    is_whole: bool,
    web_searches: u64,
    has_used_maps: bool,
    /// Whether a call is arriving in `partialArgs`, which only Vertex AI's own wire can carry.
    is_in_partial_call: bool,
}

/// Reads one response, or the list of chunks that a stream without `alt=sse` is.
pub(super) fn whole<'a>(body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>> {
    let mut responses = Each::<Response>::default();
    lenient::parse(body, &mut responses)?;
    let says_nothing = |it: &Response| {
        it.candidates.is_none()
            && it.prompt_feedback.first().is_none()
            && it.usage_metadata.first().is_none()
    };
    if responses.iter().all(says_nothing) {
        return Err(ReadError::Reported(body));
    }
    let mut reader = Reader {
        is_whole: !body.trim_ascii_start().starts_with('['),
        ..Reader::default()
    };
    responses
        .iter()
        .try_for_each(|it| reader.read_response(it, body, sink))
}

impl EventReader for Reader {
    fn read<'a>(&mut self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, ReadError<'a>> {
        let mut response = Response::default();
        lenient::parse_object(data, &mut response)?;
        self.read_response(&response, data, sink)?;
        Ok(Flow::More)
    }
}

/// What a `finishReason` means; `None` if the answer goes on.
pub(crate) fn finish(reason: &str) -> Result<Option<Finish>, Failure> {
    let failure =
        |kind| Failure::from(kind).with_message(format!("the model stopped with {reason}"));
    let finish = match reason.strip_prefix("IMAGE_").unwrap_or(reason) {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "MAX_TOKENS" | "CONTINUATION" => Finish::Truncated,
        "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "LANGUAGE" => {
            Finish::Refused
        }
        "ESCALATION" | "MODEL_ARMOR" | "PUP_LIMITED_DISABLED" => Finish::Refused,
        "UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" | "MISSING_THOUGHT_SIGNATURE" => {
            return Err(failure(Kind::InvalidOutput));
        }
        _ if reason.starts_with("MALFORMED_") => return Err(failure(Kind::InvalidOutput)),
        "OTHER" => return Err(failure(Kind::ServerError)),
        _ => Finish::Stop,
    };
    Ok(Some(finish))
}

impl Reader {
    /// Reads `response`, which is in the body or event `json`.
    fn read_response<'a>(
        &mut self,
        response: &Response<'_>,
        json: &'a str,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError<'a>> {
        let candidates = || response.candidates.iter().flat_map(Each::iter);
        let model = response.model_version.text();
        sink(0, Delta::Id(&response.response_id.text()))?;
        sink(0, Delta::Model(&model))?;
        for candidate in candidates() {
            self.note_fees(candidate, &model);
        }
        let usage = response.usage_metadata.first().map(Tokens::usage);
        if let Some(mut usage) = usage.filter(|usage| usage.total() > 0) {
            usage.web_searches = self.web_searches;
            usage.other_fees = self.has_used_maps.into();
            sink(0, Delta::Usage(usage))?;
        }
        if response.error.is_said() {
            return Err(ReadError::Reported(json));
        }
        let feedback = &response.prompt_feedback;
        if response
            .unknown
            .or(feedback.member(|it| it.unknown))
            .is_said()
        {
            sink(0, Delta::Extra)?;
        }
        for (position, candidate) in candidates().enumerate() {
            let index = candidate.index.index().unwrap_or(position);
            self.read_candidate(candidate, &mut |delta| sink(index, delta))?;
        }
        if feedback.member(|it| it.block_reason).is_said() {
            sink(0, Delta::Finish(Finish::Refused))?;
        }
        Ok(())
    }

    fn note_fees(&mut self, candidate: &Candidate<'_>, model: &str) {
        let grounding = candidate.grounding_metadata.each::<Grounding>();
        let queries = grounding.member(|it| it.web_search_queries).elements();
        let mut searches = queries.iter().filter(|query| query.is_said()).count() as u64;
        // Before Gemini 3, the fee is for the grounded prompt and not for each query.
        if model.contains("gemini-1") || model.contains("gemini-2") {
            searches = searches.min(1);
        }
        self.web_searches = self.web_searches.max(searches);
        let chunks = grounding
            .member(|it| it.grounding_chunks)
            .each::<Grounding>();
        self.has_used_maps |= chunks.iter().any(|chunk| chunk.maps.is_said());
    }

    fn read_candidate(
        &mut self,
        candidate: &Candidate<'_>,
        emit: &mut Emit<'_>,
    ) -> Result<(), Failure> {
        let sources = candidate.grounding_metadata.or(candidate.citation_metadata);
        let sources = sources.or(candidate.url_context_metadata);
        if sources.or(candidate.logprobs_result).is_said() {
            emit(Delta::Annotation)?;
        }
        if candidate.unknown.is_said() {
            emit(Delta::Extra)?;
        }
        for part in candidate.content.iter().flat_map(|it| it.parts.iter()) {
            self.read_part(part, emit)?;
        }
        let reason = candidate.finish_reason.text();
        if reason == "CONTINUATION" {
            emit(Delta::Paused)?;
        }
        match finish(&reason)? {
            Some(finish) => emit(Delta::Finish(finish)),
            None if self.is_whole => emit(Delta::Finish(Finish::Stop)),
            None => Ok(()),
        }
    }

    fn read_part(&mut self, part: &Part<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let text = part.text.text();
        if part.thought.is_true() {
            emit(Delta::Reasoning(&text))?;
            emit(Delta::Progress)?;
        }
        // The signature belongs to the reasoning that led to this part.
        read_signature(&part.thought_signature.text(), emit)?;
        if !part.thought.is_true() {
            emit(Delta::Text(&text))?;
        }
        if let Some(call) = part.function_call.first() {
            self.read_call(call, emit)?;
        }
        let code = part.executable_code.or(part.code_execution_result);
        if code.or(part.tool_call).or(part.tool_response).is_said() {
            return emit(Delta::HostedTool);
        }
        if part.inline_data.or(part.file_data).is_said() {
            return emit(Delta::Other);
        }
        if !part.unknown.is_said() {
            return Ok(());
        }
        // A part holds one kind of content, so beside a known one an unknown member only describes it.
        let is_known = part.text.is_text() || part.function_call.first().is_some();
        emit(if is_known { Delta::Extra } else { Delta::Other })
    }

    fn read_call(&mut self, call: &FunctionCall<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        if self.is_in_partial_call || call.will_continue.or(call.partial_args).is_said() {
            self.is_in_partial_call = call.will_continue.is_said();
            return emit(Delta::Other);
        }
        let arguments = call.args.text_or_json();
        emit(Delta::Call(ToolCall::new(
            call.id.text(),
            call.name.text(),
            arguments,
        )))
    }
}

fn read_signature(slot: &str, emit: &mut Emit<'_>) -> Result<(), Failure> {
    let signatures = match signed::open_thought_signature(slot) {
        Some(blocks) => blocks.into_iter().filter_map(|(it, _)| it).collect(),
        None => Vec::from_iter(signed::open(slot, Api::Gemini)),
    };
    signatures
        .into_iter()
        .map(Delta::Signature)
        .try_for_each(emit)
}

impl Tokens<'_> {
    fn usage(&self) -> Usage {
        let of_modality = |details: &Each<Modality>, name: &str| {
            let found = details.iter().find(|it| it.modality.text() == name);
            found.map_or(0, |it| it.token_count.count())
        };
        let prompt = self.prompt_token_count.count();
        let reasoning = self.thoughts_token_count.count();
        Usage {
            input: prompt.saturating_add(self.tool_use_prompt_token_count.count()),
            cached_input: self.cached_content_token_count.count(),
            audio_input: of_modality(&self.prompt_tokens_details, "AUDIO"),
            output: self
                .candidates_token_count
                .count()
                .saturating_add(reasoning),
            reasoning,
            audio_output: of_modality(&self.candidates_tokens_details, "AUDIO"),
            image_output: of_modality(&self.candidates_tokens_details, "IMAGE"),
            tier: bill::tier(self.service_tier),
            ..Usage::default()
        }
    }
}
