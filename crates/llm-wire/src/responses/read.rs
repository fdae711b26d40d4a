use llm_core::{Failure, Kind};

use crate::{
    Finish,
    answer::Delta,
    format::{Emit, Flow, Unread},
    lenient::{self, Each, Raw, members},
    openai,
};

members! {
    struct Response<'a> {
        id: Raw<'a>,
        model: Raw<'a>,
        status: Raw<'a>,
        output: Option<Each<Item<'a>>>,
        incomplete_details: Each<Incomplete<'a>>,
        usage: Raw<'a>,
        error: Raw<'a>,
    }
}

members! {
    struct Incomplete<'a> {
        reason: Raw<'a>,
    }
}

members! {
    struct Item<'a> {
        r#type: Raw<'a>,
        content: Each<Content<'a>>,
        summary: Each<Content<'a>>,
        call_id: Raw<'a>,
        name: Raw<'a>,
        namespace: Raw<'a>,
        arguments: Raw<'a>,
        input: Raw<'a>,
    }
}

members! {
    struct Content<'a> {
        text: Raw<'a>,
        refusal: Raw<'a>,
        annotations: Raw<'a>,
        logprobs: Raw<'a>,
    }
}

members! {
    struct Event<'a> {
        r#type: Raw<'a>,
        delta: Raw<'a>,
        output_index: Raw<'a>,
        item: Raw<'a>,
        response: Raw<'a>,
        error: Raw<'a>,
    }
}

/// How an item arrives.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Whole,
    /// Its start, with this index. Its content follows in deltas.
    Opened(usize),
    /// All of it once more, which is news only from a server that sent no deltas.
    Repeated(usize),
}

pub(super) fn whole<'a>(body: &'a str, emit: &mut Emit<'_>) -> Result<(), Unread<'a>> {
    let mut response = Response::default();
    lenient::parse_object(body, &mut response)?;
    let status = response.status.text();
    if response.error.is_said()
        || status == "failed"
        || (response.output.is_none() && status.is_empty())
    {
        return Err(Unread::Error(body));
    }
    response.read_head(emit)?;
    response
        .items()
        .try_for_each(|item| item.read(Arrival::Whole, emit))?;
    // A background response is the handle that the caller asked for.
    if matches!(&*status, "queued" | "in_progress") {
        emit(Delta::Other)?;
    }
    Ok(emit(Delta::Finish(response.finish(&status)?))?)
}

pub(super) fn event<'a>(data: &'a str, emit: &mut Emit<'_>) -> Result<Flow, Unread<'a>> {
    let mut event = Event::default();
    lenient::parse_object(data, &mut event)?;
    let kind = event.r#type.text();
    let index = event.output_index.index().unwrap_or(0);
    let mut item = |arrival| {
        event
            .item
            .each::<Item>()
            .iter()
            .try_for_each(|item| item.read(arrival, emit))
    };
    match kind.strip_prefix("response.").unwrap_or(&kind) {
        "error" | "failed" => return Err(Unread::Error(data)),
        _ if event.error.is_said() => return Err(Unread::Error(data)),
        "output_item.added" => item(Arrival::Opened(index))?,
        "output_item.done" => item(Arrival::Repeated(index))?,
        "output_text.delta" => emit(Delta::Text(&event.delta.text()))?,
        "refusal.delta" => emit(Delta::Refusal(&event.delta.text()))?,
        "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
            emit(Delta::Reasoning(&event.delta.text()))?;
        }
        "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
            emit(Delta::Arguments {
                key: Some(index),
                text: &event.delta.text(),
            })?;
        }
        "created" | "queued" | "in_progress" => {
            event
                .response
                .each::<Response>()
                .iter()
                .try_for_each(|response| response.read_head(emit))?;
        }
        status @ ("completed" | "incomplete" | "cancelled") => {
            let response = event.response.each::<Response>();
            let response = response.first().ok_or(Unread::Malformed)?;
            response.read_head(emit)?;
            let mut messages = response
                .items()
                .filter(|item| item.r#type.text() == "message");
            messages.try_for_each(|message| message.read(Arrival::Repeated(0), emit))?;
            let stated = response.status.text();
            emit(Delta::Finish(response.finish(if stated.is_empty() {
                status
            } else {
                &stated
            })?))?;
            return Ok(Flow::Done);
        }
        "audio.delta" => emit(Delta::Other)?,
        // A hosted tool at work is progress, which keeps the idle limit away.
        "code_interpreter_call_code.delta"
        | "mcp_call_arguments.delta"
        | "image_generation_call.partial_image" => {
            emit(Delta::Other)?;
        }
        _ => {}
    }
    Ok(Flow::More)
}

impl<'a> Response<'a> {
    fn items(&self) -> impl Iterator<Item = &Item<'a>> {
        self.output.iter().flat_map(Each::iter)
    }

    fn read_head(&self, emit: &mut Emit<'_>) -> Result<(), Failure> {
        emit(Delta::Id(&self.id.text()))?;
        emit(Delta::Model(&self.model.text()))?;
        openai::usage(self.usage).map_or(Ok(()), |usage| emit(Delta::Usage(usage)))
    }

    fn finish(&self, status: &str) -> Result<Finish, Failure> {
        match (
            status,
            &*self
                .incomplete_details
                .member(|details| details.reason)
                .text(),
        ) {
            ("failed", _) => Err(Kind::ServerError.into()),
            ("cancelled", _) => Err(Kind::Interrupted.into()),
            ("incomplete", "content_filter") => Ok(Finish::Refused),
            ("incomplete", _) => Ok(Finish::Truncated),
            _ => Ok(Finish::Stop),
        }
    }
}

impl Item<'_> {
    fn read(&self, arrival: Arrival, emit: &mut Emit<'_>) -> Result<(), Failure> {
        match &*self.r#type.text() {
            "message" => self.read_message(arrival, emit),
            // The caller sends the item back by its id or with its encrypted content.
            "reasoning" => {
                let mut texts = self
                    .summary
                    .iter()
                    .chain(self.content.iter())
                    .filter(|_| arrival == Arrival::Whole);
                texts.try_for_each(|content| emit(Delta::Reasoning(&content.text.text())))?;
                emit(Delta::Extra)
            }
            "function_call" => self.read_call(arrival, false, emit),
            "custom_tool_call" => self.read_call(arrival, true, emit),
            _ => emit(Delta::Other),
        }
    }

    fn read_message(&self, arrival: Arrival, emit: &mut Emit<'_>) -> Result<(), Failure> {
        if self
            .content
            .iter()
            .any(|content| content.annotations.or(content.logprobs).is_said())
        {
            emit(Delta::Extra)?;
        }
        match arrival {
            Arrival::Whole => self.content.iter().try_for_each(|content| {
                emit(Delta::Text(&content.text.text()))?;
                emit(Delta::Refusal(&content.refusal.text()))
            }),
            Arrival::Opened(_) => Ok(()),
            Arrival::Repeated(_) => emit(Delta::AllText(
                &self
                    .content
                    .iter()
                    .map(|content| content.text.text())
                    .collect::<String>(),
            )),
        }
    }

    fn read_call(
        &self,
        arrival: Arrival,
        freeform: bool,
        emit: &mut Emit<'_>,
    ) -> Result<(), Failure> {
        let key = match arrival {
            Arrival::Whole => None,
            Arrival::Opened(index) | Arrival::Repeated(index) => Some(index),
        };
        if self.namespace.is_said() {
            emit(Delta::Extra)?;
        }
        emit(Delta::ToolCall {
            key,
            id: &self.call_id.text(),
            name: &self.name.text(),
            freeform,
        })?;
        let text = if freeform {
            self.input.text()
        } else {
            self.arguments.text_or_json()
        };
        if matches!(arrival, Arrival::Opened(_)) {
            Ok(())
        } else {
            emit(Delta::AllArguments { key, text: &text })
        }
    }
}
