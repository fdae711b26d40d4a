//! Applies a compiled schema to a value, charging the meter for each step.

use std::{collections::HashMap, ptr};

use serde_json::Value;

use super::{
    Exhausted, Fit, Meter, Uncheckable,
    keyword::{Contains, Id, Keyword, Properties, Subschema},
    outcome::shorten,
    references::locate,
};

const MAX_REMEMBERED: usize = 1 << 16;

pub(super) fn evaluate(
    subschemas: &[Subschema],
    root: &Value,
    meter: &mut Meter,
) -> Result<Fit, Uncheckable> {
    let mut evaluator = Evaluator {
        subschemas,
        meter,
        depth: 0,
        skipped_patterns: 0,
        remembered: HashMap::new(),
    };
    match evaluator.apply(0, root, &mut []) {
        Ok(()) if evaluator.skipped_patterns == 0 => Ok(Fit::Fits),
        Ok(()) | Err(Stop::Undecided) => Ok(Fit::Undecided),
        Err(Stop::Breach(keyword, value)) => Ok(Fit::Breach(explain(keyword, root, value))),
        Err(Stop::Exhausted) => Err(Uncheckable::TooCostly),
    }
}

/// Why an evaluation ended early.
#[derive(Clone, Copy)]
enum Stop<'s> {
    /// The value at this address breaks this keyword.
    Breach(&'s Keyword, *const Value),
    Exhausted,
    /// The result depends on a pattern that could not be run.
    Undecided,
}

impl From<Exhausted> for Stop<'_> {
    fn from(_: Exhausted) -> Self {
        Self::Exhausted
    }
}

type Evaluation<'s, T = ()> = Result<T, Stop<'s>>;

/// For each member or item of a value, whether a keyword has evaluated it. The slice is empty
/// unless `unevaluatedProperties` or `unevaluatedItems` needs to know.
type Evaluated = [bool];

fn mark(evaluated: &mut Evaluated, index: usize) {
    if let Some(flag) = evaluated.get_mut(index) {
        *flag = true;
    }
}

fn child_count(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.len(),
        Value::Object(members) => members.len(),
        _ => 0,
    }
}

struct Evaluator<'s, 'm> {
    subschemas: &'s [Subschema],
    meter: &'m mut Meter,
    depth: usize,
    /// How often a pattern that could not be run was taken to match.
    skipped_patterns: usize,
    /// The results of references, without which a recursive union would take exponential time.
    remembered: HashMap<(Id, *const Value), Evaluation<'s>>,
}

impl<'s> Evaluator<'s, '_> {
    fn apply(&mut self, id: Id, value: &Value, evaluated: &mut Evaluated) -> Evaluation<'s> {
        self.meter.charge(4)?;
        if self.depth == self.meter.max_depth() {
            return Err(Stop::Exhausted);
        }
        let keywords = &self.subschemas[id];
        // An `unevaluated` keyword sees only what the keywords beside it have evaluated.
        let mut own = Vec::new();
        if matches!(keywords.last(), Some(Keyword::Unevaluated { .. })) {
            own = self.none_evaluated(child_count(value))?;
        }
        let noted = if own.is_empty() {
            &mut *evaluated
        } else {
            &mut own
        };
        self.depth += 1;
        let result = self.apply_all(keywords, value, noted);
        self.depth -= 1;
        merge(evaluated, &own);
        result
    }

    fn apply_all(
        &mut self,
        keywords: &'s [Keyword],
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s> {
        for keyword in keywords {
            if !self.holds(keyword, value, evaluated)? {
                return Err(Stop::Breach(keyword, value));
            }
        }
        Ok(())
    }

    /// Whether `keyword` itself holds. A breach inside one of its subschemas is the error.
    fn holds(
        &mut self,
        keyword: &'s Keyword,
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s, bool> {
        let applied = match keyword {
            Keyword::False => return Ok(false),
            Keyword::Assertions(assertions) => return Ok(assertions.hold_for(value, self.meter)?),
            Keyword::Pattern(pattern) => {
                let Some(text) = value.as_str() else {
                    return Ok(true);
                };
                let matches = pattern.matches(text, self.meter)?;
                self.skipped_patterns += usize::from(matches.is_none());
                return Ok(matches.unwrap_or(true));
            }
            Keyword::AnyOf(options) => return self.any_of(options, value, evaluated),
            Keyword::OneOf(options) => return self.one_of(options, value, evaluated),
            Keyword::Not(id) => return Ok(!self.surely_fits(*id, value, &mut [])?),
            Keyword::PropertyNames(id) => return self.property_names(*id, value),
            Keyword::Contains(contains) => return self.contains(contains, value, evaluated),
            Keyword::Ref(id) => self.reference(*id, value, evaluated),
            Keyword::AllOf(parts) => self.all_of(parts, value, evaluated),
            Keyword::If {
                condition,
                then,
                otherwise,
            } => {
                let is_met = self.surely_fits(*condition, value, evaluated)?;
                let branch = if is_met { then } else { otherwise };
                self.all_of(branch.as_slice(), value, evaluated)
            }
            Keyword::DependentSchemas(dependents) => self.dependents(dependents, value, evaluated),
            Keyword::Properties(properties) => self.properties(properties, value, evaluated),
            Keyword::Items { prefix, rest } => self.items(prefix, *rest, value, evaluated),
            Keyword::Unevaluated { properties, items } => {
                self.unevaluated(*properties, *items, value, evaluated)
            }
        };
        applied.map(|()| true)
    }

    fn none_evaluated(&mut self, count: usize) -> Evaluation<'s, Vec<bool>> {
        self.meter.charge(count)?;
        Ok(vec![false; count])
    }

    /// Tries a subschema that may fail. What it evaluates counts only if it fits.
    fn fits(&mut self, id: Id, value: &Value, evaluated: &mut Evaluated) -> Evaluation<'s, bool> {
        let mut own = self.none_evaluated(evaluated.len())?;
        match self.apply(id, value, &mut own) {
            Ok(()) => {
                merge(evaluated, &own);
                Ok(true)
            }
            Err(Stop::Breach(..)) => Ok(false),
            Err(stop) => Err(stop),
        }
    }

    /// [`fits`](Self::fits), for where a wrong "yes" could turn a good answer down.
    fn surely_fits(
        &mut self,
        id: Id,
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s, bool> {
        let skipped = self.skipped_patterns;
        let fits = self.fits(id, value, evaluated)?;
        if fits && self.skipped_patterns != skipped {
            return Err(Stop::Undecided);
        }
        Ok(fits)
    }

    fn reference(&mut self, id: Id, value: &Value, evaluated: &mut Evaluated) -> Evaluation<'s> {
        // A property name is a temporary string, so only a container's address identifies it.
        if child_count(value) == 0 || !evaluated.is_empty() {
            return self.apply(id, value, evaluated);
        }
        let key = (id, ptr::from_ref(value));
        if let Some(known) = self.remembered.get(&key) {
            self.meter.charge(4)?;
            return *known;
        }
        let skipped = self.skipped_patterns;
        let result = self.apply(id, value, evaluated);
        if self.skipped_patterns == skipped && self.remembered.len() < MAX_REMEMBERED {
            self.remembered.insert(key, result);
        }
        result
    }

    fn all_of(&mut self, parts: &[Id], value: &Value, evaluated: &mut Evaluated) -> Evaluation<'s> {
        for part in parts {
            self.apply(*part, value, evaluated)?;
        }
        Ok(())
    }

    fn any_of(
        &mut self,
        options: &[Id],
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s, bool> {
        let mut any_fits = false;
        for option in options {
            any_fits |= self.fits(*option, value, evaluated)?;
            if any_fits && evaluated.is_empty() {
                break;
            }
        }
        Ok(any_fits)
    }

    fn one_of(
        &mut self,
        options: &[Id],
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s, bool> {
        let mut fitting = 0;
        for option in options {
            fitting += usize::from(self.surely_fits(*option, value, evaluated)?);
        }
        Ok(fitting == 1)
    }

    fn dependents(
        &mut self,
        dependents: &[(String, Id)],
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s> {
        for (name, id) in dependents {
            self.meter.charge(4 + name.len() / 8)?;
            if value.get(name).is_some() {
                self.apply(*id, value, evaluated)?;
            }
        }
        Ok(())
    }

    fn properties(
        &mut self,
        properties: &Properties,
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s> {
        for (index, (name, member)) in value.as_object().into_iter().flatten().enumerate() {
            self.meter.charge(4 + name.len() / 8)?;
            let mut is_covered = false;
            if let Some(id) = properties.named.get(name) {
                self.apply(*id, member, &mut [])?;
                is_covered = true;
            }
            for (pattern, id) in &properties.patterns {
                if pattern.matches(name, self.meter)?.ok_or(Stop::Undecided)? {
                    self.apply(*id, member, &mut [])?;
                    is_covered = true;
                }
            }
            if let Some(id) = properties.additional.filter(|_| !is_covered) {
                self.apply(id, member, &mut [])?;
                is_covered = true;
            }
            if is_covered {
                mark(evaluated, index);
            }
        }
        Ok(())
    }

    fn property_names(&mut self, id: Id, value: &Value) -> Evaluation<'s, bool> {
        for (name, _) in value.as_object().into_iter().flatten() {
            self.meter.charge(4 + name.len() / 8)?;
            if !self.fits(id, &name.as_str().into(), &mut [])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn items(
        &mut self,
        prefix: &[Id],
        rest: Option<Id>,
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s> {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            let Some(id) = prefix.get(index).copied().or(rest) else {
                break;
            };
            self.apply(id, item, &mut [])?;
            mark(evaluated, index);
        }
        Ok(())
    }

    fn contains(
        &mut self,
        contains: &Contains,
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s, bool> {
        let Some(items) = value.as_array() else {
            return Ok(true);
        };
        let mut matching = 0;
        for (index, item) in items.iter().enumerate() {
            if self.surely_fits(contains.schema, item, &mut [])? {
                matching += 1;
                if contains.evaluates {
                    mark(evaluated, index);
                }
            }
        }
        Ok((contains.min..=contains.max).contains(&matching))
    }

    fn unevaluated(
        &mut self,
        properties: Option<Id>,
        items: Option<Id>,
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Evaluation<'s> {
        let (id, children): (Id, Vec<&Value>) = match (value, properties, items) {
            (Value::Object(members), Some(id), _) => (id, members.values().collect()),
            (Value::Array(items), _, Some(id)) => (id, items.iter().collect()),
            _ => return Ok(()),
        };
        for (child, is_evaluated) in children.into_iter().zip(evaluated) {
            if !*is_evaluated {
                self.apply(id, child, &mut [])?;
                *is_evaluated = true;
            }
        }
        Ok(())
    }
}

fn merge(into: &mut Evaluated, from: &Evaluated) {
    for (flag, other) in into.iter_mut().zip(from) {
        *flag |= other;
    }
}

fn explain(keyword: &Keyword, root: &Value, value: *const Value) -> String {
    let (value, place) = locate(root, value).unwrap_or((root, String::new()));
    let why = match keyword {
        Keyword::Assertions(assertions) => assertions.explain(value).unwrap_or_default(),
        Keyword::Pattern(pattern) => format!("value does not match {:?}", pattern.source),
        Keyword::AnyOf(_) => "value fits none of the schemas in `anyOf`".into(),
        Keyword::OneOf(_) => "value does not fit exactly one of the schemas in `oneOf`".into(),
        Keyword::Not(_) => "value fits the schema in `not`".into(),
        Keyword::PropertyNames(_) => "a property's name breaks `propertyNames`".into(),
        Keyword::Contains(_) => "too few or too many items fit `contains`".into(),
        _ => "no value is allowed here".into(),
    };
    if place.is_empty() {
        return shorten(&why);
    }
    format!("{} (at {})", shorten(&why), shorten(&place))
}
