//! What is known about models and services: one table of data, in `table.json`, under the user's own rows.

pub(crate) mod facts;
mod pattern;
pub(crate) mod profile;

use std::sync::LazyLock;

use llm_core::ConfigError;
use serde::Deserialize;

use self::{
    facts::Facts,
    profile::{ModelName, Profile},
};

static BUILT_IN: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("table.json")).expect("a test reads the built-in table")
});

/// The table of what models and services take: the built-in rows, then yours. Where rows disagree, the later wins.
///
/// ```
/// use llm_wire::{Models, Profile};
///
/// let models = Models::new()
///     .with(Profile::model("support-*").max_output_tokens(4096).rejects(["temperature"]));
/// assert_eq!(models.max_output_tokens("azure", "support-v2"), Some(4096));
/// assert_eq!(models.max_output_tokens("openai", "gpt-4o-mini"), Some(16_384));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Models(Vec<Profile>);

impl Models {
    /// The built-in rows alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row, which overrides all before it.
    pub fn with(mut self, row: Profile) -> Self {
        self.0.push(row);
        self
    }

    /// Reports the first row that is wrong.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), ConfigError> {
        for (at, row) in self.0.iter().enumerate() {
            if let Some((key, cause)) = row.fault() {
                return Err(ConfigError::new(format!("models[{at}].{key}"), cause));
            }
        }
        Ok(())
    }

    /// The most tokens that `model` writes in one answer, at the provider of this name or host.
    pub fn max_output_tokens(&self, service: &str, model: &str) -> Option<u32> {
        self.facts(&[service], model).max_output_tokens()
    }

    /// The rows about `model` at a service that goes by these names.
    #[doc(hidden)]
    pub fn facts(&self, service: &[&str], model: &str) -> Facts<'_> {
        let model = model.to_ascii_lowercase();
        let model = ModelName::new(&model);
        let service: Vec<_> = service.iter().map(|it| it.to_ascii_lowercase()).collect();
        let applies = |row: &&Profile| row.applies_to(&service, &model);
        Facts::new(
            BUILT_IN.iter().filter(applies),
            self.0.iter().filter(applies),
        )
    }
}

impl Extend<Profile> for Models {
    fn extend<I: IntoIterator<Item = Profile>>(&mut self, rows: I) {
        self.0.extend(rows);
    }
}

impl IntoIterator for Models {
    type Item = Profile;
    type IntoIter = std::vec::IntoIter<Profile>;

    /// The rows that were added.
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_rows_are_valid() {
        Models(BUILT_IN.clone()).check().unwrap();
    }

    #[test]
    fn a_model_is_told_by_its_family_and_version() {
        let models = Models::new();
        for (model, cap) in [
            ("claude-3-opus-latest", Some(4096)),
            ("claude-3-5-haiku-latest", Some(8192)),
            ("claude-opus-4-20250514", Some(32_000)),
            ("anthropic/claude-haiku-4.5", Some(64_000)),
            ("us.anthropic.claude-opus-5-v1:0", Some(128_000)),
            ("gemini-2.0-flash", Some(8192)),
            ("gemini-flash-latest", Some(65_536)),
            ("GPT-4o-mini", Some(16_384)),
            ("gpt-35-turbo", Some(4096)),
            ("openai/o4-mini", Some(100_000)),
            ("gpt-5.5", Some(128_000)),
            ("gpt-oss-20b", None),
            ("olmo", None),
        ] {
            assert_eq!(models.max_output_tokens("any", model), cap, "{model}");
        }
    }

    #[test]
    fn a_later_row_overrides_an_earlier_one() {
        let models = Models::new().with(Profile::service("Mine").accepts(["temperature"]));
        assert!(models.facts(&["other"], "o3").rejects("temperature"));
        assert!(!models.facts(&["mine"], "o3").rejects("temperature"));
    }

    #[test]
    fn a_wrong_row_is_named() {
        let models = Models::new().with(Profile::model("m").since("new"));
        assert!(
            models
                .check()
                .unwrap_err()
                .to_string()
                .contains("models[0].since")
        );
    }
}
