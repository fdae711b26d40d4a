//! The keywords that judge one value without a subschema, which the jsonschema crate evaluates.

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value};

use super::{Author, Exhausted, Meter, Uncheckable};

const KEYWORDS: [&str; 17] = [
    "const",
    "dependentRequired",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "required",
    "type",
    "uniqueItems",
];

/// The specification leaves it open whether these are checked, and providers mostly do not. Some
/// parse the answer's text at a cost that cannot be told beforehand.
const OPERATORS_KEYWORDS: [&str; 3] = ["contentEncoding", "contentMediaType", "format"];

pub(super) struct Assertions {
    validator: Validator,
    /// The steps that comparing a value with the keywords' own values takes.
    steps: usize,
    compares_items: bool,
}

impl Assertions {
    /// A schema of those keywords of `subschema` that are assertions; `None` if there are none.
    pub(super) fn select(subschema: &Map<String, Value>, author: Author) -> Option<Value> {
        let is_assertion = |name: &str| {
            KEYWORDS.contains(&name)
                || (author == Author::Operator && OPERATORS_KEYWORDS.contains(&name))
        };
        let mut selected: Map<_, _> = subschema
            .iter()
            .filter(|(name, _)| is_assertion(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        // Some providers obey OpenAPI's `nullable`, so their null must not count as a breach.
        if author == Author::Caller && subschema.get("nullable") == Some(&Value::Bool(true)) {
            allow_null(&mut selected);
        }
        (!selected.is_empty()).then_some(selected.into())
    }

    /// Compiles what [`select`](Self::select) gave, whose JSON text has `bytes` bytes.
    pub(super) fn compile(
        selected: &Value,
        bytes: usize,
        draft: Draft,
        meter: &mut Meter,
    ) -> Result<Self, Uncheckable> {
        // Looking for duplicates in a list takes quadratic time when their hashes collide.
        meter.charge(2000)?;
        meter.charge_each(bytes, 10 + bytes / 512)?;
        let options = jsonschema::options().with_draft(draft).offline();
        let validator = options.build(selected).map_err(|error| {
            Uncheckable::unsupported(format_args!("{}: {error}", error.instance_path()))
        })?;
        let division = selected.get("multipleOf").map_or(0, |_| 1000);
        Ok(Self {
            validator,
            steps: bytes / 4 + division,
            compares_items: selected["uniqueItems"] == true,
        })
    }

    pub(super) fn hold_for(&self, value: &Value, meter: &mut Meter) -> Result<bool, Exhausted> {
        meter.charge(self.steps)?;
        match value {
            Value::String(text) => meter.charge(text.len() / 8)?,
            Value::Array(items) if self.compares_items => {
                meter.charge_each(size(value), 4 + items.len() / 4)?;
            }
            _ => {}
        }
        Ok(self.validator.is_valid(value))
    }

    /// Says which keyword `value` breaks, without quoting it.
    pub(super) fn explain(&self, value: &Value) -> Option<String> {
        let error = self.validator.validate(value).err()?;
        Some(error.masked().to_string())
    }
}

fn allow_null(assertions: &mut Map<String, Value>) {
    if let Some(kind) = assertions.get_mut("type")
        && kind.as_str().is_some_and(|kind| kind != "null")
    {
        *kind = vec![kind.take(), "null".into()].into();
    }
    if let Some(Value::Array(options)) = assertions.get_mut("enum")
        && !options.contains(&Value::Null)
    {
        options.push(Value::Null);
    }
}

/// The number of values in `value`, where a long string counts as several.
fn size(value: &Value) -> usize {
    let member = |(name, value): (&String, &Value)| name.len() / 32 + size(value);
    1 + match value {
        Value::String(text) => text.len() / 32,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(member).sum(),
        _ => 0,
    }
}
