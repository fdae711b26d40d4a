use llm_core::{Failure, Kind, Usage};

use crate::{
    Api, Finish,
    answer::Delta,
    format::{Emit, Flow, Unread},
    lenient::{self, Each, Raw, members},
    signed,
};

members! {
    struct Message<'a> {
        id: Raw<'a>,
        model: Raw<'a>,
        content: Each<Block<'a>>,
        stop_reason: Raw<'a>,
        stop_sequence: Raw<'a>,
        stop_details: Raw<'a>,
        container: Raw<'a>,
        usage: Raw<'a>,
        error: Raw<'a>,
    }
}

members! {
    struct Event<'a> {
        r#type: Raw<'a>,
        index: Raw<'a>,
        delta: Each<Block<'a>>,
        message: Raw<'a>,
        content_block: Raw<'a>,
        usage: Raw<'a>,
        error: Raw<'a>,
    }
}

members! {
    /// A content block, or the `delta` of a block or of the message.
    struct Block<'a> {
        r#type: Raw<'a>,
        text: Raw<'a>,
        citations: Raw<'a>,
        thinking: Raw<'a>,
        signature: Raw<'a>,
        data: Raw<'a>,
        id: Raw<'a>,
        name: Raw<'a>,
        input: Raw<'a>,
        partial_json: Raw<'a>,
        to: Raw<'a>,
        stop_reason: Raw<'a>,
        stop_sequence: Raw<'a>,
    }
}

members! {
    struct Tokens<'a> {
        input_tokens: Raw<'a>,
        output_tokens: Raw<'a>,
        cache_read_input_tokens: Raw<'a>,
        cache_creation_input_tokens: Raw<'a>,
        output_tokens_details: Raw<'a>,
        thinking_tokens: Raw<'a>,
        iterations: Raw<'a>,
    }
}

pub(super) fn whole<'a>(body: &'a str, emit: &mut Emit<'_>) -> Result<(), Unread<'a>> {
    let mut message = Message::default();
    lenient::parse_object(body, &mut message)?;
    if message.error.is_said()
        || (message.content.first().is_none() && !message.stop_reason.is_said())
    {
        return Err(Unread::Error(body));
    }
    message.read(emit)?;
    // A fallback block on the way may have named another model.
    emit(Delta::Model(&message.model.text()))?;
    Ok(stop(
        &message.stop_reason.text(),
        message.stop_sequence.or(message.stop_details),
        emit,
    )?)
}

pub(super) fn event<'a>(data: &'a str, emit: &mut Emit<'_>) -> Result<Flow, Unread<'a>> {
    let mut event = Event::default();
    lenient::parse_object(data, &mut event)?;
    let key = Some(event.index.index().unwrap_or(0));
    match &*event.r#type.text() {
        _ if event.error.is_said() => return Err(Unread::Error(data)),
        "content_block_delta" => event
            .delta
            .iter()
            .try_for_each(|delta| delta.read_delta(key, emit))?,
        "content_block_start" => event
            .content_block
            .each::<Block>()
            .iter()
            .try_for_each(|it| it.read(key, emit))?,
        "message_start" => event
            .message
            .each::<Message>()
            .iter()
            .try_for_each(|it| it.read(emit))?,
        "message_delta" => {
            usage(event.usage, emit)?;
            if let Some(delta) = event
                .delta
                .first()
                .filter(|delta| delta.stop_reason.is_said())
            {
                stop(&delta.stop_reason.text(), delta.stop_sequence, emit)?;
            }
        }
        "message_stop" => return Ok(Flow::Done),
        "error" => return Err(Unread::Error(data)),
        _ => {}
    }
    Ok(Flow::More)
}

impl Message<'_> {
    fn read(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        emit(Delta::Id(&self.id.text()))?;
        emit(Delta::Model(&self.model.text()))?;
        usage(self.usage, emit)?;
        if self.container.is_said() {
            emit(Delta::Extra)?;
        }
        self.content
            .iter()
            .try_for_each(|block| block.read(None, emit))
    }
}

impl Block<'_> {
    /// Reads a whole block, or with a `key` the start of a streamed one.
    fn read(&self, key: Option<usize>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        match &*self.r#type.text() {
            "text" => {
                emit(Delta::Text(&self.text.text()))?;
                if self.citations.is_said() {
                    emit(Delta::Extra)
                } else {
                    Ok(())
                }
            }
            "thinking" => {
                emit(Delta::Reasoning(&self.thinking.text()))?;
                self.read_signature(emit)
            }
            "redacted_thinking" => emit(Delta::signature(Api::Anthropic, &self.data.text(), true)),
            "tool_use" => {
                emit(Delta::ToolCall {
                    key,
                    id: &self.id.text(),
                    name: &self.name.text(),
                    freeform: false,
                })?;
                // A stream starts every call with `{}`, and the real arguments follow.
                let is_placeholder =
                    key.is_some() && self.input.json().trim_matches(['{', '}', ' ']).is_empty();
                if is_placeholder {
                    Ok(())
                } else {
                    emit(Delta::Arguments {
                        key,
                        text: &self.input.text_or_json(),
                    })
                }
            }
            // The provider's own fallback: what follows is another model's.
            "fallback" => {
                emit(Delta::Model(
                    &self.to.each::<Message>().member(|to| to.model).text(),
                ))?;
                emit(Delta::Extra)
            }
            _ => emit(Delta::Other),
        }
    }

    fn read_delta(&self, key: Option<usize>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        match &*self.r#type.text() {
            "text_delta" => emit(Delta::Text(&self.text.text())),
            "thinking_delta" => emit(Delta::Reasoning(&self.thinking.text())),
            "input_json_delta" => emit(Delta::Arguments {
                key,
                text: &self.partial_json.text(),
            }),
            "signature_delta" => self.read_signature(emit),
            _ => emit(Delta::Extra),
        }
    }

    fn read_signature(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let signature = self.signature.text();
        signed::read_thinking_signature(&signature).map_or(Ok(()), |(signer, value)| {
            emit(Delta::signature(signer, value, false))
        })
    }
}

fn stop(reason: &str, detail: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
    let finish = match reason {
        "max_tokens" | "model_context_window_exceeded" | "server_timeout" | "pause_turn" => {
            Finish::Truncated
        }
        "refusal" | "guardrail_intervened" | "content_filtered" => Finish::Refused,
        _ if reason == "schema_enforcement_failed" || reason.starts_with("malformed_") => {
            return Err(Failure::new(
                Kind::InvalidOutput,
                "the provider found the model's output malformed",
            ));
        }
        _ => Finish::Stop,
    };
    if detail.is_said()
        || !matches!(
            reason,
            "" | "end_turn" | "tool_use" | "max_tokens" | "refusal"
        )
    {
        emit(Delta::Extra)?;
    }
    emit(Delta::Finish(finish))
}

fn usage(usage: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
    let tokens = usage.each::<Tokens>();
    let Some(tokens) = tokens.first() else {
        return Ok(());
    };
    // The top level leaves out compaction and the models that declined. One that wrote nothing is not billed.
    let iterations = tokens.iterations.each::<Tokens>();
    let billed: Usage = iterations
        .iter()
        .map(Tokens::usage)
        .filter(|usage| usage.output > 0)
        .sum();
    emit(Delta::Usage(tokens.usage().combine(billed, u64::max)))
}

impl Tokens<'_> {
    fn usage(&self) -> Usage {
        let (cached_input, cache_write) = (
            self.cache_read_input_tokens.count(),
            self.cache_creation_input_tokens.count(),
        );
        Usage {
            input: self
                .input_tokens
                .count()
                .saturating_add(cached_input)
                .saturating_add(cache_write),
            cached_input,
            cache_write,
            output: self.output_tokens.count(),
            reasoning: self
                .output_tokens_details
                .each::<Tokens>()
                .member(|it| it.thinking_tokens)
                .count(),
            ..Usage::default()
        }
    }
}
