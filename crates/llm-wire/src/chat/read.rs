//! Reads chat completions, as OpenAI and the servers that imitate it write them.

use llm_core::{Failure, Kind};

use super::message::Message;
use crate::{
    Finish,
    answer::Delta,
    format::{Emit, EventReader, Flow, Sink},
    gemini,
    lenient::{self, Each, Raw, members},
    openai,
    read_error::ReadError,
};

members! {
    struct Completion<'a> {
        id: Raw<'a>,
        object: Raw<'a>,
        model: Raw<'a>,
        choices: Option<Each<Choice<'a>>>,
        usage: Raw<'a>,
        service_tier: Raw<'a>,
        error: Raw<'a>,
        citations: Raw<'a>,
        moderation: Raw<'a>,
        x_groq: Each<Groq<'a>>,
        _bookkeeping | "created" | "system_fingerprint" | "obfuscation" | "p" | "provider" | "request_id"
            | "timings" | "time_info" | "usage_breakdown" | "copilot_usage" | "cost": Raw<'a>,
        ..unknown
    }
}

members! {
    struct Groq<'a> {
        usage: Raw<'a>,
        error: Raw<'a>,
    }
}

members! {
    struct Choice<'a> {
        index: Raw<'a>,
        delta: Each<Message<'a>>,
        message: Each<Message<'a>>,
        finish_reason: Raw<'a>,
        logprobs: Raw<'a>,
        stop_reason | "matched_stop": Raw<'a>,
        error: Raw<'a>,
        _bookkeeping | "native_finish_reason": Raw<'a>,
        ..unknown
    }
}

/// Reads a whole completion, or the chunks of a stream.
#[derive(Default)]
pub(super) struct Reader {
    is_whole: bool,
    /// Whether the answer cites the web. The search has a fee, which most servers leave out of `usage`.
    has_searched: bool,
    /// Whether the latest chunk was the one that holds only the usage.
    is_at_usage: bool,
}

pub(super) fn whole<'a>(body: &'a str, sink: &mut Sink<'_>) -> Result<(), ReadError<'a>> {
    let mut reader = Reader {
        is_whole: true,
        ..Reader::default()
    };
    reader.read(body, sink).map(drop)
}

impl EventReader for Reader {
    fn read<'a>(&mut self, json: &'a str, sink: &mut Sink<'_>) -> Result<Flow, ReadError<'a>> {
        let mut completion = Completion::default();
        lenient::parse_object(json, &mut completion)?;
        let choices = || completion.choices.iter().flat_map(Each::iter);
        sink(0, Delta::Id(&completion.id.text()))?;
        sink(0, Delta::Model(&completion.model.text()))?;

        self.has_searched |= choices().any(|it| self.message(it).is_some_and(Message::cites_web));
        let usage = completion.usage.or(completion.x_groq.member(|it| it.usage));
        let usage = openai::usage(usage, completion.service_tier);
        self.is_at_usage = usage.is_some() && choices().next().is_none();
        if let Some(mut usage) = usage {
            usage.web_searches = usage.web_searches.max(self.has_searched.into());
            sink(0, Delta::Usage(usage))?;
        }

        let error = completion.error.or(completion.x_groq.member(|it| it.error));
        let owes_choices = self.is_whole || completion.object.text() == "error";
        if error.is_said()
            || choices().any(|choice| choice.error.is_said())
            || (completion.choices.is_none() && owes_choices)
        {
            return Err(ReadError::Reported(json));
        }
        if completion.citations.or(completion.moderation).is_said() {
            sink(0, Delta::Annotation)?;
        }
        if completion.unknown.is_said() {
            sink(0, Delta::Extra)?;
        }
        for (position, choice) in choices().enumerate() {
            let index = choice.index.index().filter(|_| !self.is_whole);
            let index = index.unwrap_or(position);
            self.read_choice(choice, &mut |delta| sink(index, delta))?;
        }
        Ok(Flow::More)
    }

    /// The usage comes only once the model is done, so with `[DONE]` after it nothing is missing.
    fn is_complete(&self) -> bool {
        self.is_at_usage
    }
}

impl Reader {
    /// Some servers send both: an empty delta beside a whole message, or the message so far beside a delta.
    fn message<'c, 'a>(&self, choice: &'c Choice<'a>) -> Option<&'c Message<'a>> {
        if self.is_whole {
            choice.message.first().or(choice.delta.first())
        } else {
            choice.delta.first().or(choice.message.first())
        }
    }

    fn read_choice(&self, choice: &Choice<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        if choice.logprobs.is_filled() {
            emit(Delta::Annotation)?;
        }
        if choice.unknown.is_said() {
            emit(Delta::Extra)?;
        }
        let message = self.message(choice);
        if let Some(message) = message {
            message.read(self.is_whole, emit)?;
        }
        // vLLM and SGLang name the stop sequence that matched. A number is the id of the model's own stop token.
        if choice.stop_reason.is_text() && choice.stop_reason.is_said() {
            emit(Delta::StopSequence(&choice.stop_reason.text()))?;
            emit(Delta::Extra)?;
        }
        let has_ended = self.is_whole || message.is_some_and(Message::ends_audio);
        match finish(&choice.finish_reason.text())? {
            Some(finish) => emit(Delta::Finish(finish)),
            None if has_ended => emit(Delta::Finish(Finish::Stop)),
            None => Ok(()),
        }
    }
}

/// What a `finish_reason` means; `None` if the answer goes on.
fn finish(reason: &str) -> Result<Option<Finish>, Failure> {
    let finish = match reason {
        "" | "null" => return Ok(None),
        "stop" | "tool_calls" => Finish::Stop,
        "length"
        | "model_length"
        | "max_tokens"
        | "model_context_window_exceeded"
        | "pause_turn" => Finish::Truncated,
        "refusal" | "sensitive" | "guardrail_intervened" => Finish::Refused,
        "error" | "network_error" => return Err(Kind::ServerError.into()),
        "insufficient_system_resource" => return Err(Kind::Overloaded.into()),
        "abort" | "aborted" => return Err(Kind::Interrupted.into()),
        _ if reason.starts_with("content_filter") => Finish::Refused,
        _ if reason.starts_with("malformed_") => return Err(Kind::InvalidOutput.into()),
        // Gemini's compatible endpoint passes its own reasons on, some after a colon.
        _ => return gemini::finish(reason.rsplit(' ').next().unwrap_or(reason)),
    };
    Ok(Some(finish))
}
