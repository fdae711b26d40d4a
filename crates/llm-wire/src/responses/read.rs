//! Reads a Responses object, and the events of its stream.

use std::collections::{HashMap, HashSet};

use llm_core::{Failure, Kind};

use super::item::{Item, is_hosted_work};
use crate::{
    Finish, ToolCall,
    answer::Delta,
    format::{Emit, EventReader, Flow, Sink},
    lenient::{self, Each, Raw, members},
    openai,
    read_error::ReadError,
};

members! {
    struct Response<'a> {
        id: Raw<'a>,
        model: Raw<'a>,
        status: Raw<'a>,
        output: Option<Each<Item<'a>>>,
        incomplete_details: Each<Detail<'a>>,
        usage: Raw<'a>,
        tool_usage: Each<Detail<'a>>,
        service_tier: Raw<'a>,
        moderation: Raw<'a>,
        error: Raw<'a>,
        _bookkeeping | "object" | "created_at" | "completed_at" | "billing" | "copilot_usage" | "output_text": Raw<'a>,
        _settings | "background" | "frequency_penalty" | "instructions" | "max_output_tokens" | "max_tool_calls"
            | "parallel_tool_calls" | "presence_penalty" | "prompt_cache_key" | "prompt_cache_options"
            | "prompt_cache_retention" | "reasoning" | "safety_identifier" | "store" | "temperature" | "text"
            | "tool_choice" | "tools" | "top_logprobs" | "top_p" | "truncation" | "user": Raw<'a>,
        ..unknown
    }
}

members! {
    /// One of the small objects within a response.
    struct Detail<'a> {
        reason: Raw<'a>,
        web_search: Raw<'a>,
        num_requests: Raw<'a>,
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

/// Reads the items of one response.
///
/// A stream tells each item up to three times: in deltas, when the item is done, and in the final response. Servers
/// leave out any of these, so the reader notes what it has had.
#[derive(Default)]
pub(super) struct Reader {
    /// By `output_index`.
    items: HashMap<usize, ItemState>,
    /// The calls to built-in tools that have no output in this response, so that the caller must run them.
    unanswered_calls: HashSet<String>,
    has_message: bool,
    has_call: bool,
    web_searches: u64,
    file_searches: u64,
    images: u64,
    has_run_code: bool,
}

#[derive(Clone, Copy, Default)]
struct ItemState {
    is_commentary: bool,
    has_text: bool,
    is_call: bool,
    is_done: bool,
}

pub(super) fn whole<'a>(body: &'a str, emit: &mut Emit<'_>) -> Result<(), ReadError<'a>> {
    let mut response = Response::default();
    lenient::parse_object(body, &mut response)?;
    let status = response.status.text();
    if response.output.is_none() && status.is_empty() {
        return Err(ReadError::Reported(body));
    }
    // A background response is the handle that the caller asked for.
    if matches!(&*status, "queued" | "in_progress") {
        emit(Delta::Other)?;
        emit(Delta::Paused)?;
    }
    Reader::default().read_final(&response, &status, body, emit)
}

impl EventReader for Reader {
    fn read<'a>(&mut self, data: &'a str, sink: &mut Sink<'_>) -> Result<Flow, ReadError<'a>> {
        let emit: &mut Emit = &mut |delta| sink(0, delta);
        let mut event = Event::default();
        lenient::parse_object(data, &mut event)?;
        let kind = event.r#type.text();
        if kind.ends_with("error") || event.error.is_said() {
            return Err(ReadError::Reported(data));
        }
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            "created" | "queued" | "in_progress" => {
                for response in event.response.each::<Response>().iter() {
                    self.read_head(response, emit)?;
                }
            }
            ending @ ("completed" | "incomplete" | "cancelled" | "failed") => {
                let response = event.response.each::<Response>();
                let response = response.first().ok_or(ReadError::Malformed)?;
                let stated = response.status.text();
                let goes_by_event = ending == "failed" || stated.is_empty();
                let status = if goes_by_event { ending } else { &stated };
                self.read_final(response, status, data, emit)?;
                return Ok(Flow::Done);
            }
            name if kind.starts_with("response.") => self.read_item_event(name, &event, emit)?,
            _ => {}
        }
        Ok(Flow::More)
    }
}

impl Reader {
    fn read_item_event(
        &mut self,
        name: &str,
        event: &Event<'_>,
        emit: &mut Emit<'_>,
    ) -> Result<(), Failure> {
        // Hosted tools, a shell and compaction each have events of their own, and all of them are progress.
        emit(Delta::Progress)?;
        let index = event.output_index.index().unwrap_or(0);
        let text = event.delta.text();
        let state = self.items.entry(index).or_default();
        let delta = match name {
            "output_text.delta" if state.is_commentary => Delta::Commentary(&text),
            "output_text.delta" => Delta::Text(&text),
            "refusal.delta" => Delta::Refusal(&text),
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                Delta::Reasoning(&text)
            }
            "reasoning_summary_part.added" if state.has_text => Delta::Reasoning("\n\n"),
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                return emit(Delta::Arguments(index, &text));
            }
            "output_text.annotation.added" => return emit(Delta::Annotation),
            "audio.delta" => return emit(Delta::Other),
            "output_item.added" | "output_item.done" => {
                for item in event.item.each::<Item>().iter() {
                    self.read_item(index, item, name.ends_with("done"), emit)?;
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        state.has_text |= !text.is_empty();
        self.has_message |= !text.is_empty() && !matches!(delta, Delta::Reasoning(_));
        emit(delta)
    }

    fn read_head(&self, response: &Response<'_>, emit: &mut Emit<'_>) -> Result<(), Failure> {
        emit(Delta::Id(&response.id.text()))?;
        emit(Delta::Model(&response.model.text()))?;
        if response.moderation.is_said() {
            emit(Delta::Annotation)?;
        }
        if response.unknown.is_said() {
            emit(Delta::Extra)?;
        }
        let Some(mut usage) = openai::usage(response.usage, response.service_tier) else {
            return Ok(());
        };
        let searches = response.tool_usage.member(|it| it.web_search);
        let searches = searches.each::<Detail>().member(|it| it.num_requests);
        let searches = searches.number().unwrap_or(self.web_searches);
        usage.web_searches = usage.web_searches.max(searches);
        usage.file_searches = self.file_searches;
        usage.other_fees = self.images + u64::from(self.has_run_code);
        emit(Delta::Usage(usage))
    }

    /// Reads the response as it stands at the end. `json` is the body or the event that holds it.
    fn read_final<'a>(
        &mut self,
        response: &Response<'_>,
        status: &str,
        json: &'a str,
        emit: &mut Emit<'_>,
    ) -> Result<(), ReadError<'a>> {
        let has_failed = status == "failed" || response.error.is_said();
        if !has_failed {
            self.read_missed_items(response, emit)?;
        }
        self.read_head(response, emit)?;
        if has_failed {
            return Err(ReadError::Reported(json));
        }
        let awaits_caller = !self.unanswered_calls.is_empty();
        if awaits_caller {
            emit(Delta::Other)?;
        }
        let reason = response.incomplete_details.member(|it| it.reason).text();
        let finish = match (status, &*reason) {
            ("cancelled", _) => return Err(Failure::from(Kind::Interrupted).into()),
            ("incomplete", "content_filter") => Finish::Refused,
            ("incomplete", _) => Finish::Truncated,
            _ if awaits_caller => Finish::ToolCalls,
            _ => Finish::Stop,
        };
        Ok(emit(Delta::Finish(finish))?)
    }

    /// Reads what the final response has and the stream did not tell.
    fn read_missed_items(
        &mut self,
        response: &Response<'_>,
        emit: &mut Emit<'_>,
    ) -> Result<(), Failure> {
        // Some servers number their events differently from this list, so it counts only for a kind of item that
        // no event has finished. Otherwise an item could be read twice.
        let has_items = self.items.values().any(|it| it.is_done);
        let has_message = self.has_message;
        let has_calls = self.has_call;
        for (index, item) in response.output.iter().flat_map(Each::iter).enumerate() {
            let is_open_call = self
                .items
                .get(&index)
                .is_some_and(|it| it.is_call && !it.is_done);
            let is_missed = match &*item.kind() {
                "message" => !has_message,
                "function_call" | "custom_tool_call" => !has_calls || is_open_call,
                _ => !has_items && !has_message,
            };
            if !is_missed {
                continue;
            }
            if !is_open_call {
                self.items.remove(&index);
            }
            self.read_item(index, item, true, emit)?;
        }
        Ok(())
    }

    fn read_item(
        &mut self,
        index: usize,
        item: &Item<'_>,
        is_done: bool,
        emit: &mut Emit<'_>,
    ) -> Result<(), Failure> {
        let state = self.items.entry(index).or_default();
        // Some servers give every item the same index.
        if state.is_done {
            *state = ItemState::default();
        }
        let before = *state;
        state.is_done = is_done;
        state.is_commentary = item.is_commentary();
        item.read_extras(emit)?;
        match &*item.kind() {
            kind @ ("function_call" | "custom_tool_call") => {
                let call = item.call(index, kind == "custom_tool_call");
                state.is_call = true;
                self.has_call = true;
                if !before.is_call {
                    // An item that has only been added may hold arguments that its deltas then repeat.
                    emit(Delta::Call(ToolCall {
                        arguments: String::new(),
                        ..call.clone()
                    }))?;
                }
                if is_done {
                    emit(Delta::AllArguments(index, &call.arguments))?;
                }
                Ok(())
            }
            "message" | "reasoning" if !is_done => Ok(()),
            "message" if before.has_text => Ok(()),
            "message" => {
                self.has_message |= item.has_words();
                item.read_message(emit)
            }
            "reasoning" => item.read_reasoning(before.has_text, emit),
            kind => {
                if is_done {
                    self.note_tool_item(kind, item);
                }
                emit(if is_hosted_work(kind) {
                    Delta::HostedTool
                } else {
                    Delta::Other
                })
            }
        }
    }

    /// Counts the fees for an item of a built-in tool, and notes whether the caller has to answer it.
    fn note_tool_item(&mut self, kind: &str, item: &Item<'_>) {
        let call_id = item.call_id();
        match kind {
            "web_search_call" => self.web_searches += u64::from(item.is_search()),
            "file_search_call" => self.file_searches += 1,
            "image_generation_call" => self.images += 1,
            "code_interpreter_call" => self.has_run_code = true,
            "mcp_approval_request" => {
                self.unanswered_calls.insert(call_id.into_owned());
            }
            _ if kind.ends_with("_output") => {
                self.unanswered_calls.remove(&*call_id);
            }
            _ if kind.ends_with("_call") && !call_id.is_empty() => {
                self.unanswered_calls.insert(call_id.into_owned());
            }
            _ => {}
        }
    }
}
