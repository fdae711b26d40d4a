//! An answer in no particular wire format, and the pieces that it arrives in.

use std::{borrow::Cow, fmt};

use serde::de::IgnoredAny;

use crate::{Api, Failure, Kind, Usage};

const MAX_CHOICES: usize = 256;
const MAX_PARTS: usize = 8192;

/// What a provider said, read from a whole body or gathered from a stream.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The provider's id for it.
    pub id: String,
    /// The model, as the provider named it.
    pub model: String,
    /// One for each completion; nearly always one.
    pub choices: Vec<Choice>,
    /// The tokens used, once the provider has said.
    pub usage: Option<Usage>,
    pub(crate) has_extras: bool,
}

/// One completion.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// Its content, in order.
    pub parts: Vec<Part>,
    /// Why it ended; `None` until it has.
    pub finish: Option<Finish>,
}

/// A run of content.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Part {
    /// Text for the user.
    Text(String),
    /// The model's words in declining.
    Refusal(String),
    /// The model's reasoning.
    Reasoning(String),
    /// A provider's seal on the parts before it.
    Signature(Signature),
    /// A call to one of the caller's tools.
    ToolCall(ToolCall),
    /// Content that only its own wire can carry, such as audio, an embedding or a hosted tool's result.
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

/// A call to one of the caller's tools.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The provider's id for it, which may be empty.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments as JSON text; empty if there are none.
    pub arguments: String,
    /// Whether the tool takes free text instead of JSON.
    pub freeform: bool,
    pub(crate) key: Option<usize>,
    pub(crate) position: usize,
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

/// One piece of an answer, as a wire's reader gives it and a wire's writer takes it.
pub(crate) enum Delta<'a> {
    Id(&'a str),
    Model(&'a str),
    Text(&'a str),
    Refusal(&'a str),
    Reasoning(&'a str),
    Signature(Cow<'a, Signature>),
    /// Readers give the wire's own `key` for the call, or none where calls arrive whole. Writers get its
    /// position among the choice's calls.
    ToolCall {
        key: Option<usize>,
        id: &'a str,
        name: &'a str,
        freeform: bool,
    },
    /// More arguments for the call with this `key`, or without one for the latest call.
    Arguments {
        key: Option<usize>,
        text: &'a str,
    },
    Other,
    /// The provider said more about the content than an `Answer` keeps: log probabilities, citations and such.
    Extra,
    Finish(Finish),
    /// Counts so far. A stream may give them in several parts.
    Usage(Usage),
}

impl Answer {
    /// A finished answer that says `text`.
    pub fn of_text(text: impl Into<String>) -> Self {
        Self::of_parts(vec![Part::Text(text.into())], Finish::Stop)
    }

    /// A finished answer with one choice, which used no tokens.
    pub fn of_parts(mut parts: Vec<Part>, finish: Finish) -> Self {
        let calls = parts
            .iter_mut()
            .filter_map(|part| if let Part::ToolCall(call) = part { Some(call) } else { None });
        calls.enumerate().for_each(|(position, call)| call.position = position);
        let choice = Choice { parts, finish: Some(finish) };
        Self { choices: vec![choice], usage: Some(Usage::default()), ..Self::default() }
    }

    /// The text of the first choice.
    pub fn text(&self) -> Cow<'_, str> {
        self.choices.first().map(Choice::text).unwrap_or_default()
    }

    /// Whether a choice was cut short by the output cap.
    pub fn is_truncated(&self) -> bool {
        self.choices.iter().any(|choice| choice.finish == Some(Finish::Truncated))
    }

    /// Whether writing it anew, whole or as a stream, would lose nothing that the provider said.
    pub fn is_plain(&self) -> bool {
        !self.has_extras && self.is_translatable()
    }

    pub(crate) fn is_translatable(&self) -> bool {
        matches!(&self.choices[..], [choice] if !choice.parts.contains(&Part::Other))
    }

    pub(crate) fn is_finished(&self) -> bool {
        !self.choices.is_empty() && self.choices.iter().all(|choice| choice.finish.is_some())
    }

    /// Whether text, reasoning or a tool call has arrived.
    pub(crate) fn has_content(&self) -> bool {
        self.choices.iter().flat_map(|choice| &choice.parts).any(|part| match part {
            Part::Text(text) | Part::Reasoning(text) => !text.trim_start().is_empty(),
            Part::ToolCall(_) | Part::Other => true,
            Part::Refusal(_) | Part::Signature(_) => false,
        })
    }

    /// What is poor about a finished answer, if anything. `may_be_empty` is asked only about an empty one.
    pub(crate) fn flaw(&self, may_be_empty: impl Fn() -> bool) -> Option<Failure> {
        let flaw = self.choices.iter().find_map(|choice| match choice.finish {
            _ if choice.is_refusal() => Some(Kind::Refused.into()),
            Some(Finish::Truncated) => None,
            _ if choice.is_empty() && !may_be_empty() => Some(Kind::Empty.into()),
            _ if !choice.tool_calls().all(ToolCall::is_well_formed) => {
                Some(Failure::new(Kind::InvalidOutput, "a tool call's arguments are not JSON"))
            }
            _ => None,
        });
        flaw.map(|flaw| flaw.with_is_answer(true))
    }

    /// Adds a piece. Returns it, as a writer should get it, if it told anything new.
    pub(crate) fn apply<'a>(
        &mut self,
        choice: usize,
        delta: Delta<'a>,
    ) -> Result<Option<Delta<'a>>, Failure> {
        let is_news = match &delta {
            Delta::Id(id) => replace(&mut self.id, id),
            Delta::Model(model) => replace(&mut self.model, model),
            Delta::Extra => !std::mem::replace(&mut self.has_extras, true),
            Delta::Usage(usage) => {
                self.usage = Some(self.usage.unwrap_or_default().combine(*usage, u64::max));
                true
            }
            Delta::Text("")
            | Delta::Refusal("")
            | Delta::Reasoning("")
            | Delta::Arguments { text: "", .. } => false,
            _ => {
                if choice >= MAX_CHOICES
                    || self.choices.get(choice).is_some_and(|it| it.parts.len() >= MAX_PARTS)
                {
                    return Err(Failure::new(Kind::ServerError, "the answer has too many choices or parts"));
                }
                if choice >= self.choices.len() {
                    self.choices.resize_with(choice + 1, Choice::default);
                }
                return Ok(self.choices[choice].apply(delta));
            }
        };
        Ok(is_news.then_some(delta))
    }

    /// Gives a writer the id, the model and the first choice's content so far.
    pub(crate) fn replay(&self, mut write: impl FnMut(&Delta<'_>)) {
        write(&Delta::Id(&self.id));
        write(&Delta::Model(&self.model));
        self.usage.inspect(|usage| write(&Delta::Usage(*usage)));
        for part in self.choices.iter().take(1).flat_map(|choice| &choice.parts) {
            match part {
                Part::Text(text) => write(&Delta::Text(text)),
                Part::Refusal(text) => write(&Delta::Refusal(text)),
                Part::Reasoning(text) => write(&Delta::Reasoning(text)),
                Part::Signature(signature) => write(&Delta::Signature(Cow::Borrowed(signature))),
                Part::Other => write(&Delta::Other),
                Part::ToolCall(call) => {
                    let key = Some(call.position);
                    write(&Delta::ToolCall { key, id: &call.id, name: &call.name, freeform: call.freeform });
                    if !call.arguments.is_empty() {
                        write(&Delta::Arguments { key, text: &call.arguments });
                    }
                }
            }
        }
    }
}

fn replace(field: &mut String, value: &str) -> bool {
    let changes = !value.is_empty() && field != value;
    if changes {
        value.clone_into(field);
    }
    changes
}

impl Choice {
    /// The text for the user, without reasoning.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.texts();
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |all, text| all + text)
    }

    /// The text after its first `skip` bytes.
    pub(crate) fn text_from(&self, mut skip: usize) -> String {
        let unread = self.texts().map(|text| {
            let rest = text.get(skip..).unwrap_or_default();
            skip = skip.saturating_sub(text.len());
            rest
        });
        unread.collect()
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None })
    }

    /// The calls to the caller's tools.
    pub fn tool_calls(&self) -> impl DoubleEndedIterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| if let Part::ToolCall(call) = part { Some(call) } else { None })
    }

    fn is_refusal(&self) -> bool {
        self.finish == Some(Finish::Refused) || self.parts.iter().any(|part| matches!(part, Part::Refusal(_)))
    }

    /// Whether it has nothing for the caller; reasoning alone is nothing.
    pub fn is_empty(&self) -> bool {
        self.texts().all(|text| text.trim_start().is_empty())
            && !self.parts.iter().any(|part| matches!(part, Part::ToolCall(_) | Part::Other))
    }

    fn call_mut(&mut self, key: Option<usize>) -> Option<&mut ToolCall> {
        self.parts.iter_mut().rev().find_map(|part| match part {
            Part::ToolCall(call) if key.is_none() || call.key == key => Some(call),
            _ => None,
        })
    }

    fn apply<'a>(&mut self, delta: Delta<'a>) -> Option<Delta<'a>> {
        match (&delta, self.parts.last_mut()) {
            (Delta::Text(more), Some(Part::Text(text)))
            | (Delta::Refusal(more), Some(Part::Refusal(text)))
            | (Delta::Reasoning(more), Some(Part::Reasoning(text))) => text.push_str(more),
            (Delta::Other, Some(Part::Other))
            | (Delta::Id(_) | Delta::Model(_) | Delta::Extra | Delta::Usage(_), _) => {}
            (Delta::Text(text), _) => self.parts.push(Part::Text((*text).to_owned())),
            (Delta::Refusal(text), _) => self.parts.push(Part::Refusal((*text).to_owned())),
            (Delta::Reasoning(text), _) => self.parts.push(Part::Reasoning((*text).to_owned())),
            (Delta::Signature(signature), _) => {
                self.parts.push(Part::Signature(signature.clone().into_owned()))
            }
            (Delta::Other, _) => self.parts.push(Part::Other),
            (Delta::Finish(finish), _) => {
                // Some providers say "stop" after calling tools.
                let calls_tools = *finish == Finish::Stop && self.tool_calls().next().is_some();
                self.finish = Some(if calls_tools { Finish::ToolCalls } else { *finish });
            }
            (&Delta::ToolCall { key, id, name, freeform }, _) => {
                // Some providers repeat the id and the name with every piece of the arguments.
                if key.is_some() && self.call_mut(key).is_some_and(|call| id.is_empty() || call.id == id) {
                    return None;
                }
                let position = self.tool_calls().next_back().map_or(0, |call| call.position + 1);
                let call =
                    ToolCall { id: id.into(), name: name.into(), freeform, key, position, ..<_>::default() };
                self.parts.push(Part::ToolCall(call));
                return Some(Delta::ToolCall { key: Some(position), id, name, freeform });
            }
            (&Delta::Arguments { key, text }, _) => {
                let call = self.call_mut(key)?;
                call.arguments.push_str(text);
                return Some(Delta::Arguments { key: Some(call.position), text });
            }
        }
        Some(delta)
    }
}

impl ToolCall {
    /// A call to the tool `name` with `arguments` as JSON text.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), ..Self::default() }
    }

    /// The arguments as JSON text, with `{}` for none.
    pub fn arguments_json(&self) -> &str {
        if self.arguments.trim_start().is_empty() { "{}" } else { &self.arguments }
    }

    fn is_well_formed(&self) -> bool {
        self.freeform || serde_json::from_str::<IgnoredAny>(self.arguments_json()).is_ok()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, choices, usage, .. } = self;
        f.debug_struct("Answer")
            .field("model", model)
            .field("choices", choices)
            .field("usage", usage)
            .finish()
    }
}

macro_rules! debug_without_content {
    ($($name:ident)*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

debug_without_content!(Choice Part Signature ToolCall);
