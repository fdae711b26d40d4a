//! One completion and its parts.

use std::borrow::Cow;

use llm_core::{Failure, Kind};

use super::ToolCall;
use crate::Api;

/// One completion.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// Its content, in order.
    pub parts: Vec<Part>,
    /// Why it ended; `None` until it has.
    pub finish: Option<Finish>,
    /// The caller's stop sequence that ended it, if the provider says which.
    pub(crate) stop_sequence: Option<String>,
    /// Whether the provider said that the turn goes on in a later request.
    pub(crate) is_pending: bool,
    /// Where the provider's latest content block began.
    pub(super) block_start: Position,
    /// Where each block that the provider took back had begun.
    pub(super) withdrawals: Vec<Position>,
}

/// A place in a choice: the index of a part, and a byte offset in its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub(super) part: usize,
    pub(super) offset: usize,
}

/// A run of content.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Part {
    /// Text for the user.
    Text(String),
    /// What the model tells the user about its work on the way to the answer.
    Commentary(String),
    /// The model's words in declining.
    Refusal(String),
    /// The model's reasoning.
    Reasoning(String),
    /// A provider's signature on the reasoning before it.
    Signature(Signature),
    /// A call to one of the caller's tools.
    ToolCall(ToolCall),
    /// Work that the provider did itself, such as a search. Translation leaves it out.
    HostedTool,
    /// Content that only its own wire can carry, such as audio, an embedding or a call to a built-in tool.
    Other,
}

/// An opaque token that a provider wants back with the turn that it came with.
#[derive(Clone, PartialEq)]
pub struct Signature {
    /// Who signed; it goes back to no other.
    pub signer: Api,
    /// The token.
    pub value: String,
    /// Whether it stands in for reasoning that the provider withheld.
    pub redacted: bool,
}

/// Why a completion ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// The model was done.
    Stop,
    /// The model waits for tool results.
    ToolCalls,
    /// The output cap was reached, or the provider paused the turn.
    Truncated,
    /// The model or a filter declined.
    Refused,
}

impl Choice {
    /// The text for the user, without reasoning or commentary.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.texts();
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |all, text| all + text)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The calls to the caller's tools.
    pub fn tool_calls(&self) -> impl DoubleEndedIterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// Whether the model waits for a tool that the caller runs, be it a function or a built-in one such as a shell.
    pub fn calls_tool(&self) -> bool {
        self.finish == Some(Finish::ToolCalls) || self.tool_calls().next().is_some()
    }

    /// Whether the model or a filter declined.
    pub fn is_refusal(&self) -> bool {
        let is_refusal = |part: &Part| matches!(part, Part::Refusal(_));
        self.finish == Some(Finish::Refused) || self.parts.iter().any(is_refusal)
    }

    /// Whether the turn goes on in a later request: the provider paused or compacted it, the model gave only
    /// commentary, or this is the handle of a background request.
    pub fn is_paused(&self) -> bool {
        let is_commentary = |part: &Part| matches!(part, Part::Commentary(_));
        let has_only_commentary = self.finish == Some(Finish::Stop)
            && self.parts.iter().any(is_commentary)
            && !self.has_text();
        self.is_pending || has_only_commentary
    }

    /// Whether this is the model's final answer, whose text must have the format that was asked for.
    ///
    /// These are not: a tool call, a refusal, a truncated or paused turn, and a turn that a stop sequence ended
    /// before its first word.
    pub fn owes_text(&self) -> bool {
        if self.finish == Some(Finish::Truncated) || self.is_paused() {
            return false;
        }
        if self.calls_tool() || self.is_refusal() {
            return false;
        }
        self.stop_sequence.is_none() || self.has_text()
    }

    /// Whether it has nothing for the caller; reasoning alone is nothing.
    pub fn is_empty(&self) -> bool {
        let is_for_caller = |part: &Part| {
            matches!(
                part,
                Part::Commentary(_) | Part::ToolCall(_) | Part::HostedTool | Part::Other
            )
        };
        !self.has_text() && !self.parts.iter().any(is_for_caller)
    }

    fn has_text(&self) -> bool {
        self.texts().any(|text| !text.trim_start().is_empty())
    }

    /// Whether the finish reason tells the caller that the last part may be incomplete.
    pub(super) fn is_cut_short(&self) -> bool {
        matches!(self.finish, Some(Finish::Truncated | Finish::Refused))
    }

    pub(super) fn check_calls(&self) -> Result<(), Failure> {
        if self.is_cut_short() || self.tool_calls().all(ToolCall::is_well_formed) {
            return Ok(());
        }
        Err(Failure::new(
            Kind::InvalidOutput,
            "a tool call has no name, or its arguments are not a JSON object",
        ))
    }
}

impl Part {
    /// The text of a part that grows as a stream goes on.
    pub(super) fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Text(text)
            | Self::Commentary(text)
            | Self::Refusal(text)
            | Self::Reasoning(text) => Some(text),
            _ => None,
        }
    }
}
