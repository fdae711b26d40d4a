//! Turns a schema's JSON into a list of subschemas, each of which is compiled once.

use std::{collections::HashMap, sync::Arc};

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::{
    Author, Meter, Uncheckable,
    assertions::Assertions,
    keyword::{Contains, Id, Keyword, Properties, Subschema},
    pattern::Pattern,
    references::{References, locate},
};

type Members = Map<String, Value>;
type Result<T> = std::result::Result<T, Uncheckable>;

/// The subschemas of `root`, and about how much memory their assertions and patterns take.
pub(super) fn compile(
    root: &Value,
    author: Author,
    meter: &mut Meter,
) -> Result<(Vec<Subschema>, usize)> {
    let draft = Draft::default().detect(root);
    if draft == Draft::Unknown {
        let cause = format!("its `$schema` is not a known draft: {}", root["$schema"]);
        return Err(Uncheckable::unsupported(cause));
    }
    let mut compiler = Compiler {
        draft,
        author,
        meter,
        references: References::new(root, draft),
        subschemas: Vec::new(),
        ids: HashMap::new(),
        pending: Vec::new(),
        assertions: HashMap::new(),
        patterns: HashMap::new(),
    };
    compiler.id_of(root);
    while let Some((id, json)) = compiler.pending.pop() {
        let compiled = compiler.subschema(json);
        compiler.subschemas[id] = compiled.map_err(|error| with_place(error, root, json))?;
    }
    let patterns: usize = compiler.patterns.values().map(|it| it.weight()).sum();
    let weight = 1024 * compiler.assertions.len() + patterns;
    Ok((compiler.subschemas, weight))
}

fn with_place(error: Uncheckable, root: &Value, subschema: &Value) -> Uncheckable {
    match (error, locate(root, subschema)) {
        (Uncheckable::Unsupported(cause), Some((_, place))) if !place.is_empty() => {
            Uncheckable::unsupported(format_args!("{cause} (at {place})"))
        }
        (error, _) => error,
    }
}

fn malformed(keyword: &str, expected: &str) -> Uncheckable {
    Uncheckable::unsupported(format_args!("`{keyword}` is not {expected}"))
}

struct Compiler<'a, 'm> {
    draft: Draft,
    author: Author,
    meter: &'m mut Meter,
    references: References<'a>,
    subschemas: Vec<Subschema>,
    ids: HashMap<*const Value, Id>,
    /// The subschemas that have an id and are not compiled yet.
    pending: Vec<(Id, &'a Value)>,
    // Schemas repeat their assertions and patterns, so each text is compiled once.
    assertions: HashMap<String, Arc<Assertions>>,
    patterns: HashMap<&'a str, Arc<Pattern>>,
}

impl<'a> Compiler<'a, '_> {
    fn id_of(&mut self, subschema: &'a Value) -> Id {
        *self.ids.entry(subschema).or_insert_with(|| {
            let id = self.subschemas.len();
            self.subschemas.push(Subschema::new());
            self.pending.push((id, subschema));
            id
        })
    }

    fn subschema(&mut self, json: &'a Value) -> Result<Subschema> {
        self.meter.charge(200)?;
        let members = match json {
            Value::Bool(true) => return Ok(Vec::new()),
            Value::Bool(false) => return Ok(vec![Keyword::False]),
            Value::Object(members) => members,
            _ => return Err(Uncheckable::unsupported("a schema must be an object")),
        };
        let references = self.references(members)?;
        // Before draft 2019-09, a reference hides the keywords beside it.
        if self.draft < Draft::Draft201909 && !references.is_empty() {
            return Ok(references);
        }
        let mut keywords = Vec::new();
        if let Some(selected) = Assertions::select(members, self.author) {
            keywords.push(self.assertions(&selected)?);
        }
        if let Some(source) = self.text(members, "pattern")? {
            keywords.push(Keyword::Pattern(self.pattern(source)?));
        }
        keywords.extend(references);
        keywords.extend(self.properties(members)?);
        keywords.extend(
            self.one(members, "propertyNames")
                .map(Keyword::PropertyNames),
        );
        keywords.extend(self.dependent_schemas(members)?);
        keywords.extend(self.items(members)?);
        keywords.extend(self.contains(members)?);
        keywords.extend(self.list(members, "allOf")?.map(Keyword::AllOf));
        keywords.extend(self.list(members, "anyOf")?.map(Keyword::AnyOf));
        keywords.extend(self.list(members, "oneOf")?.map(Keyword::OneOf));
        keywords.extend(self.one(members, "not").map(Keyword::Not));
        keywords.extend(self.conditional(members));
        keywords.extend(self.unevaluated(members));
        Ok(keywords)
    }

    fn assertions(&mut self, selected: &Value) -> Result<Keyword> {
        let text = selected.to_string();
        self.meter.charge_each(text.len(), 8)?;
        if let Some(known) = self.assertions.get(&text) {
            return Ok(Keyword::Assertions(known.clone()));
        }
        let compiled = Assertions::compile(selected, text.len(), self.draft, self.meter)?;
        let compiled = Arc::new(compiled);
        self.assertions.insert(text, compiled.clone());
        Ok(Keyword::Assertions(compiled))
    }

    fn pattern(&mut self, source: &'a str) -> Result<Arc<Pattern>> {
        if let Some(known) = self.patterns.get(source) {
            return Ok(known.clone());
        }
        let compiled = Arc::new(Pattern::compile(source, self.author, self.meter)?);
        self.patterns.insert(source, compiled.clone());
        Ok(compiled)
    }

    /// Without nested ids there is one dynamic scope, so a dynamic reference is an ordinary one.
    fn references(&mut self, members: &'a Members) -> Result<Vec<Keyword>> {
        let mut keywords = Vec::new();
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            if let Some(reference) = self.text(members, keyword)? {
                let target = self.references.resolve(reference)?;
                keywords.push(Keyword::Ref(self.id_of(target)));
            }
        }
        Ok(keywords)
    }

    fn properties(&mut self, members: &'a Members) -> Result<Option<Keyword>> {
        let mut properties = Properties {
            named: HashMap::new(),
            patterns: Vec::new(),
            additional: self.one(members, "additionalProperties"),
        };
        for (name, subschema) in self.entries(members, "properties")? {
            properties.named.insert(name.clone(), self.id_of(subschema));
        }
        for (source, subschema) in self.entries(members, "patternProperties")? {
            let pattern = self.pattern(source)?;
            properties.patterns.push((pattern, self.id_of(subschema)));
        }
        let is_empty = properties.named.is_empty()
            && properties.patterns.is_empty()
            && properties.additional.is_none();
        Ok((!is_empty).then(|| Keyword::Properties(Box::new(properties))))
    }

    fn dependent_schemas(&mut self, members: &'a Members) -> Result<Option<Keyword>> {
        let mut dependents = Vec::new();
        for keyword in ["dependencies", "dependentSchemas"] {
            for (name, dependency) in self.entries(members, keyword)? {
                let id = match dependency {
                    Value::Array(names) if names.is_empty() => continue,
                    Value::Array(names) => {
                        let required = self.assertions(&json!({ "required": names }))?;
                        self.subschemas.push(vec![required]);
                        self.subschemas.len() - 1
                    }
                    subschema => self.id_of(subschema),
                };
                dependents.push((name.clone(), id));
            }
        }
        Ok((!dependents.is_empty()).then_some(Keyword::DependentSchemas(dependents)))
    }

    fn items(&mut self, members: &'a Members) -> Result<Option<Keyword>> {
        // Before draft 2020-12, the prefix is a list under `items`.
        let is_old_style = members.get("items").is_some_and(Value::is_array);
        let (prefix, rest) = if is_old_style {
            ("items", "additionalItems")
        } else {
            ("prefixItems", "items")
        };
        let prefix = self.list(members, prefix)?.unwrap_or_default();
        let rest = self.one(members, rest);
        Ok((rest.is_some() || !prefix.is_empty()).then_some(Keyword::Items { prefix, rest }))
    }

    fn contains(&mut self, members: &'a Members) -> Result<Option<Keyword>> {
        let Some(schema) = self.one(members, "contains") else {
            return Ok(None);
        };
        Ok(Some(Keyword::Contains(Contains {
            schema,
            min: self.count(members, "minContains")?.unwrap_or(1),
            max: self.count(members, "maxContains")?.unwrap_or(u64::MAX),
            evaluates: self.draft >= Draft::Draft202012,
        })))
    }

    fn conditional(&mut self, members: &'a Members) -> Option<Keyword> {
        Some(Keyword::If {
            condition: self.one(members, "if")?,
            then: self.one(members, "then"),
            otherwise: self.one(members, "else"),
        })
    }

    fn unevaluated(&mut self, members: &'a Members) -> Option<Keyword> {
        let properties = self.one(members, "unevaluatedProperties");
        let items = self.one(members, "unevaluatedItems");
        properties.or(items)?;
        Some(Keyword::Unevaluated { properties, items })
    }

    /// The value of a keyword, if the schema's draft has that keyword.
    fn get(&self, members: &'a Members, keyword: &str) -> Option<&'a Value> {
        let value = members.get(keyword)?;
        self.draft.is_known_keyword(keyword).then_some(value)
    }

    /// The value of a keyword, which must be what `convert` takes.
    fn get_as<T>(
        &self,
        members: &'a Members,
        keyword: &str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(members, keyword)
            .map(|value| convert(value).ok_or_else(|| malformed(keyword, expected)))
            .transpose()
    }

    fn one(&mut self, members: &'a Members, keyword: &str) -> Option<Id> {
        let subschema = self.get(members, keyword)?;
        Some(self.id_of(subschema))
    }

    fn list(&mut self, members: &'a Members, keyword: &str) -> Result<Option<Vec<Id>>> {
        let list = self.get_as(members, keyword, "a list of schemas", |value| {
            value.as_array().filter(|list| !list.is_empty())
        })?;
        Ok(list.map(|list| list.iter().map(|subschema| self.id_of(subschema)).collect()))
    }

    fn entries(
        &self,
        members: &'a Members,
        keyword: &str,
    ) -> Result<impl Iterator<Item = (&'a String, &'a Value)> + use<'a>> {
        let object = self.get_as(members, keyword, "an object", Value::as_object)?;
        Ok(object.into_iter().flatten())
    }

    fn text(&self, members: &'a Members, keyword: &str) -> Result<Option<&'a str>> {
        self.get_as(members, keyword, "a string", Value::as_str)
    }

    fn count(&self, members: &'a Members, keyword: &str) -> Result<Option<u64>> {
        self.get_as(members, keyword, "a count", |value| {
            let number = value.as_f64()?;
            (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
        })
    }
}
