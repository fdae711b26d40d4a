//! One row of the table of models and services.

use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use crate::{
    json::{self, compose::written_by},
    wire::Api,
};

/// How hard a model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Effort {
    /// It does not think.
    None,
    /// As little as it can.
    Minimal,
    /// A little.
    Low,
    /// The usual amount.
    Medium,
    /// Much.
    High,
    /// More than `High`.
    XHigh,
    /// As much as it can.
    Max,
}

written_by!(json::write: Effort);

impl Effort {
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        serde_json::from_value(name.to_ascii_lowercase().into()).ok()
    }
}

/// What some models, or the models of some service, take. A row of [`Models`](crate::Models).
///
/// In a pattern, `*` stands for any text and `|` separates alternatives. Letter case does not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Profile {
    /// A pattern for the model's name, with or without what goes before its last slash.
    #[cfg_attr(feature = "schemars", schemars(with = "Option<String>"))]
    pub(super) model: Option<Pattern>,
    /// A pattern for the provider's name or its host.
    #[cfg_attr(feature = "schemars", schemars(with = "Option<String>"))]
    service: Option<Pattern>,
    /// The first version that the row is about, such as "4.6". A name with no version counts as the newest.
    since: Option<String>,
    /// Whose model it is, and so whose signed reasoning it wants back.
    pub(super) maker: Option<Api>,
    /// The most tokens that it writes in one answer. A higher cap is lowered to this.
    pub(super) max_output_tokens: Option<u32>,
    /// The longest name of a tool. Longer ones are shortened, and restored in the answer.
    pub(super) max_tool_name: Option<usize>,
    /// The levels of reasoning effort that it takes; none if it does not reason.
    pub(super) efforts: Option<Vec<Effort>>,
    /// Parameters and features that it takes, whatever an earlier row says.
    pub(super) accepts: Vec<String>,
    /// Parameters and features that it rejects.
    pub(super) rejects: Vec<String>,
}

impl Profile {
    /// A row about the models whose name fits `pattern`.
    pub fn model(pattern: impl Into<String>) -> Self {
        Self {
            model: Some(Pattern::from(pattern.into())),
            ..Self::default()
        }
    }

    /// A row about all models of the providers whose name or host fits `pattern`.
    pub fn service(pattern: impl Into<String>) -> Self {
        Self::default().at(pattern)
    }

    /// Limits the row to the providers whose name or host fits `pattern`.
    pub fn at(mut self, pattern: impl Into<String>) -> Self {
        self.service = Some(Pattern::from(pattern.into()));
        self
    }

    /// Limits the row to models from this version on, such as `"4.6"`.
    pub fn since(mut self, version: impl Into<String>) -> Self {
        self.since = Some(version.into());
        self
    }

    /// Says whose model it is, and so whose signed reasoning it wants back.
    pub fn maker(mut self, maker: Api) -> Self {
        self.maker = Some(maker);
        self
    }

    /// The most tokens that it writes in one answer. A higher cap is lowered to this.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// The longest name of a tool. Longer ones are shortened, and restored in the answer.
    pub fn max_tool_name(mut self, length: usize) -> Self {
        self.max_tool_name = Some(length);
        self
    }

    /// The levels of reasoning effort that it takes; none if it does not reason.
    pub fn efforts(mut self, levels: impl IntoIterator<Item = Effort>) -> Self {
        self.efforts = Some(levels.into_iter().collect());
        self
    }

    /// Parameters and features that it takes, whatever an earlier row says.
    pub fn accepts(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.accepts.extend(names.into_iter().map(Into::into));
        self
    }

    /// Parameters and features that it rejects.
    pub fn rejects(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.rejects.extend(names.into_iter().map(Into::into));
        self
    }

    /// The key that is wrong, and why.
    pub(super) fn fault(&self) -> Option<(&'static str, &'static str)> {
        if self.model.is_none() && self.service.is_none() {
            return Some(("model", "is needed in a row that has no `service`"));
        }
        if self
            .since
            .as_deref()
            .is_some_and(|it| version(it).is_none())
        {
            return Some(("since", "must be a version such as \"4.6\""));
        }
        if self.max_output_tokens == Some(0) {
            return Some(("max_output_tokens", "must be above 0"));
        }
        if self.max_tool_name.is_some_and(|length| length < 16) {
            return Some(("max_tool_name", "must be at least 16"));
        }
        let is_known = |name: &String| NAMES.split_whitespace().any(|known| known == name);
        let lists = [("accepts", &self.accepts), ("rejects", &self.rejects)];
        let (key, _) = lists
            .into_iter()
            .find(|(_, names)| !names.iter().all(is_known))?;
        Some((key, "holds a name that docs/translation.md does not list"))
    }

    /// The names are in lower case.
    pub(super) fn applies_to(&self, service: &[String], model: &ModelName<'_>) -> bool {
        let is_model = |pattern: &Pattern| {
            let has_prefix = model.bare.len() < model.full.len();
            pattern.matches(model.bare) || (has_prefix && pattern.matches(model.full))
        };
        let is_service = |pattern: &Pattern| service.iter().any(|name| pattern.matches(name));
        let is_new_enough = |since: &str| model.version.is_none_or(|it| Some(it) >= version(since));
        self.model.as_ref().is_none_or(is_model)
            && self.service.as_ref().is_none_or(is_service)
            && self.since.as_deref().is_none_or(is_new_enough)
    }
}

/// A model's name, taken apart once for all rows.
pub(super) struct ModelName<'a> {
    full: &'a str,
    /// What comes after the last slash.
    bare: &'a str,
    version: Option<(u32, u32)>,
}

impl<'a> ModelName<'a> {
    pub(super) fn new(full: &'a str) -> Self {
        let bare = full.rsplit('/').next().unwrap_or(full);
        Self {
            full,
            bare,
            version: version(bare),
        }
    }
}

/// What a row can accept or reject.
const NAMES: &str = "
    temperature top_p top_k seed frequency_penalty presence_penalty stop parallel_tool_calls strict
    max_tokens max_completion_tokens json_schema reasoning_effort reasoning summary thinking budget_tokens
    reasoning_content reasoning_details signature prompt_cache_key include store
    stream_options user metadata service_tier safety_identifier verbosity provider enable_thinking prefix
    adaptive_thinking thinking_level effort_with_tools json_with_tools allowed_tools forced_tool_choice system_turns
    user_after_tool any_call_id unsigned_calls calls_without_reasoning files responses";

/// The version in a name such as `claude-sonnet-4-6`, `gpt-4o` or `gemini-2.5-pro`.
fn version(name: &str) -> Option<(u32, u32)> {
    // Longer numbers are dates and sizes.
    let number = |word: &str| {
        let digits = word.trim_end_matches('o');
        digits.parse().ok().filter(|_| digits.len() <= 2)
    };
    let words = name.split(['-', '.', '@', ':', '_']);
    let mut numbers = words.map(number).skip_while(Option::is_none);
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
