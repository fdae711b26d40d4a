//! Turns Gemini's schemas, which are a dialect of OpenAPI's, into JSON Schema. One that is JSON Schema already stays
//! as it is, except that callers spell types in capitals there too.

use bytes::Bytes;

use crate::{
    conversation::schema::{MAX_DEPTH, keyword},
    json::{Raw, edits::Edits, verbatim::Json},
};

/// The keywords that Google's SDKs also spell otherwise.
const SPELLINGS: [(&str, &str); 10] = [
    ("min_items", "minItems"),
    ("max_items", "maxItems"),
    ("min_length", "minLength"),
    ("max_length", "maxLength"),
    ("min_properties", "minProperties"),
    ("max_properties", "maxProperties"),
    ("additional_properties", "additionalProperties"),
    ("any_of", "anyOf"),
    ("ref", "$ref"),
    ("defs", "$defs"),
];

pub(super) fn to_json_schema(schema: &str) -> Option<Bytes> {
    // One that is too deep to read is still a demand, for the validator to refuse.
    let converted = Raw::parse(schema).map(from_dialect);
    let json = converted.as_ref().map_or(schema.as_bytes(), Json::bytes);
    (!json.is_empty()).then(|| Bytes::copy_from_slice(json))
}

pub(super) fn from_dialect(schema: Raw<'_>) -> Json<'_> {
    let mut edits = Edits::default();
    convert(schema, 0, &mut edits);
    edits.apply(schema)
}

fn convert(schema: Raw<'_>, depth: usize, edits: &mut Edits) {
    let Some(keywords) = schema.members().filter(|_| depth <= MAX_DEPTH) else {
        return;
    };
    if keyword(&keywords, "nullable").is_true() {
        edits.wrap(schema, r#"{"anyOf":["#, r#",{"type":"null"}]}"#);
    }
    let kind = keyword(&keywords, "type").text().to_ascii_lowercase();
    for (name, value) in keywords {
        let respelled = SPELLINGS.iter().find(|(other, _)| *other == name);
        let name = respelled.map_or(&*name, |(_, name)| name);
        let says_nothing = match name {
            "const" | "default" => false,
            "nullable" | "propertyOrdering" | "property_ordering" => true,
            "type" if kind == "type_unspecified" => true,
            "format" => value.text() == "enum",
            "enum" => !value.is_said(),
            _ => value.json() == "null" && !name.contains('"'),
        };
        if says_nothing {
            edits.remove(value);
            continue;
        }
        if let Some((_, name)) = respelled {
            edits.rename(value, name);
        }
        match name {
            "type" if value.json().contains(char::is_uppercase) => {
                edits.replace(
                    value,
                    Json::Written(value.json().to_ascii_lowercase().into()),
                );
            }
            "$ref" if value.text().starts_with("#/defs/") => {
                edits.replace(value, value.text().replacen("#/defs/", "#/$defs/", 1));
            }
            "enum" if matches!(&*kind, "integer" | "number" | "boolean") => {
                for option in value.elements() {
                    unquote(option, edits);
                }
            }
            "properties" | "$defs" | "definitions" => {
                for (_, inner) in value.members().unwrap_or_default() {
                    convert(inner, depth + 1, edits);
                }
            }
            "items" | "prefixItems" | "additionalProperties" | "anyOf" | "oneOf" | "allOf" => {
                for inner in value.elements() {
                    convert(inner, depth + 1, edits);
                }
            }
            _ if name.starts_with("min") || name.starts_with("max") => unquote(value, edits),
            _ => {}
        }
    }
}

/// Gemini writes 64-bit numbers, and the options of every enum, as strings.
fn unquote(value: Raw<'_>, edits: &mut Edits) {
    if let Some(inner) = Raw::parse(&value.text()) {
        edits.replace(value, Json::Read(inner));
    }
}
