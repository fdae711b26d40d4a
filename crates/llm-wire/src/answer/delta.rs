//! The pieces that an answer arrives in, and how they add up.

use std::borrow::Cow;

use llm_core::{Failure, Kind, Usage};

use super::{Answer, Choice, Finish, Part, Signature, ToolCall};
use crate::Api;

const MAX_CHOICES: usize = 256;
const MAX_PARTS: usize = 8192;

/// One piece of an answer, as a wire's reader gives it and a wire's writer takes it.
#[doc(hidden)]
pub enum Delta<'a> {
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
    /// All the text, or all of a call's arguments, once more. It counts only if none came in pieces.
    AllText(&'a str),
    AllArguments {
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

impl Delta<'_> {
    pub(crate) fn signature(signer: Api, value: &str, redacted: bool) -> Self {
        Self::Signature(Cow::Owned(Signature {
            signer,
            value: value.into(),
            redacted,
        }))
    }

    /// The bytes that it adds to an answer.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text)
            | Self::Refusal(text)
            | Self::Reasoning(text)
            | Self::Arguments { text, .. } => text.len(),
            Self::Signature(signature) => signature.value.len(),
            Self::ToolCall { id, name, .. } => id.len() + name.len(),
            _ => 0,
        }
    }

    /// Whether it is text, reasoning or a tool call, which a caller cannot be made to unsee.
    #[doc(hidden)]
    pub fn is_content(&self) -> bool {
        match self {
            Self::Text(text) | Self::Reasoning(text) => !text.trim_start().is_empty(),
            _ => matches!(self, Self::ToolCall { .. } | Self::Other),
        }
    }
}

impl Answer {
    /// Adds a piece. Returns it, as a writer should get it, if it told anything new.
    #[doc(hidden)]
    pub fn apply<'a>(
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
            | Delta::AllText("")
            | Delta::AllArguments { text: "", .. }
            | Delta::Arguments { text: "", .. } => false,
            _ => {
                if choice >= MAX_CHOICES
                    || self
                        .choices
                        .get(choice)
                        .is_some_and(|it| it.parts.len() >= MAX_PARTS)
                {
                    return Err(Failure::new(
                        Kind::ServerError,
                        "the answer has too many choices or parts",
                    ));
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
    #[doc(hidden)]
    pub fn replay(&self, mut write: impl FnMut(&Delta<'_>)) {
        write(&Delta::Id(&self.id));
        write(&Delta::Model(&self.model));
        self.usage.inspect(|usage| write(&Delta::Usage(*usage)));
        self.choices
            .iter()
            .take(1)
            .flat_map(|choice| &choice.parts)
            .for_each(|part| part.replay(&mut write));
    }
}

impl Part {
    #[doc(hidden)]
    pub fn replay(&self, mut write: impl FnMut(&Delta<'_>)) {
        match self {
            Self::Text(text) => write(&Delta::Text(text)),
            Self::Refusal(text) => write(&Delta::Refusal(text)),
            Self::Reasoning(text) => write(&Delta::Reasoning(text)),
            Self::Signature(signature) => write(&Delta::Signature(Cow::Borrowed(signature))),
            Self::Other => write(&Delta::Other),
            Self::ToolCall(call) => {
                let key = Some(call.position);
                write(&Delta::ToolCall {
                    key,
                    id: &call.id,
                    name: &call.name,
                    freeform: call.freeform,
                });
                if !call.arguments.is_empty() {
                    write(&Delta::Arguments {
                        key,
                        text: &call.arguments,
                    });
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
    fn call_mut(&mut self, key: Option<usize>) -> Option<&mut ToolCall> {
        self.parts.iter_mut().rev().find_map(|part| match part {
            Part::ToolCall(call) if key.is_none() || call.key == key => Some(call),
            _ => None,
        })
    }

    #[doc(hidden)]
    pub fn apply<'a>(&mut self, delta: Delta<'a>) -> Option<Delta<'a>> {
        match (&delta, self.parts.last_mut()) {
            (Delta::Text(more), Some(Part::Text(text)))
            | (Delta::Refusal(more), Some(Part::Refusal(text)))
            | (Delta::Reasoning(more), Some(Part::Reasoning(text))) => text.push_str(more),
            (Delta::Other, Some(Part::Other))
            | (Delta::Id(_) | Delta::Model(_) | Delta::Extra | Delta::Usage(_), _) => {}
            (Delta::Text(text), _) => self.parts.push(Part::Text((*text).to_owned())),
            (Delta::Refusal(text), _) => self.parts.push(Part::Refusal((*text).to_owned())),
            (Delta::Reasoning(text), _) => self.parts.push(Part::Reasoning((*text).to_owned())),
            (&Delta::AllText(text), _) => {
                let is_news = self.texts().next().is_none();
                return is_news.then(|| self.apply(Delta::Text(text)))?;
            }
            (&Delta::AllArguments { key, text }, _) => {
                let is_news = self.call_mut(key)?.arguments.is_empty();
                return is_news.then(|| self.apply(Delta::Arguments { key, text }))?;
            }
            (Delta::Signature(signature), _) => {
                // On the chat wire, Gemini's stands both among the reasoning details and on its call.
                if self
                    .parts
                    .iter()
                    .any(|part| matches!(part, Part::Signature(seen) if *seen == **signature))
                {
                    return None;
                }
                self.parts
                    .push(Part::Signature(signature.clone().into_owned()))
            }
            (Delta::Other, _) => self.parts.push(Part::Other),
            (Delta::Finish(finish), _) => {
                // Some providers say "stop" after calling tools.
                let calls_tools = *finish == Finish::Stop && self.tool_calls().next().is_some();
                self.finish = Some(if calls_tools {
                    Finish::ToolCalls
                } else {
                    *finish
                });
            }
            (
                &Delta::ToolCall {
                    key,
                    id,
                    name,
                    freeform,
                },
                _,
            ) => {
                // Some providers repeat the id and the name with every piece of the arguments.
                if let Some(call) = key
                    .and_then(|_| self.call_mut(key))
                    .filter(|call| id.is_empty() || call.id == id)
                {
                    if call.name.is_empty() {
                        name.clone_into(&mut call.name);
                    }
                    return None;
                }
                let position = self
                    .tool_calls()
                    .next_back()
                    .map_or(0, |call| call.position + 1);
                let call = ToolCall {
                    id: id.into(),
                    name: name.into(),
                    freeform,
                    key,
                    position,
                    ..<_>::default()
                };
                self.parts.push(Part::ToolCall(call));
                return Some(Delta::ToolCall {
                    key: Some(position),
                    id,
                    name,
                    freeform,
                });
            }
            (&Delta::Arguments { key, text }, _) => {
                let call = self.call_mut(key)?;
                call.arguments.push_str(text);
                return Some(Delta::Arguments {
                    key: Some(call.position),
                    text,
                });
            }
        }
        Some(delta)
    }
}
