//! An answer in no particular wire format.

mod delta;

use std::{borrow::Cow, fmt};

use llm_core::{Failure, Kind, Usage};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::Api;

pub use self::delta::Delta;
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
    /// A provider's seal on the reasoning before it. Gemini sends it on the part that follows.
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

impl Answer {
    /// A finished answer that says `text`.
    pub fn of_text(text: impl Into<String>) -> Self {
        Self::of_parts(vec![Part::Text(text.into())], Finish::Stop)
    }

    /// A finished answer with one choice, which used no tokens.
    pub fn of_parts(mut parts: Vec<Part>, finish: Finish) -> Self {
        let calls = parts.iter_mut().filter_map(|part| {
            if let Part::ToolCall(call) = part {
                Some(call)
            } else {
                None
            }
        });
        calls
            .enumerate()
            .for_each(|(position, call)| call.position = position);
        let choice = Choice {
            parts,
            finish: Some(finish),
        };
        Self {
            choices: vec![choice],
            usage: Some(Usage::default()),
            ..Self::default()
        }
    }

    /// The text of the first choice.
    pub fn text(&self) -> Cow<'_, str> {
        self.choices.first().map(Choice::text).unwrap_or_default()
    }

    /// That text as JSON of the type `T`, or else an `invalid_output` failure.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.text())
            .map_err(|error| Failure::from(Kind::InvalidOutput).with_message(error.to_string()))
    }

    /// Whether a choice was cut short by the output cap.
    pub fn is_truncated(&self) -> bool {
        self.choices
            .iter()
            .any(|choice| choice.finish == Some(Finish::Truncated))
    }

    /// Whether writing it anew, whole or as a stream, would lose nothing that the provider said.
    pub fn is_plain(&self) -> bool {
        !self.has_extras && self.is_translatable()
    }

    #[doc(hidden)]
    pub fn is_translatable(&self) -> bool {
        matches!(&self.choices[..], [choice] if !choice.parts.contains(&Part::Other))
    }

    #[doc(hidden)]
    pub fn is_finished(&self) -> bool {
        !self.choices.is_empty() && self.choices.iter().all(|choice| choice.finish.is_some())
    }

    /// What is poor about a finished answer, if anything. `may_be_empty` is asked only about an empty one.
    #[doc(hidden)]
    pub fn flaw(&self, may_be_empty: impl Fn() -> bool) -> Option<Failure> {
        let flaw = self.choices.iter().find_map(|choice| match choice.finish {
            _ if choice.is_refusal() => Some(Kind::Refused.into()),
            Some(Finish::Truncated) => None,
            _ if choice.is_empty() && !may_be_empty() => Some(Kind::Empty.into()),
            _ if !choice.tool_calls().all(ToolCall::is_well_formed) => Some(Failure::new(
                Kind::InvalidOutput,
                "a tool call's arguments are not JSON",
            )),
            _ => None,
        });
        flaw.map(|flaw| flaw.with_is_answer(true))
    }
}

impl Choice {
    /// The text for the user, without reasoning.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.texts();
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |all, text| all + text)
    }

    /// The text after its first `skip` bytes.
    #[doc(hidden)]
    pub fn text_from(&self, mut skip: usize) -> String {
        let unread = self.texts().map(|text| {
            let rest = text.get(skip..).unwrap_or_default();
            skip = skip.saturating_sub(text.len());
            rest
        });
        unread.collect()
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| {
            if let Part::Text(text) = part {
                Some(&**text)
            } else {
                None
            }
        })
    }

    /// The calls to the caller's tools.
    pub fn tool_calls(&self) -> impl DoubleEndedIterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| {
            if let Part::ToolCall(call) = part {
                Some(call)
            } else {
                None
            }
        })
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.finish == Some(Finish::Refused)
            || self
                .parts
                .iter()
                .any(|part| matches!(part, Part::Refusal(_)))
    }

    /// Whether it has nothing for the caller; reasoning alone is nothing.
    pub fn is_empty(&self) -> bool {
        self.texts().all(|text| text.trim_start().is_empty())
            && !self
                .parts
                .iter()
                .any(|part| matches!(part, Part::ToolCall(_) | Part::Other))
    }
}

impl ToolCall {
    /// A call to the tool `name` with `arguments` as JSON text.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
            ..Self::default()
        }
    }

    /// The arguments as JSON text, with `{}` for none.
    pub fn arguments_json(&self) -> &str {
        if self.arguments.trim_start().is_empty() {
            "{}"
        } else {
            &self.arguments
        }
    }

    fn is_well_formed(&self) -> bool {
        self.freeform || serde_json::from_str::<IgnoredAny>(self.arguments_json()).is_ok()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            model,
            choices,
            usage,
            ..
        } = self;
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
