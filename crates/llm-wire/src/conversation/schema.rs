//! Fits a JSON Schema to the part of the standard that a vendor enforces.
//!
//! A constraint that the vendor lacks moves into the `description`, where the model still reads it. Validation
//! goes by the caller's own schema.

use std::collections::{HashMap, HashSet};

use crate::json::{
    Raw,
    compose::object,
    edits::{Edits, Entries},
    verbatim::{Json, ObjectOf},
};

/// Each level is scanned once more than the one around it, so this also bounds the work.
pub(crate) const MAX_DEPTH: usize = 32;

/// Keywords that shape a value in ways that a description cannot stand in for.
pub(crate) const STRUCTURAL: [&str; 9] = [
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

/// The schemas that a vendor enforces.
pub(crate) struct Subset {
    /// Whether it takes a keyword with this value, beyond those that every vendor takes.
    pub(crate) takes: fn(&str, Raw<'_>) -> bool,
    /// Whether it needs closed objects, a type for every value and no recursion. If not, it takes nothing
    /// beside a `$ref`.
    pub(crate) is_finite: bool,
}

/// The value of `name` among the keywords of a schema; absent if there is none.
pub(crate) fn keyword<'a>(keywords: &Entries<'a>, name: &str) -> Raw<'a> {
    let found = keywords.iter().find(|(key, _)| key == name);
    found.map_or_else(Raw::default, |(_, value)| *value)
}

impl Subset {
    /// `None` if the vendor cannot enforce the shape that `schema` describes.
    pub(crate) fn fit<'a>(&self, schema: Raw<'a>) -> Option<Json<'a>> {
        let mut walk = Walk {
            subset: self,
            edits: Edits::default(),
            references: HashMap::new(),
        };
        walk.schema(schema, "#", 0)?;
        if self.is_finite && walk.has_cycle("#", 0, &mut HashSet::new()) {
            return None;
        }
        Some(walk.edits.apply(schema))
    }
}

struct Walk<'s> {
    subset: &'s Subset,
    edits: Edits,
    /// What the root and each definition refer to.
    references: HashMap<String, Vec<String>>,
}

impl Walk<'_> {
    /// Fits a schema that stands within `definition`.
    fn schema(&mut self, schema: Raw<'_>, definition: &str, depth: usize) -> Option<()> {
        let Some(keywords) = schema.members() else {
            return (!self.subset.is_finite).then_some(());
        };
        let has = |name| keyword(&keywords, name).is_present();
        let has_two_spellings = has("anyOf") && has("oneOf") || has("$defs") && has("definitions");
        if depth > MAX_DEPTH || has_two_spellings || definition.len() > 256 {
            return None;
        }
        let is_bare_reference = has("$ref") && !self.subset.is_finite;
        let mut notes = Vec::new();
        for (name, value) in &keywords {
            if name.contains('"') {
                return None;
            }
            let is_beside = is_bare_reference && !name.starts_with('$') && name != "definitions";
            if is_beside || matches!(&**name, "$schema" | "$comment") {
                self.edits.remove(*value);
            } else if !self.keyword(name, *value, definition, depth + 1)? {
                if STRUCTURAL.contains(&&**name) {
                    return None;
                }
                self.edits.remove(*value);
                notes.push(format!("{name}: {}", value.json()));
            }
        }
        if self.subset.is_finite {
            self.close(schema, &keywords)?;
        }
        if !notes.is_empty() {
            let note = format!("{{{}}}", notes.join(", "));
            describe(&mut self.edits, schema, &keywords, &note);
        }
        Some(())
    }

    /// Fits a keyword. Returns whether it stays.
    fn keyword(&mut self, name: &str, value: Raw<'_>, within: &str, depth: usize) -> Option<bool> {
        let is_taken = (self.subset.takes)(name, value);
        match name {
            "type" | "title" | "description" | "required" => {}
            "properties" => {
                for (_, property) in value.members()? {
                    self.schema(property, within, depth)?;
                }
            }
            "$defs" | "definitions" => {
                self.edits.rename(value, "$defs");
                for (name, definition) in value.members()? {
                    self.schema(definition, &format!("#/$defs/{name}"), depth)?;
                }
            }
            "$ref" => {
                let target = value
                    .exact_text()?
                    .replacen("#/definitions/", "#/$defs/", 1);
                self.edits.replace(value, &target);
                self.references
                    .entry(within.into())
                    .or_default()
                    .push(target);
            }
            "anyOf" | "oneOf" => {
                self.edits.rename(value, "anyOf");
                self.each(value, within, depth)?;
            }
            "allOf" | "prefixItems" if is_taken => self.each(value, within, depth)?,
            "items" => self.schema(value, within, depth)?,
            "additionalProperties" if is_taken && value.json().starts_with('{') => {
                self.schema(value, within, depth)?;
            }
            "const" if !is_taken && is_label(value) => {
                self.edits.rename(value, "enum");
                self.edits.wrap(value, "[", "]");
            }
            _ => return Some(is_taken),
        }
        Some(true)
    }

    fn each(&mut self, schemas: Raw<'_>, within: &str, depth: usize) -> Option<()> {
        let mut schemas = schemas.items()?.into_iter();
        schemas.try_for_each(|schema| self.schema(schema, within, depth))
    }

    /// Closes an object. `None` for a free-form object, or a value of any type.
    fn close(&mut self, schema: Raw<'_>, keywords: &Entries<'_>) -> Option<()> {
        let get = |name| keyword(keywords, name);
        let further = get("additionalProperties");
        if get("properties").is_present() {
            self.edits
                .set(schema, "additionalProperties", further, false);
            if !get("type").is_present() {
                self.edits.append(schema, "type", "object");
            }
            return Some(());
        }
        let is_free_form = get("type").json().contains("\"object\"") && further.json() != "false";
        let is_typed = ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"]
            .into_iter()
            .any(|name| get(name).is_present());
        (is_typed && !is_free_form).then_some(())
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

/// Adds a paragraph to a schema's description.
fn describe(edits: &mut Edits, schema: Raw<'_>, keywords: &Entries<'_>, note: &str) {
    let old = keyword(keywords, "description");
    let before = old.exact_text().map(|text| format!("{text}\n\n"));
    edits.set(
        schema,
        "description",
        old,
        before.unwrap_or_default() + note,
    );
}

/// Whether it is a string or a number.
pub(crate) fn is_label(value: Raw<'_>) -> bool {
    let json = value.json();
    json.starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
}

/// A tool's parameters as every API wants them: an object with properties, and no choice of schemas at the top.
pub(crate) fn parameters(schema: Option<Json<'_>>) -> Json<'_> {
    let none = || Json::of(object! { "type": "object", "properties": object! {} });
    let Some(schema) = schema else {
        return none();
    };
    let root = schema.raw();
    let Some(keywords) = root.members() else {
        return none();
    };
    let get = |name| keyword(&keywords, name);
    let mut edits = Edits::default();
    if get("type").text() != "object" {
        edits.set(root, "type", get("type"), "object");
    }

    // The choice moves into the description, and the properties of its branches to the top.
    let mut of_branches = Vec::new();
    let mut notes = Vec::new();
    for name in ["anyOf", "oneOf", "allOf"] {
        let branches = get(name);
        if branches.is_present() {
            edits.remove(branches);
            notes.push(format!("{name}: {}", branches.json()));
        }
        for branch in branches.elements() {
            of_branches.extend(branch.field("properties").members().unwrap_or_default());
        }
    }
    if !notes.is_empty() {
        describe(
            &mut edits,
            root,
            &keywords,
            &format!("{{{}}}", notes.join(", ")),
        );
    }
    let lacks_properties = !get("properties").is_said() && !get("$ref").is_present();
    if !of_branches.is_empty() || (lacks_properties && get("properties").json() != "{}") {
        let mut properties = get("properties").members().unwrap_or_default();
        properties.append(&mut of_branches);
        let mut seen = HashSet::new();
        properties.retain(|(name, _)| seen.insert(name.clone()));
        edits.set(root, "properties", get("properties"), ObjectOf(properties));
    }
    if edits.is_empty() {
        return schema;
    }
    edits.apply(root).into_owned()
}
