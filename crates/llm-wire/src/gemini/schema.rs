//! Turns a `responseSchema`, which is a dialect of OpenAPI's, into JSON Schema.

use bytes::Bytes;
use serde_json::{Map, Value, json};

/// Keywords that carry over, under either spelling. The rest only guide the model.
const LIMITS: [(&str, &str); 8] = [
    ("minItems", "min_items"),
    ("maxItems", "max_items"),
    ("minLength", "min_length"),
    ("maxLength", "max_length"),
    ("minProperties", "min_properties"),
    ("maxProperties", "max_properties"),
    ("minimum", "minimum"),
    ("maximum", "maximum"),
];

pub(super) fn to_json_schema(schema: &str) -> Option<Bytes> {
    match serde_json::from_str(schema) {
        Ok(parsed) => Some(crate::json::to_bytes(&convert(&parsed)).into()),
        // One that is too deep to read is still a demand, for the validator to refuse.
        Err(_) => (!schema.is_empty()).then(|| Bytes::copy_from_slice(schema.as_bytes())),
    }
}

fn convert(schema: &Value) -> Value {
    let get = |camel, snake| {
        [camel, snake]
            .into_iter()
            .find_map(|name: &str| schema.get(name).filter(|it| !it.is_null()))
    };
    let each_member = |members: &Map<_, _>| {
        members
            .iter()
            .map(|(name, it)| (String::clone(name), convert(it)))
            .collect()
    };
    let kind = schema["type"]
        .as_str()
        .map(str::to_ascii_lowercase)
        .filter(|kind| kind != "type_unspecified");
    let is_text = kind.as_deref().is_none_or(|kind| kind == "string");
    let options = |options: &Vec<Value>| {
        options
            .iter()
            .map(|it| if is_text { it.clone() } else { unquoted(it) })
            .collect()
    };
    let reference = get("$ref", "ref")
        .and_then(Value::as_str)
        .map(|to| to.replacen("#/defs/", "#/$defs/", 1));
    let further = |further: &Value| {
        if further.is_object() {
            convert(further)
        } else {
            further.clone()
        }
    };

    let keywords = [
        ("type", kind.clone().map(Value::from)),
        (
            "enum",
            schema["enum"]
                .as_array()
                .filter(|all| !all.is_empty())
                .map(options),
        ),
        ("items", get("items", "items").map(convert)),
        (
            "properties",
            schema["properties"].as_object().map(each_member),
        ),
        (
            "additionalProperties",
            get("additionalProperties", "additional_properties").map(further),
        ),
        ("required", get("required", "required").cloned()),
        ("pattern", get("pattern", "pattern").cloned()),
        (
            "anyOf",
            get("anyOf", "any_of")
                .and_then(Value::as_array)
                .map(|all| all.iter().map(convert).collect()),
        ),
        ("$ref", reference.map(Value::from)),
    ];
    let limits = LIMITS.map(|(camel, snake)| (camel, get(camel, snake).map(unquoted)));
    let mut converted: Value = keywords
        .into_iter()
        .chain(limits)
        .filter_map(|(name, it)| Some((name, it?)))
        .collect();
    if schema["nullable"] == true {
        converted = json!({ "anyOf": [converted, { "type": "null" }] });
    }
    if let Some(definitions) = get("$defs", "defs").and_then(Value::as_object) {
        converted["$defs"] = each_member(definitions);
    }
    converted
}

/// Gemini writes 64-bit numbers, and the options of every enum, as strings.
fn unquoted(value: &Value) -> Value {
    value
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_else(|| value.clone())
}
