//! JSON Schemas, fitted to the part of the standard that each vendor enforces.
//!
//! A constraint that the vendor lacks moves into the `description`, where the model still reads it. Validation
//! goes by the caller's own schema.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use llm_wire::json::Raw;

use crate::json::{Json, Members};

const MAX_DEPTH: usize = 64;

const ANTHROPIC_FORMATS: [&str; 10] = [
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "uri",
    "ipv4",
    "ipv6",
    "uuid",
];

/// Keywords that shape a value in ways that a description cannot stand in for.
const STRUCTURAL: [&str; 9] = [
    "$dynamicRef",
    "additionalItems",
    "additionalProperties",
    "allOf",
    "dependentSchemas",
    "if",
    "patternProperties",
    "prefixItems",
    "unevaluatedProperties",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Vendor {
    Anthropic,
    Gemini,
}

/// `schema` as `vendor` takes it, or what keeps it from that.
pub(super) fn fit(schema: Raw<'_>, vendor: Vendor) -> Result<Json<'_>, &'static str> {
    let mut fitter = Fitter {
        vendor,
        references: HashMap::new(),
        definition: "#".into(),
    };
    let fitted = fitter.fit(schema, 0)?;
    if vendor == Vendor::Anthropic && fitter.has_cycle("#", 0, &mut HashSet::new()) {
        return Err("recursion");
    }
    Ok(fitted)
}

struct Fitter {
    vendor: Vendor,
    /// What the root and each definition refer to.
    references: HashMap<String, Vec<String>>,
    definition: String,
}

impl Fitter {
    fn fit<'a>(&mut self, schema: Raw<'a>, depth: usize) -> Result<Json<'a>, &'static str> {
        let is_anthropic = self.vendor == Vendor::Anthropic;
        let Some(keywords) = schema.members() else {
            return if is_anthropic {
                Err("a value of any type")
            } else {
                Ok(schema.into())
            };
        };
        if depth > MAX_DEPTH {
            return Err("nesting this deep");
        }
        let (mut fitted, mut notes) = (Members::new(), Vec::new());
        for (name, value) in &keywords {
            match self.keyword(name, *value, depth + 1)? {
                Some((renamed, json)) => {
                    fitted.push((renamed.map_or_else(|| name.clone(), Cow::from), json))
                }
                None if let Some(keyword) = STRUCTURAL.iter().find(|it| *it == name) => {
                    return Err(keyword);
                }
                None => notes.push(format!("{name}: {}", value.json())),
            }
        }
        let keyword = |name: &str| {
            keywords
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.json())
        };
        if keyword("anyOf")
            .and(keyword("oneOf"))
            .or(keyword("$defs").and(keyword("definitions")))
            .is_some()
        {
            return Err("two spellings of one keyword");
        }
        if keyword("$ref").is_some() && !is_anthropic {
            fitted.retain(|(name, _)| name.starts_with('$'));
            return Ok(Json::Object(fitted));
        }
        let mut fitted = Json::Object(fitted);
        if is_anthropic {
            close(&mut fitted, keyword)?;
        }
        if !notes.is_empty() {
            let before = fitted
                .raw("description")
                .exact_text()
                .map(|text| format!("{text}\n\n"));
            fitted.set(
                "description",
                format!("{}{{{}}}", before.unwrap_or_default(), notes.join(", ")),
            );
        }
        Ok(fitted)
    }

    /// A keyword's new name, if it has one, and its value; `None` if the vendor lacks it.
    fn keyword<'a>(
        &mut self,
        name: &str,
        value: Raw<'a>,
        depth: usize,
    ) -> Result<Option<(Option<&'static str>, Json<'a>)>, &'static str> {
        use Vendor::{Anthropic, Gemini};
        let same = |json| Some((None, json));
        Ok(match (name, self.vendor) {
            ("$schema" | "$comment", _) => same(Json::Absent),
            ("properties", _) => same(self.fit_named(value, depth, false)?),
            ("$defs" | "definitions", _) => {
                Some((Some("$defs"), self.fit_named(value, depth, true)?))
            }
            ("anyOf" | "oneOf", _) => Some((Some("anyOf"), self.fit_list(value, depth)?)),
            ("allOf", Anthropic) | ("prefixItems", Gemini) => same(self.fit_list(value, depth)?),
            ("items", _) | ("additionalProperties", Gemini) => same(self.fit(value, depth)?),
            ("additionalProperties", Anthropic) if matches!(value.json(), "true" | "false") => {
                same(value.into())
            }
            ("$ref", _) => {
                let target =
                    value
                        .exact_text()
                        .ok_or("$ref")?
                        .replacen("#/definitions/", "#/$defs/", 1);
                self.references
                    .entry(self.definition.clone())
                    .or_default()
                    .push(target.clone());
                same(target.into())
            }
            ("const", Gemini) if is_label(value) => {
                Some((Some("enum"), [value].into_iter().collect()))
            }
            ("enum", Gemini)
                if value
                    .items()
                    .is_some_and(|all| all.into_iter().all(is_label)) =>
            {
                same(value.into())
            }
            ("format", Anthropic) if ANTHROPIC_FORMATS.contains(&&*value.text()) => {
                same(value.into())
            }
            ("minItems", Anthropic) if matches!(value.json(), "0" | "1") => same(value.into()),
            ("type" | "title" | "description" | "required", _)
            | ("const" | "enum", Anthropic)
            | (
                "$id" | "$anchor" | "format" | "minItems" | "maxItems" | "minimum" | "maximum",
                Gemini,
            ) => same(value.into()),
            _ => None,
        })
    }

    fn fit_list<'a>(&mut self, list: Raw<'a>, depth: usize) -> Result<Json<'a>, &'static str> {
        let schemas = list.items().ok_or("a malformed list")?;
        schemas
            .into_iter()
            .map(|schema| self.fit(schema, depth))
            .collect()
    }

    fn fit_named<'a>(
        &mut self,
        map: Raw<'a>,
        depth: usize,
        defines: bool,
    ) -> Result<Json<'a>, &'static str> {
        let schemas = map.members().ok_or("malformed properties")?;
        let fitted = schemas.into_iter().map(|(name, schema)| {
            let outer =
                defines.then(|| std::mem::replace(&mut self.definition, format!("#/$defs/{name}")));
            let fitted = self.fit(schema, depth)?;
            if let Some(outer) = outer {
                self.definition = outer;
            }
            Ok((name, fitted))
        });
        fitted.collect::<Result<_, _>>().map(Json::Object)
    }

    /// A cycle is a chain of references that never ends. `clear` holds the definitions known to have none.
    fn has_cycle<'a>(&'a self, from: &'a str, depth: usize, clear: &mut HashSet<&'a str>) -> bool {
        if clear.contains(from) {
            return false;
        }
        let mut targets = self.references.get(from).into_iter().flatten();
        depth > MAX_DEPTH
            || targets.any(|target| self.has_cycle(target, depth + 1, clear))
            || !clear.insert(from)
    }
}

/// Anthropic takes only closed objects and values of a stated type.
fn close<'a>(
    schema: &mut Json<'_>,
    keyword: impl Fn(&str) -> Option<&'a str>,
) -> Result<(), &'static str> {
    let is_closed = keyword("additionalProperties") == Some("false");
    if keyword("properties").is_some() {
        schema.set("additionalProperties", false);
        if keyword("type").is_none() {
            schema.set("type", "object");
        }
    } else if keyword("type").is_some_and(|kind| kind.contains("\"object\"")) && !is_closed {
        return Err("an object with no listed properties");
    } else if ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"]
        .into_iter()
        .all(|it| keyword(it).is_none())
    {
        return Err("a value of any type");
    }
    Ok(())
}

fn is_label(value: Raw<'_>) -> bool {
    value
        .json()
        .starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
}

/// Whether OpenAI's strict mode takes `schema`: an object, with every object closed and every property required.
pub(super) fn is_strict(schema: Raw<'_>) -> bool {
    Json::from(schema).says("type", "object") && is_strict_within(schema, 0)
}

fn is_strict_within(schema: Raw<'_>, depth: usize) -> bool {
    let Some(keywords) = schema.members().filter(|_| depth <= MAX_DEPTH) else {
        return false;
    };
    let mut schema = Json::from(schema);
    if schema.raw("type").json().contains("\"object\"") {
        let required: HashSet<String> = schema.raw("required").get().unwrap_or_default();
        let properties = schema.raw("properties").members();
        let lists_all =
            properties.is_some_and(|all| all.iter().all(|(name, _)| required.contains(&**name)));
        if schema.raw("additionalProperties").get() != Some(false) || !lists_all {
            return false;
        }
    }
    let inner = |schema| is_strict_within(schema, depth + 1);
    keywords.into_iter().all(|(name, value)| match &*name {
        "properties" | "$defs" | "definitions" => value
            .members()
            .is_some_and(|all| all.into_iter().all(|(_, it)| inner(it))),
        "anyOf" => value.items().is_some_and(|all| all.into_iter().all(inner)),
        "items" => inner(value),
        "additionalProperties" => true,
        "format" => value.json() != "\"uri\"",
        name => name != "oneOf" && name != "not" && !STRUCTURAL.contains(&name),
    })
}
