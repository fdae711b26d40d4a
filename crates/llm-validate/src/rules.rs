//! The configured rules, and the check of one choice's text against them.

use std::sync::Arc;

use llm_core::ConfigError;
use serde_json::Value;

use crate::schema::Schema;

#[derive(Clone, Default)]
pub(crate) struct Rules {
    list: Vec<Rule>,
    /// Stands for the list.
    pub(crate) fingerprint: u64,
}

#[derive(Clone)]
pub(crate) enum Rule {
    /// A schema, with its text.
    Schema(Arc<Schema>, Vec<u8>),
    Required(Field),
    /// The field, or else the whole text, is one of the labels.
    Labels(Option<Field>, Vec<String>),
    MinChars(usize),
}

/// A member of the answer's JSON, by its name or by a JSON pointer.
#[derive(Clone)]
pub(crate) struct Field(pub(crate) String);

impl Field {
    fn find<'a>(&self, json: &'a Value) -> Option<&'a Value> {
        let found = if self.0.starts_with('/') {
            json.pointer(&self.0)
        } else {
            json.get(&self.0)
        };
        found.filter(|value| !value.is_null())
    }
}

impl Rule {
    pub(crate) fn schema(text: Vec<u8>) -> Result<Self, String> {
        Ok(Self::Schema(Arc::new(Schema::compile(&text)?), text))
    }

    pub(crate) fn labels(field: Option<Field>, labels: Vec<String>) -> Result<Self, ConfigError> {
        match labels.is_empty() {
            true => Err(ConfigError::new(
                "labels",
                "give at least one label, or no answer can pass",
            )),
            false => Ok(Self::Labels(field, labels)),
        }
    }

    fn spelling(&self) -> Vec<u8> {
        llm_wire::json::to_bytes(&match self {
            Self::Schema(_, text) => serde_json::json!(["schema", String::from_utf8_lossy(text)]),
            Self::Required(field) => serde_json::json!(["required", field.0]),
            Self::Labels(field, labels) => {
                serde_json::json!(["labels", field.as_ref().map(|it| &it.0), labels])
            }
            Self::MinChars(least) => serde_json::json!(["min_chars", least]),
        })
    }

    fn check(&self, text: &str, json: &Value) -> Result<(), String> {
        let require =
            |holds: bool, breach: &dyn Fn() -> String| if holds { Ok(()) } else { Err(breach()) };
        match self {
            Self::Schema(schema, _) => fits(schema, json),
            Self::Required(field) => require(field.find(json).is_some(), &|| {
                format!("the answer lacks the field `{}`", field.0)
            }),
            Self::Labels(field, labels) => {
                let said = field
                    .as_ref()
                    .map_or(Some(text.trim()), |field| field.find(json)?.as_str());
                require(labels.iter().any(|label| Some(&**label) == said), &|| {
                    let what = field
                        .as_ref()
                        .map_or("the answer".into(), |it| format!("the field `{}`", it.0));
                    format!("{what} is not one of: {}", labels.join(", "))
                })
            }
            Self::MinChars(least) => {
                require(text.trim().chars().take(*least).count() == *least, &|| {
                    format!("the answer is shorter than {least} characters")
                })
            }
        }
    }
}

pub(crate) fn fits(schema: &Schema, json: &Value) -> Result<(), String> {
    schema
        .check(json)
        .map_err(|breach| format!("the answer does not fit the schema: {breach}"))
}

impl Rules {
    pub(crate) fn add(&mut self, rule: Rule) {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&self.fingerprint.to_le_bytes())
            .update(&rule.spelling());
        self.fingerprint = hasher
            .finalize()
            .as_bytes()
            .first_chunk()
            .copied()
            .map_or(0, u64::from_le_bytes);
        self.list.push(rule);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(crate) fn need_json(&self) -> bool {
        self.list
            .iter()
            .any(|rule| !matches!(rule, Rule::Labels(None, _) | Rule::MinChars(_)))
    }

    /// Whether the caller will parse the text or match on it, rather than just show it.
    pub(crate) fn need_structure(&self) -> bool {
        self.list
            .iter()
            .any(|rule| !matches!(rule, Rule::MinChars(_)))
    }

    pub(crate) fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.list.iter().filter_map(|rule| {
            if let Rule::Schema(schema, _) = rule {
                Some(schema)
            } else {
                None
            }
        })
    }

    /// `json` is `text` parsed, if the rules [need](Self::need_json) that.
    pub(crate) fn check(&self, text: &str, json: &Value) -> Result<(), String> {
        self.list.iter().try_for_each(|rule| rule.check(text, json))
    }
}
