//! Reads the `message` of a choice, or the `delta` of a chunk.

use llm_core::Failure;

use crate::{
    Api, Signature, ToolCall,
    answer::{CallFragment, Delta},
    format::Emit,
    lenient::{Each, Raw, members},
    signed,
};

members! {
    pub(super) struct Message<'a> {
        content: Raw<'a>,
        role: Raw<'a>,
        refusal: Raw<'a>,
        tool_calls: Raw<'a>,
        reasoning: Raw<'a>,
        reasoning_content: Raw<'a>,
        reasoning_details: Raw<'a>,
        function_call: Raw<'a>,
        extra_content: Raw<'a>,
        annotations: Raw<'a>,
        audio: Raw<'a>,
        images: Raw<'a>,
        _bookkeeping | "padding" | "channel": Raw<'a>,
        ..unknown
    }
}

members! {
    /// An entry of `reasoning_details`, or of a `content` that is a list.
    struct Entry<'a> {
        r#type: Raw<'a>,
        id: Raw<'a>,
        text: Raw<'a>,
        thinking: Raw<'a>,
        refusal: Raw<'a>,
        signature: Raw<'a>,
        data: Raw<'a>,
        format: Raw<'a>,
    }
}

members! {
    struct Call<'a> {
        index: Raw<'a>,
        id: Raw<'a>,
        function: Raw<'a>,
        custom: Raw<'a>,
        extra_content: Raw<'a>,
        _bookkeeping | "type": Raw<'a>,
        ..unknown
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

members! {
    struct Audio<'a> {
        expires_at: Raw<'a>,
        data: Raw<'a>,
        transcript: Raw<'a>,
    }
}

impl Message<'_> {
    pub(super) fn read(&self, is_whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        self.read_reasoning(is_whole, emit)?;
        read_google_signature(self.extra_content, emit)?;
        read_content(self.content, emit)?;
        emit(Delta::Refusal(&self.refusal.text()))?;
        for call in self.tool_calls.each::<Call>().iter() {
            call.read(is_whole, emit)?;
        }
        if self.function_call.is_filled() {
            let call = Call {
                function: self.function_call,
                ..Call::default()
            };
            call.read(is_whole, emit)?;
            emit(Delta::Extra)?;
        }
        if self.audio.is_filled() || self.images.is_said() {
            emit(Delta::Other)?;
        }
        if self.annotations.is_said() {
            emit(Delta::Annotation)?;
        }
        // Written anew, these would be lost or would move to a member that the caller does not read.
        let extras = self.reasoning.or(self.extra_content);
        if extras.or(self.unknown).is_said() {
            emit(Delta::Extra)?;
        }
        if self.unknown.is_said() {
            emit(Delta::Progress)?;
        }
        Ok(())
    }

    pub(super) fn cites_web(&self) -> bool {
        let annotations = self.annotations.each::<Entry>();
        annotations
            .iter()
            .any(|it| it.r#type.text() == "url_citation")
    }

    /// A stream of audio has no finish reason. Its last chunk holds only the time at which the audio expires.
    pub(super) fn ends_audio(&self) -> bool {
        let audio = self.audio.each::<Audio>();
        let is_last =
            |it: &Audio| it.expires_at.count() > 0 && !it.data.or(it.transcript).is_said();
        audio.first().is_some_and(is_last)
    }

    /// The text can stand twice: in a member of its own, and cut up among the details that sign it.
    fn read_reasoning(&self, is_whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        let all = self.reasoning_content.or(self.reasoning).text();
        let mut unread = &*all;
        let details = self.reasoning_details.each::<Entry>();
        // In a stream, the entry with the signature repeats what earlier chunks have said.
        let has_new_text = |it: &Entry| it.text.is_said() && (is_whole || !it.signature.is_said());
        if !details.iter().any(has_new_text) {
            emit(Delta::Reasoning(std::mem::take(&mut unread)))?;
        }
        for detail in details.iter() {
            if has_new_text(detail) {
                let text = detail.text.text();
                emit(Delta::Reasoning(&text))?;
                unread = unread.strip_prefix(&*text).unwrap_or_default();
            }
            emit(detail.signature().map_or(Delta::Extra, Delta::Signature))?;
            emit(Delta::Progress)?;
        }
        emit(Delta::Reasoning(unread))
    }
}

impl Entry<'_> {
    fn signature(&self) -> Option<Signature> {
        let signer = signed::signer_of_format(&self.format.text())?;
        let value = self.signature.or(self.data).text();
        match signer {
            _ if value.is_empty() => None,
            Api::OpenAi => Some(signed::openai_signature(&self.id.text(), &value)),
            _ => Some(Signature {
                signer,
                value: value.into_owned(),
                redacted: signer == Api::Anthropic && self.data.is_said(),
            }),
        }
    }
}

fn read_content(content: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
    if !content.is_said() {
        return Ok(());
    }
    if !content.json().starts_with(['[', '{']) {
        return emit(Delta::Text(&content.text_or_json()));
    }
    for entry in content.each::<Entry>().iter() {
        match &*entry.r#type.text() {
            "thinking" | "reasoning" => {
                let nested = entry.thinking.each::<Entry>();
                let nested = nested.iter().map(|it| it.text);
                for text in nested.chain([entry.thinking, entry.text]) {
                    emit(Delta::Reasoning(&text.text()))?;
                }
            }
            "refusal" => emit(Delta::Refusal(&entry.refusal.text()))?,
            "reference" => emit(Delta::Annotation)?,
            _ if entry.text.is_text() => emit(Delta::Text(&entry.text.text()))?,
            _ => emit(Delta::Other)?,
        }
    }
    Ok(())
}

fn read_google_signature(extra_content: Raw<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
    let google = extra_content.each::<ExtraContent>().member(|it| it.google);
    let slot = google
        .each::<ExtraContent>()
        .member(|it| it.thought_signature);
    match signed::open(&slot.text(), Api::Gemini) {
        Some(signature) => emit(Delta::Signature(signature)),
        None => Ok(()),
    }
}

impl Call<'_> {
    fn read(&self, is_whole: bool, emit: &mut Emit<'_>) -> Result<(), Failure> {
        read_google_signature(self.extra_content, emit)?;
        if self.unknown.is_said() {
            emit(Delta::Extra)?;
        }
        let freeform = !self.function.is_filled() && self.custom.is_filled();
        let function: Each<Function> = if freeform { self.custom } else { self.function }.each();
        let name = function.member(|it| it.name).text();
        let name = unless_null(&name);
        let arguments = if freeform {
            function.member(|it| it.input).text()
        } else {
            function.member(|it| it.arguments).text_or_json()
        };
        let id = self.id.text();
        let id = unless_null(&id);
        if id.is_empty() && name.is_empty() && arguments.is_empty() {
            return Ok(());
        }
        if is_whole {
            return emit(Delta::Call(ToolCall {
                freeform,
                ..ToolCall::new(id, name, arguments)
            }));
        }
        emit(Delta::CallFragment(CallFragment {
            index: self.index.index(),
            id,
            name,
            arguments: &arguments,
            freeform,
        }))
    }
}

/// Some servers write a missing id or name as their language's word for nothing.
fn unless_null(text: &str) -> &str {
    match text.trim() {
        "null" | "None" | "undefined" => "",
        text => text,
    }
}
