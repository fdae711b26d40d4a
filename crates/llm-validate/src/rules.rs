//! The configured rules, and the check of one choice's text against them.

use std::sync::Arc;

use llm_core::ConfigError;
use serde_json::{Value, json};

use crate::schema::{Author, Fit, Meter, Schema, Uncheckable, parse};

#[derive(Clone, Default)]
pub(crate) struct Rules {
    list: Vec<Rule>,
    fingerprint: u64,
}

#[derive(Clone)]
pub(crate) enum Rule {
    /// A schema, with its text.
    Schema(Arc<Schema>, String),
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
    pub(crate) fn schema(text: String) -> Result<Self, Uncheckable> {
        let mut meter = Meter::new(usize::MAX, None);
        let schema = Schema::compile(text.as_bytes(), Author::Operator, &mut meter)?;
        Ok(Self::Schema(Arc::new(schema), text))
    }

    pub(crate) fn labels(
        field: Option<Field>,
        labels: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, ConfigError> {
        let labels: Vec<_> = labels.into_iter().map(Into::into).collect();
        if labels.is_empty() {
            let cause = "give at least one label, or no answer can pass";
            return Err(ConfigError::new("labels", cause));
        }
        Ok(Self::Labels(field, labels))
    }

    fn describe(&self) -> Value {
        match self {
            Self::Schema(_, text) => json!(["schema", text]),
            Self::Required(field) => json!(["required", field.0]),
            Self::Labels(field, labels) => {
                json!(["labels", field.as_ref().map(|field| &field.0), labels])
            }
            Self::MinChars(least) => json!(["min_chars", least]),
        }
    }

    fn needs_json(&self) -> bool {
        !matches!(self, Self::Labels(None, _) | Self::MinChars(_))
    }

    fn check(&self, text: &str, json: &Value, meter: &mut Meter) -> Result<Fit, Uncheckable> {
        let breach = match self {
            Self::Schema(schema, _) => {
                let fit = schema.check(json, meter)?;
                return Ok(fit.about("the answer does not fit the schema"));
            }
            Self::Required(field) if field.find(json).is_none() => {
                format!("the answer lacks the field `{}`", field.0)
            }
            Self::Labels(None, labels) if !labels.iter().any(|label| label == text.trim()) => {
                format!("the answer is not one of: {}", labels.join(", "))
            }
            Self::Labels(Some(field), labels) if !has_label(field.find(json), labels) => {
                format!(
                    "the field `{}` is not one of: {}",
                    field.0,
                    labels.join(", ")
                )
            }
            Self::MinChars(least) if text.trim().chars().take(*least).count() < *least => {
                format!("the answer is shorter than {least} characters")
            }
            _ => return Ok(Fit::Fits),
        };
        Ok(Fit::Breach(breach))
    }
}

fn has_label(value: Option<&Value>, labels: &[String]) -> bool {
    value.is_some_and(|value| labels.iter().any(|label| value == label))
}

impl Rules {
    pub(crate) fn add(&mut self, rule: Rule) {
        let described = json!([self.fingerprint, rule.describe()]).to_string();
        let hash = blake3::hash(described.as_bytes());
        self.fingerprint = u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]));
        self.list.push(rule);
    }

    /// A number that is the same only for the same rules.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether the caller will parse the text or match on it, rather than just show it.
    pub(crate) fn need_structure(&self) -> bool {
        self.list
            .iter()
            .any(|rule| !matches!(rule, Rule::MinChars(_)))
    }

    pub(crate) fn check(&self, text: &str, meter: &mut Meter) -> Result<Fit, Uncheckable> {
        let mut json = Value::Null;
        if self.list.iter().any(Rule::needs_json) {
            json = match parse(text, meter)? {
                Ok(json) => json,
                Err(error) => return Ok(Fit::Breach(format!("the answer is not JSON: {error}"))),
            };
        }
        Fit::all(self.list.iter().map(|rule| rule.check(text, &json, meter)))
    }
}
