use llm_core::{Failure, Kind};
use serde::de::IgnoredAny;

use crate::{
    Api, Finish,
    answer::Delta,
    format::{Emit, Sink, Unread},
    gemini,
    lenient::{self, Each, Raw, members},
    openai, signed,
};

members! {
    struct Completion<'a> {
        id: Raw<'a>,
        object: Raw<'a>,
        model: Raw<'a>,
        choices: Option<Each<Choice<'a>>>,
        usage: Raw<'a>,
        error: Raw<'a>,
        citations: Raw<'a>,
        x_groq: Each<Groq<'a>>,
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
        message: Each<Message<'a>>,
        delta: Each<Message<'a>>,
        finish_reason: Raw<'a>,
        logprobs: Raw<'a>,
        error: Raw<'a>,
    }
}

members! {
    struct Message<'a> {
        role: Raw<'a>,
        content: Raw<'a>,
        refusal: Raw<'a>,
        reasoning: Raw<'a>,
        reasoning_content: Raw<'a>,
        reasoning_details: Raw<'a>,
        tool_calls: Raw<'a>,
        function_call: Raw<'a>,
        extra_content: Raw<'a>,
        annotations: Raw<'a>,
        audio: Raw<'a>,
        images: Raw<'a>,
    }
}

members! {
    /// An entry of `reasoning_details`, or of a `content` that is a list.
    struct Entry<'a> {
        r#type: Raw<'a>,
        text: Raw<'a>,
        thinking: Raw<'a>,
        refusal: Raw<'a>,
        signature: Raw<'a>,
        data: Raw<'a>,
        format: Raw<'a>,
    }
}

members! {
    struct ToolCall<'a> {
        index: Raw<'a>,
        id: Raw<'a>,
        function: Each<Function<'a>>,
        custom: Each<Function<'a>>,
        extra_content: Raw<'a>,
    }
}

members! {
    struct Function<'a> {
        name: Raw<'a>,
        arguments: Raw<'a>,
        input: Raw<'a>,
    }
}

members! {
    struct ExtraContent<'a> {
        google: Raw<'a>,
        thought_signature: Raw<'a>,
    }
}

/// Reads a `whole` completion, or one chunk.
pub(super) fn completion<'a>(
    json: &'a str,
    whole: bool,
    sink: &mut Sink<'_>,
) -> Result<(), Unread<'a>> {
    let mut completion = Completion::default();
    lenient::parse_object(json, &mut completion)?;
    let choices = || completion.choices.iter().flat_map(Each::iter);
    if completion
        .error
        .or(completion.x_groq.member(|groq| groq.error))
        .is_said()
        || choices().any(|choice| choice.error.is_said())
        || (completion.choices.is_none() && (whole || completion.object.text() == "error"))
    {
        return Err(Unread::Error(json));
    }
    sink(0, Delta::Id(&completion.id.text()))?;
    sink(0, Delta::Model(&completion.model.text()))?;
    if let Some(usage) = openai::usage(
        completion
            .usage
            .or(completion.x_groq.member(|groq| groq.usage)),
    ) {
        sink(0, Delta::Usage(usage))?;
    }
    for (position, choice) in choices().enumerate() {
        let index = choice.index.index().filter(|_| !whole).unwrap_or(position);
        let emit: &mut Emit = &mut |delta| sink(index, delta);
        if choice.logprobs.or(completion.citations).is_said() {
            emit(Delta::Extra)?;
        }
        // Some servers send both: an empty delta beside a whole message, or the message so far beside a delta.
        let (own, other) = if whole {
            (&choice.message, &choice.delta)
        } else {
            (&choice.delta, &choice.message)
        };
        if let Some(message) = own.first().or(other.first()) {
            message.read(whole, emit)?;
        }
        if let Some(finish) =
            finish(&choice.finish_reason.text())?.or(whole.then_some(Finish::Stop))
        {
            emit(Delta::Finish(finish))?;
        }
    }
    Ok(())
}

fn finish(reason: &str) -> Result<Option<Finish>, Failure> {
    Ok(Some(match reason {
        "" | "null" => return Ok(None),
        "stop" | "tool_calls" => Finish::Stop,
        "length" | "model_length" | "max_tokens" => Finish::Truncated,
        "refusal" | "sensitive" | "guardrail_intervened" => Finish::Refused,
        "error" | "network_error" => return Err(Kind::ServerError.into()),
        "insufficient_system_resource" => return Err(Kind::Overloaded.into()),
        "abort" | "aborted" => return Err(Kind::Interrupted.into()),
        _ if reason.starts_with("content_filter") => Finish::Refused,
        _ if reason.starts_with("malformed_") => return Err(Kind::InvalidOutput.into()),
        // Gemini's compatible endpoint passes its own reasons on, some after a colon.
        _ => return gemini::finish(reason.rsplit(' ').next().unwrap_or(reason)),
    }))
}

impl Message<'_> {
    fn read(&self, whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        self.read_reasoning(whole, emit)?;
        google_signature(self.extra_content, emit)?;
        if self.content.is_said() || self.role.is_said() {
            content(self.content, emit)?;
        }
        if self.refusal.is_said() {
            emit(Delta::Refusal(&self.refusal.text()))?;
        }
        for call in self.tool_calls.each::<ToolCall>().iter() {
            call.read(whole, emit)?;
        }
        if self.function_call.is_said() {
            ToolCall {
                function: self.function_call.each(),
                ..ToolCall::default()
            }
            .read(whole, emit)?;
        }
        if self.audio.or(self.images).is_said() {
            emit(Delta::Other)?;
        }
        // Written anew, these would be lost or would move to a member that the caller does not read.
        if self
            .annotations
            .or(self.function_call)
            .or(self.reasoning)
            .or(self.extra_content)
            .is_said()
        {
            emit(Delta::Extra)?;
        }
        Ok(())
    }

    /// The text can stand twice: in a member of its own, and cut up among the details that sign it.
    fn read_reasoning(&self, whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let all = self.reasoning_content.or(self.reasoning).text();
        let mut unsaid = &*all;
        let details = self.reasoning_details.each::<Entry>();
        // In a stream, the entry with the signature repeats what earlier chunks have said.
        let tells =
            |detail: &Entry| detail.text.is_said() && (whole || !detail.signature.is_said());
        if !details.iter().any(tells) {
            reasoning(std::mem::take(&mut unsaid), emit)?;
        }
        for detail in details.iter() {
            let (text, seal) = (detail.text.text(), detail.signature.or(detail.data));
            let signer = signed::signer_of_format(&detail.format.text());
            let redacted = signer == Some(Api::Anthropic) && detail.data.is_said();
            if tells(detail) {
                emit(Delta::Reasoning(&text))?;
                unsaid = unsaid.strip_prefix(&*text).unwrap_or_default();
            }
            match signer {
                Some(signer) if seal.is_said() => {
                    emit(Delta::signature(signer, &seal.text(), redacted))?
                }
                _ => emit(Delta::Extra)?,
            }
        }
        reasoning(unsaid, emit)
    }
}

fn reasoning(text: &str, emit: &mut Emit<'_>) -> Result<(), Failure> {
    if text.is_empty() {
        Ok(())
    } else {
        emit(Delta::Reasoning(text))
    }
}

fn content(content: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
    if !content.json().starts_with(['[', '{']) {
        return emit(Delta::Text(&content.text_or_json()));
    }
    content
        .each::<Entry>()
        .iter()
        .try_for_each(|entry| match &*entry.r#type.text() {
            "thinking" | "reasoning" => {
                let nested = entry.thinking.each::<Entry>();
                let mut texts = nested
                    .iter()
                    .map(|it| it.text)
                    .chain([entry.thinking, entry.text]);
                texts.try_for_each(|text| emit(Delta::Reasoning(&text.text())))
            }
            "refusal" => emit(Delta::Refusal(&entry.refusal.text())),
            "reference" => emit(Delta::Extra),
            _ if entry.text.is_text() => emit(Delta::Text(&entry.text.text())),
            _ => emit(Delta::Other),
        })
}

fn google_signature(extra_content: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
    let google = extra_content
        .each::<ExtraContent>()
        .member(|extra| extra.google);
    let signature = google
        .each::<ExtraContent>()
        .member(|google| google.thought_signature)
        .text();
    if signature.is_empty() {
        Ok(())
    } else {
        emit(Delta::signature(Api::Gemini, &signature, false))
    }
}

impl ToolCall<'_> {
    fn read(&self, whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        google_signature(self.extra_content, emit)?;
        let freeform = self.function.first().is_none();
        let Some(function) = self.function.first().or(self.custom.first()) else {
            return Ok(());
        };
        let (id, name) = (self.id.text(), function.name.text());
        let text = if freeform {
            function.input.text()
        } else {
            function.arguments.text_or_json()
        };
        // Gemini streams each call whole, with no id, and can give them all the same index.
        let stands_alone = || {
            id.is_empty()
                && !name.is_empty()
                && text.starts_with('{')
                && serde_json::from_str::<IgnoredAny>(&text).is_ok()
        };
        let key = (!whole && !stands_alone()).then(|| self.index.index().unwrap_or(0));
        if whole || !name.is_empty() || !id.is_empty() {
            emit(Delta::ToolCall {
                key,
                id: &id,
                name: &name,
                freeform,
            })?;
        }
        emit(Delta::Arguments { key, text: &text })
    }
}
