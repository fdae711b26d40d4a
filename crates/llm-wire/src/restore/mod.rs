//! Undoes, in an answer, what was done to its request to make it fit a route.

mod fence;
mod stop;

use std::{collections::HashMap, fmt};

use llm_core::{Failure, Kind};

use self::{fence::Unfencer, stop::StopFinder};
use crate::{
    Answer, Choice, Finish, ToolCall,
    answer::{Cursor, Delta, Piece, untranslatable},
    json::Raw,
};

/// What a translated request asks of the writer of its answer.
#[derive(Clone, Default, PartialEq)]
pub struct Restore {
    /// The tools that the route knows in another form than the caller, by the name that the route was sent.
    pub tools: HashMap<String, CallerTool>,
    /// JSON was asked for by an instruction, so the model may put it in a code fence.
    pub unfence: bool,
    /// The caller takes one tool call at a time, and the route has no switch for that.
    pub one_call: bool,
    /// Stop sequences that the route does not take.
    pub stop: Vec<String>,
}

/// A tool as the caller declared it.
#[derive(Clone, PartialEq)]
pub struct CallerTool {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// What it takes.
    pub input: ToolInput,
}

/// What a caller's tool takes. The route is always sent a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolInput {
    /// A JSON object.
    Json,
    /// Free text, which the route gives as the function's one argument, `input`.
    FreeText,
    /// A search among the caller's own tools.
    ToolSearch,
}

impl Restore {
    /// Whether there is nothing to undo.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A whole answer as the caller expects it.
    pub fn apply(&self, answer: &Answer) -> Result<Answer, Failure> {
        let mut restored = Answer::default();
        Restorer::new(self.clone()).advance(answer, true, &mut restored)?;
        Ok(restored)
    }
}

/// Builds the caller's answer while the route's answer grows.
pub(crate) struct Restorer {
    tools: HashMap<String, CallerTool>,
    one_call: bool,
    unfencer: Option<Unfencer>,
    stops: StopFinder,
    cursor: Cursor,
    calls_seen: usize,
    /// Whether the current call's arguments are passed on as they arrive.
    streams_call: bool,
}

impl Restorer {
    pub(crate) fn new(restore: Restore) -> Self {
        Self {
            tools: restore.tools,
            one_call: restore.one_call,
            unfencer: restore.unfence.then(Unfencer::default),
            stops: StopFinder::new(restore.stop),
            cursor: Cursor::default(),
            calls_seen: 0,
            streams_call: false,
        }
    }

    /// Adds what is new in `source` to `restored`. `has_ended` says that `source` is finished.
    pub(crate) fn advance(
        &mut self,
        source: &Answer,
        has_ended: bool,
        restored: &mut Answer,
    ) -> Result<(), Failure> {
        restored.id.clone_from(&source.id);
        restored.model.clone_from(&source.model);
        restored.usage = source.usage;
        restored.has_extras = source.has_extras;
        restored.has_annotations = source.has_annotations;
        let original = match &source.choices[..] {
            [] => return Ok(()),
            [original] => original,
            _ => return Err(untranslatable()),
        };
        restored.choices.resize_with(1, Choice::default);
        let choice = &mut restored.choices[0];
        while let Some(piece) = self.cursor.next(source, has_ended)? {
            if !matches!(piece, Piece::Text(_)) {
                self.flush_text(choice);
            }
            // The route goes on after a stop sequence, but the caller's answer ends there.
            if choice.stop_sequence.is_none() {
                self.add(piece, choice)?;
            }
        }
        if has_ended {
            self.flush_text(choice);
            let mut finish = Finish::Stop;
            if choice.stop_sequence.is_none() {
                choice.stop_sequence.clone_from(&original.stop_sequence);
                choice.is_pending = original.is_pending;
                finish = original.finish.unwrap_or(finish);
            }
            choice.apply(Delta::Finish(finish));
        }
        Ok(())
    }

    fn add(&mut self, piece: Piece<'_>, choice: &mut Choice) -> Result<(), Failure> {
        let is_extra_call = self.one_call && self.calls_seen > 0;
        match piece {
            Piece::Text(text) => match &mut self.unfencer {
                Some(unfencer) => self.stops.push(&unfencer.push(text), choice),
                None => self.stops.push(text, choice),
            },
            Piece::Commentary(text) => choice.apply(Delta::Commentary(text)),
            Piece::Refusal(text) => choice.apply(Delta::Refusal(text)),
            Piece::Reasoning(text) => choice.apply(Delta::Reasoning(text)),
            Piece::Signature(signature) => choice.apply(Delta::Signature(signature.clone())),
            Piece::Other => choice.apply(Delta::Other),
            Piece::CallStart(call) => {
                self.streams_call = !is_extra_call && !self.unwraps(call);
                if self.streams_call {
                    choice.apply(Delta::Call(self.renamed(call)));
                }
            }
            Piece::Arguments(more) if self.streams_call => {
                choice.apply(Delta::Arguments(self.calls_seen, more));
            }
            Piece::Arguments(_) | Piece::CallCut => {}
            Piece::CallEnd(call) => {
                if !is_extra_call && !self.streams_call {
                    choice.apply(Delta::Call(ToolCall {
                        arguments: free_text(call)?,
                        freeform: true,
                        ..self.renamed(call)
                    }));
                }
                self.calls_seen += 1;
            }
        }
        Ok(())
    }

    fn flush_text(&mut self, choice: &mut Choice) {
        if let Some(unfencer) = &mut self.unfencer {
            self.stops.push(&unfencer.flush(), choice);
        }
        self.stops.flush(choice);
    }

    /// Whether the call's arguments wrap the free text that the caller's tool takes.
    fn unwraps(&self, call: &ToolCall) -> bool {
        let takes_text = |tool: &CallerTool| tool.input == ToolInput::FreeText;
        !call.freeform && self.tools.get(&call.name).is_some_and(takes_text)
    }

    /// The call under the caller's name for the tool, with no arguments yet.
    fn renamed(&self, call: &ToolCall) -> ToolCall {
        let tool = self.tools.get(&call.name);
        ToolCall {
            id: call.id.clone(),
            name: tool.map_or(&call.name, |tool| &tool.name).clone(),
            namespace: tool.map_or(&call.namespace, |tool| &tool.namespace).clone(),
            arguments: String::new(),
            freeform: call.freeform,
            is_tool_search: tool.is_some_and(|tool| tool.input == ToolInput::ToolSearch),
            index: Some(self.calls_seen),
        }
    }
}

/// The text in the arguments of a function that stands for a free-text tool.
fn free_text(call: &ToolCall) -> Result<String, Failure> {
    let members = Raw::parse(call.arguments_json()).and_then(Raw::members);
    match members.as_deref() {
        // With only one argument there is no doubt, whatever the model named it.
        Some([(_, text)]) if text.is_text() => Ok(text.text().into_owned()),
        _ => Err(Failure::new(
            Kind::InvalidOutput,
            "a call to a free-text tool does not hold exactly one text",
        )),
    }
}

impl fmt::Debug for Restore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Restore").finish_non_exhaustive()
    }
}

impl fmt::Debug for CallerTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallerTool").finish_non_exhaustive()
    }
}
