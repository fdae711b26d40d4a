//! Reads Anthropic's messages and their event streams.

use llm_core::{Failure, Kind, Tier, Usage};

use crate::{
    Api, Finish, Signature, ToolCall,
    answer::Delta,
    bill,
    format::{Emit, EventReader, Flow, Sink},
    lenient::{self, Each, Raw, members},
    read_error::ReadError,
    signed,
};

members! {
    struct Message<'a> {
        id: Raw<'a>,
        model: Raw<'a>,
        content: Each<Block<'a>>,
        stop_reason: Raw<'a>,
        stop_sequence: Raw<'a>,
        container: Raw<'a>,
        context_management: Raw<'a>,
        usage: Raw<'a>,
        error: Raw<'a>,
        _bookkeeping | "type" | "role" | "provider": Raw<'a>,
        ..unknown
    }
}

members! {
    struct Event<'a> {
        r#type: Raw<'a>,
        index: Raw<'a>,
        delta: Raw<'a>,
        message: Raw<'a>,
        content_block: Raw<'a>,
        incomplete: Raw<'a>,
        context_management: Raw<'a>,
        usage: Raw<'a>,
        error: Raw<'a>,
        _bookkeeping | "amazon-bedrock-invocationMetrics": Raw<'a>,
        ..unknown
    }
}

members! {
    /// A content block, or the `delta` of one.
    struct Block<'a> {
        r#type: Raw<'a>,
        text: Raw<'a>,
        thinking: Raw<'a>,
        partial_json: Raw<'a>,
        signature: Raw<'a>,
        data: Raw<'a>,
        id: Raw<'a>,
        name: Raw<'a>,
        input: Raw<'a>,
        caller: Raw<'a>,
        citations: Raw<'a>,
        to: Raw<'a>,
        _bookkeeping | "estimated_tokens": Raw<'a>,
        ..unknown
    }
}

members! {
    /// A `usage` member, or one of the objects in it.
    struct Tokens<'a> {
        input_tokens: Raw<'a>,
        output_tokens: Raw<'a>,
        cache_read_input_tokens: Raw<'a>,
        cache_creation_input_tokens: Raw<'a>,
        cache_creation: Raw<'a>,
        ephemeral_1h_input_tokens: Raw<'a>,
        output_tokens_details: Raw<'a>,
        thinking_tokens: Raw<'a>,
        server_tool_use: Raw<'a>,
        web_search_requests: Raw<'a>,
        service_tier: Raw<'a>,
        speed: Raw<'a>,
        inference_geo: Raw<'a>,
        iterations: Raw<'a>,
    }
}

pub(super) fn whole<'a>(body: &'a str, emit: &mut Emit<'_>) -> Result<(), ReadError<'a>> {
    let mut message = Message::default();
    lenient::parse_object(body, &mut message)?;
    message.read(message.usage, emit)?;
    let is_message = message.content.first().is_some() || message.stop_reason.is_said();
    if message.error.is_said() || !is_message {
        return Err(ReadError::Reported(body));
    }
    // A fallback block on the way may have named another model.
    emit(Delta::Model(&message.model.text()))?;
    Ok(message.read_stop(emit)?)
}

/// Reads the events of a stream.
#[derive(Default)]
pub(super) struct Reader {
    is_in_block: bool,
}

impl EventReader for Reader {
    fn read<'a>(&mut self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, ReadError<'a>> {
        let emit: &mut Emit = &mut |delta| sink(0, delta);
        let mut event = Event::default();
        lenient::parse_object(data, &mut event)?;
        let kind = event.r#type.text();
        if kind == "error" || event.error.is_said() {
            return Err(ReadError::Reported(data));
        }
        if event.unknown.is_said() || event.context_management.is_filled() {
            emit(Delta::Extra)?;
        }
        // Withheld thinking, a hosted tool's input and a compaction all show only as events of their block.
        if kind.starts_with("content_block_") {
            emit(Delta::Progress)?;
        }
        let index = event.index.index().unwrap_or(0);
        match &*kind {
            "content_block_delta" => {
                for delta in event.delta.each::<Block>().iter() {
                    delta.read_delta(index, emit)?;
                }
            }
            "content_block_start" => {
                self.is_in_block = true;
                emit(Delta::BlockStart)?;
                for block in event.content_block.each::<Block>().iter() {
                    block.read(Some(index), emit)?;
                }
            }
            "content_block_stop" => {
                self.is_in_block = false;
                if event.incomplete.is_true() {
                    emit(Delta::Withdrawal)?;
                }
            }
            "message_start" => {
                for message in event.message.each::<Message>().iter() {
                    message.read(message.usage, emit)?;
                }
            }
            "message_delta" => {
                let delta = event.delta.each::<Message>();
                let empty = Message::default();
                let delta = delta.first().unwrap_or(&empty);
                delta.read_head(event.usage, emit)?;
                if delta.stop_reason.is_said() {
                    delta.read_stop(emit)?;
                }
            }
            "message_stop" => return Ok(Flow::Done),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn is_complete(&self) -> bool {
        !self.is_in_block
    }
}

impl Message<'_> {
    fn read(&self, usage: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        self.read_head(usage, emit)?;
        self.content.iter().try_for_each(|it| it.read(None, emit))
    }

    fn read_head(&self, usage: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        emit(Delta::Id(&self.id.text()))?;
        emit(Delta::Model(&self.model.text()))?;
        if let Some(mut usage) = read_usage(usage) {
            // A container is billed by the time that it runs.
            usage.other_fees = self.container.is_said().into();
            emit(Delta::Usage(usage))?;
        }
        if self.container.or(self.unknown).is_said() || self.context_management.is_filled() {
            emit(Delta::Extra)?;
        }
        Ok(())
    }

    fn read_stop(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let reason = self.stop_reason.text();
        let finish = match &*reason {
            "max_tokens" | "model_context_window_exceeded" | "server_timeout" => Finish::Truncated,
            "pause_turn" | "compaction" => Finish::Truncated,
            "refusal" | "guardrail_intervened" | "content_filtered" => Finish::Refused,
            _ if reason == "schema_enforcement_failed" || reason.starts_with("malformed_") => {
                return Err(Failure::new(
                    Kind::InvalidOutput,
                    "the provider found the model's output malformed",
                ));
            }
            _ => Finish::Stop,
        };
        match &*reason {
            "" | "end_turn" | "tool_use" | "max_tokens" | "refusal" => {}
            "pause_turn" | "compaction" => emit(Delta::Paused)?,
            "stop_sequence" => emit(Delta::StopSequence(&self.stop_sequence.text()))?,
            // Written anew, the answer would give a less exact reason.
            _ => emit(Delta::Extra)?,
        }
        emit(Delta::Finish(finish))
    }
}

impl Block<'_> {
    /// Reads a whole block, or with an `index` the start of a streamed one.
    fn read(&self, index: Option<usize>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let caller = self.caller.each::<Block>().member(|it| it.r#type).text();
        if self.unknown.is_said() || !matches!(&*caller, "" | "direct") {
            emit(Delta::Extra)?;
        }
        if self.citations.is_said() {
            emit(Delta::Annotation)?;
        }
        match &*self.r#type.text() {
            "text" => emit(Delta::Text(&self.text.text())),
            "thinking" => {
                emit(Delta::Reasoning(&self.thinking.text()))?;
                self.read_signature(emit)
            }
            "redacted_thinking" => emit(Delta::Signature(Signature {
                signer: Api::Anthropic,
                value: self.data.text().into_owned(),
                redacted: true,
            })),
            "tool_use" => {
                // A stream starts every call with `{}`, and the real arguments follow.
                let is_placeholder = index.is_some() && !self.input.is_said();
                let input = if is_placeholder {
                    Raw::default()
                } else {
                    self.input
                };
                emit(Delta::Call(ToolCall {
                    index,
                    ..ToolCall::new(self.id.text(), self.name.text(), input.text_or_json())
                }))
            }
            // The provider's own fallback: what follows is another model's.
            "fallback" => {
                let model = self.to.each::<Message>().member(|to| to.model);
                emit(Delta::Model(&model.text()))?;
                emit(Delta::Extra)
            }
            "compaction" | "mcp_tool_listing" => emit(Delta::HostedTool),
            kind if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") => {
                emit(Delta::HostedTool)
            }
            _ => emit(Delta::Other),
        }
    }

    fn read_delta(&self, index: usize, emit: &mut Emit<'_>) -> Result<(), Failure> {
        match &*self.r#type.text() {
            "text_delta" => emit(Delta::Text(&self.text.text())),
            "thinking_delta" => emit(Delta::Reasoning(&self.thinking.text())),
            "input_json_delta" => emit(Delta::Arguments(index, &self.partial_json.text())),
            "signature_delta" => self.read_signature(emit),
            "citations_delta" => emit(Delta::Annotation),
            _ => emit(Delta::Extra),
        }
    }

    fn read_signature(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        match signed::open(&self.signature.text(), Api::Anthropic) {
            Some(signature) => emit(Delta::Signature(signature)),
            None => Ok(()),
        }
    }
}

fn read_usage(usage: Raw<'_>) -> Option<Usage> {
    let tokens = usage.each::<Tokens>();
    let tokens = tokens.first()?;
    // The top level leaves out compaction and the models that declined. One that wrote nothing is not billed.
    let iterations = tokens.iterations.each::<Tokens>();
    let iterations = iterations.iter().map(Tokens::counts);
    let billed: Usage = iterations.filter(|it| it.output > 0).sum();
    let tools = tokens.server_tool_use.each::<Tokens>();
    Some(Usage {
        web_searches: tools.member(|it| it.web_search_requests).count(),
        tier: tokens.tier(),
        billed_nano_usd: bill::billed_nano_usd(usage),
        ..tokens.counts().max(billed)
    })
}

impl Tokens<'_> {
    fn counts(&self) -> Usage {
        let cached_input = self.cache_read_input_tokens.count();
        let cache_write = self.cache_creation_input_tokens.count();
        let fresh = self.input_tokens.count();
        let writes = self.cache_creation.each::<Tokens>();
        let output = self.output_tokens_details.each::<Tokens>();
        Usage {
            input: fresh
                .saturating_add(cached_input)
                .saturating_add(cache_write),
            cached_input,
            cache_write,
            cache_write_1h: writes.member(|it| it.ephemeral_1h_input_tokens).count(),
            output: self.output_tokens.count(),
            reasoning: output.member(|it| it.thinking_tokens).count(),
            ..Usage::default()
        }
    }

    fn tier(&self) -> Tier {
        let stated = [self.speed, self.service_tier].map(bill::tier);
        let special = stated.into_iter().find(|tier| *tier != Tier::Standard);
        // Inference that is pinned to a region has a rate of its own.
        let is_pinned = !matches!(&*self.inference_geo.text(), "" | "global" | "not_available");
        special.unwrap_or(if is_pinned {
            Tier::Other
        } else {
            Tier::Standard
        })
    }
}
