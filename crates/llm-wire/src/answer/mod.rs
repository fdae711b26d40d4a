//! An answer in no particular wire format.

mod call;
mod choice;
mod cursor;
mod delta;

use std::{borrow::Cow, fmt};

use llm_core::{Failure, Kind, Usage};
use serde::de::DeserializeOwned;

pub(crate) use self::{call::CallFragment, delta::Delta};
pub use self::{
    call::ToolCall,
    choice::{Choice, Finish, Part, Signature},
    cursor::{Cursor, Piece},
};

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
    /// Whether the provider said something that the fields above do not hold.
    pub(crate) has_extras: bool,
    /// Whether some of that is what a caller reads beside the text, such as citations.
    pub(crate) has_annotations: bool,
}

impl Answer {
    /// A finished answer that says `text`.
    pub fn of_text(text: impl Into<String>) -> Self {
        Self::of_parts(vec![Part::Text(text.into())], Finish::Stop)
    }

    /// A finished answer with one choice, which used no tokens.
    pub fn of_parts(parts: Vec<Part>, finish: Finish) -> Self {
        let choice = Choice {
            parts,
            finish: Some(finish),
            ..Choice::default()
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

    /// The first choice's calls to the caller's tools.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.choices.iter().take(1).flat_map(Choice::tool_calls)
    }

    /// Whether a choice was cut short by the output cap, or paused by the provider.
    pub fn is_truncated(&self) -> bool {
        self.choices
            .iter()
            .any(|choice| choice.finish == Some(Finish::Truncated))
    }

    /// Whether writing it anew, whole or as a stream, would lose nothing that the provider said.
    pub fn is_plain(&self) -> bool {
        !self.has_extras && self.is_translatable()
    }

    /// Whether a caller reads nothing in it beside the parts: no citations, log probabilities or hosted tool's work.
    #[doc(hidden)]
    pub fn is_unannotated(&self) -> bool {
        !self.has_annotations && self.is_translatable()
    }

    /// Whether another wire can carry all that is meant for the caller.
    #[doc(hidden)]
    pub fn is_translatable(&self) -> bool {
        matches!(&self.choices[..], [choice] if !choice.parts.contains(&Part::Other))
    }

    /// Whether every choice has its finish reason.
    #[doc(hidden)]
    pub fn is_finished(&self) -> bool {
        !self.choices.is_empty() && self.choices.iter().all(|choice| choice.finish.is_some())
    }

    /// Fails if the caller would take a malformed tool call for a finished one.
    #[doc(hidden)]
    pub fn check_calls(&self) -> Result<(), Failure> {
        self.choices.iter().try_for_each(Choice::check_calls)
    }

    /// What makes a finished answer a poor one: a refusal, an empty turn or a malformed tool call.
    ///
    /// `may_be_empty` is called only for an empty answer, since it has to read the request.
    #[doc(hidden)]
    pub fn flaw(&self, may_be_empty: impl Fn() -> bool) -> Option<Failure> {
        let flaw_in = |choice: &Choice| {
            if choice.is_refusal() {
                return Some(Failure::from(Kind::Refused));
            }
            if choice.is_empty() && choice.owes_text() && !may_be_empty() {
                return Some(Kind::Empty.into());
            }
            choice.check_calls().err()
        };
        let flaw = self.choices.iter().find_map(flaw_in)?;
        Some(flaw.with_is_answer(true))
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("model", &self.model)
            .field("choices", &self.choices)
            .field("usage", &self.usage)
            .finish()
    }
}

/// What a model wrote must not reach a log, so these types print only their names.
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

/// The failure for an answer that cannot be written in another form.
pub fn untranslatable() -> Failure {
    Failure::new(
        Kind::Unsupported,
        "the answer holds content that the caller's format cannot carry",
    )
}
