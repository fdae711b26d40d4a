//! What readers find in a body or an event, and how it adds up to an answer.

use llm_core::{Failure, Kind, Usage};

use super::{Answer, CallFragment, Choice, Finish, Part, Signature, ToolCall, choice::Position};

const MAX_CHOICES: usize = 256;
const MAX_PARTS: usize = 8192;

/// One thing that a provider said.
pub(crate) enum Delta<'a> {
    Id(&'a str),
    Model(&'a str),
    /// The counts so far. A stream may give them in several parts.
    Usage(Usage),
    /// Something that an [`Answer`] does not keep, such as a member that we do not know.
    Extra,
    /// An extra that the caller reads beside the text, such as citations or log probabilities.
    Annotation,
    /// The provider is at work, with nothing to show yet.
    Progress,
    Text(&'a str),
    Commentary(&'a str),
    Refusal(&'a str),
    Reasoning(&'a str),
    Signature(Signature),
    /// A whole call, or the start of one whose arguments follow.
    Call(ToolCall),
    /// More arguments for the call with this index.
    Arguments(usize, &'a str),
    /// All the arguments for the call with this index, once more.
    AllArguments(usize, &'a str),
    CallFragment(CallFragment<'a>),
    HostedTool,
    Other,
    /// A content block begins.
    BlockStart,
    /// The provider takes back the latest content block.
    Withdrawal,
    StopSequence(&'a str),
    /// The turn goes on in a later request.
    Paused,
    Finish(Finish),
}

impl Delta<'_> {
    /// The bytes that it adds to an answer.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text)
            | Self::Commentary(text)
            | Self::Refusal(text)
            | Self::Reasoning(text)
            | Self::Arguments(_, text)
            | Self::AllArguments(_, text) => text.len(),
            Self::Signature(signature) => signature.value.len(),
            Self::Call(call) => call.id.len() + call.name.len() + call.arguments.len(),
            Self::CallFragment(it) => it.id.len() + it.name.len() + it.arguments.len(),
            _ => 0,
        }
    }

    /// Whether it commits the stream to its route, because the caller will see it or the provider has acted.
    pub(crate) fn is_content(&self) -> bool {
        match self {
            Self::Text(text) | Self::Commentary(text) | Self::Reasoning(text) => {
                !text.trim_start().is_empty()
            }
            Self::Call(_) | Self::CallFragment(_) | Self::HostedTool | Self::Other => true,
            _ => false,
        }
    }
}

impl Answer {
    /// Adds `delta` to the choice with this index. Returns whether it shows that the provider is making progress.
    pub(crate) fn apply(&mut self, index: usize, delta: Delta<'_>) -> Result<bool, Failure> {
        match delta {
            Delta::Id(id) => replace(&mut self.id, id),
            Delta::Model(model) => replace(&mut self.model, model),
            Delta::Extra => self.has_extras = true,
            Delta::Annotation => {
                self.has_extras = true;
                self.has_annotations = true;
            }
            Delta::Progress => return Ok(true),
            Delta::Usage(usage) => {
                let before = self.usage.unwrap_or_default();
                self.usage = Some(before.max(usage));
                return Ok(usage.output > before.output);
            }
            Delta::Text("")
            | Delta::Commentary("")
            | Delta::Refusal("")
            | Delta::Reasoning("")
            | Delta::Arguments(_, "")
            | Delta::AllArguments(_, "") => {}
            _ => {
                self.has_extras |=
                    matches!(delta, Delta::HostedTool | Delta::Withdrawal | Delta::Paused);
                self.has_annotations |= matches!(delta, Delta::HostedTool);
                self.choice_mut(index)?.apply(delta);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn choice_mut(&mut self, index: usize) -> Result<&mut Choice, Failure> {
        let is_full = |choice: &Choice| choice.parts.len() + choice.withdrawals.len() >= MAX_PARTS;
        if index >= MAX_CHOICES || self.choices.get(index).is_some_and(is_full) {
            return Err(Failure::new(
                Kind::ServerError,
                "the answer has too many choices or parts",
            ));
        }
        if index >= self.choices.len() {
            self.choices.resize_with(index + 1, Choice::default);
        }
        Ok(&mut self.choices[index])
    }
}

fn replace(field: &mut String, value: &str) {
    if !value.is_empty() && field != value {
        value.clone_into(field);
    }
}

impl Choice {
    pub(crate) fn apply(&mut self, delta: Delta<'_>) {
        match (delta, self.parts.last_mut()) {
            (Delta::Text(more), Some(Part::Text(text)))
            | (Delta::Commentary(more), Some(Part::Commentary(text)))
            | (Delta::Refusal(more), Some(Part::Refusal(text)))
            | (Delta::Reasoning(more), Some(Part::Reasoning(text))) => text.push_str(more),
            (Delta::HostedTool, Some(Part::HostedTool)) | (Delta::Other, Some(Part::Other)) => {}
            (delta, _) => self.add(delta),
        }
    }

    /// Applies a delta that does not just lengthen the last part.
    fn add(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Text(text) => self.parts.push(Part::Text(text.into())),
            Delta::Commentary(text) => self.parts.push(Part::Commentary(text.into())),
            Delta::Refusal(text) => self.parts.push(Part::Refusal(text.into())),
            Delta::Reasoning(text) => self.parts.push(Part::Reasoning(text.into())),
            Delta::HostedTool => self.parts.push(Part::HostedTool),
            Delta::Other => self.parts.push(Part::Other),
            Delta::Call(call) => self.parts.push(Part::ToolCall(call)),
            Delta::Signature(signature) => {
                // On the chat wire, Gemini's stands both among the reasoning details and on its call.
                let part = Part::Signature(signature);
                if !self.parts.contains(&part) {
                    self.parts.push(part);
                }
            }
            Delta::Arguments(index, more) => {
                if let Some(call) = self.latest_call(|call| call.index == Some(index)) {
                    call.push_arguments(more);
                }
            }
            Delta::AllArguments(index, all) => {
                if let Some(call) = self.latest_call(|call| call.index == Some(index)) {
                    call.complete_arguments(all);
                }
            }
            Delta::CallFragment(fragment) => self.add_fragment(&fragment),
            Delta::BlockStart => self.block_start = self.end(),
            Delta::Withdrawal => self.withdraw(),
            Delta::StopSequence(sequence) => self.stop_sequence = Some(sequence.into()),
            Delta::Paused => self.is_pending = true,
            // Some providers say "stop" after calling tools.
            Delta::Finish(Finish::Stop) if self.calls_tool() => {
                self.finish = Some(Finish::ToolCalls);
            }
            Delta::Finish(finish) => self.finish = Some(finish),
            Delta::Id(_) | Delta::Model(_) | Delta::Usage(_) => {}
            Delta::Extra | Delta::Annotation | Delta::Progress => {}
        }
    }

    fn latest_call(&mut self, matches: impl Fn(&ToolCall) -> bool) -> Option<&mut ToolCall> {
        self.parts.iter_mut().rev().find_map(|part| match part {
            Part::ToolCall(call) if matches(call) => Some(call),
            _ => None,
        })
    }

    /// A fragment that fits no call begins a new one. If that never gets a name, the answer is malformed.
    fn add_fragment(&mut self, fragment: &CallFragment<'_>) {
        let has_id = |call: &ToolCall| !call.id.is_empty() && call.id == fragment.id;
        let has_index = |call: &ToolCall| fragment.index.is_none() || call.index == fragment.index;
        // The id tells calls apart where the index cannot: it is missing, always the same, or always new.
        let has_both = |call: &ToolCall| has_id(call) && has_index(call);
        let candidate = if self.tool_calls().any(has_both) {
            self.latest_call(has_both)
        } else if fragment.name.is_empty() && !self.tool_calls().any(has_index) {
            self.latest_call(has_id)
        } else {
            self.latest_call(has_index)
        };
        if let Some(call) = candidate.filter(|call| call.is_continued_by(fragment)) {
            return call.push_fragment(fragment);
        }
        let mut call = ToolCall {
            freeform: fragment.freeform,
            index: fragment.index,
            ..ToolCall::default()
        };
        call.push_fragment(fragment);
        self.parts.push(Part::ToolCall(call));
    }

    /// The position after all the content so far.
    fn end(&mut self) -> Position {
        let count = self.parts.len();
        match self.parts.last_mut().and_then(Part::text_mut) {
            Some(text) => Position {
                part: count - 1,
                offset: text.len(),
            },
            None => Position {
                part: count,
                offset: 0,
            },
        }
    }

    fn withdraw(&mut self) {
        let start = self.block_start;
        self.parts
            .truncate(start.part + usize::from(start.offset > 0));
        if let Some(text) = self.parts.get_mut(start.part).and_then(Part::text_mut) {
            text.truncate(start.offset);
        }
        self.withdrawals.push(start);
    }
}
