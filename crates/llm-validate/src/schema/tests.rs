//! The evaluator against the jsonschema crate's, and against schemas that are made to be costly.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn check(schema: &Value, value: &Value, author: Author) -> Result<Fit, Uncheckable> {
    let mut meter = Meter::new(2_000_000, None);
    Schema::compile(schema.to_string().as_bytes(), author, &mut meter)?.check(value, &mut meter)
}

fn random_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => Value::Null,
        1 => random.u8(..4).into(),
        2 => NAMES[random.usize(..3)].repeat(random.usize(1..3)).into(),
        3 | 4 => (0..random.u8(..4))
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => (0..random.u8(..4))
            .map(|_| (NAMES[random.usize(..3)], random_value(random, depth - 1)))
            .collect(),
    }
}

fn random_keyword(random: &mut Rng, depth: u8) -> (&'static str, Value) {
    let name = NAMES[random.usize(..3)];
    let kind = random.u8(..if depth == 0 { 6 } else { 16 });
    let pick = random.usize(..60);
    let one_of = |names: &[&'static str]| names[pick % names.len()];
    let mut inner = || random_schema(random, depth - 1);
    match kind {
        0 => (
            "type",
            one_of(&["null", "integer", "string", "array", "object"]).into(),
        ),
        1 => (
            one_of(&["minimum", "maxItems", "minLength", "minContains"]),
            (pick % 3).into(),
        ),
        2 => ("required", json!([name])),
        3 => ("enum", json!([name, 1, []])),
        4 => ("pattern", format!("^{name}$").into()),
        5 => ("maxContains", 1.into()),
        6..9 => (
            one_of(&["allOf", "anyOf", "oneOf", "prefixItems"]),
            json!([inner(), inner()]),
        ),
        9 | 10 => (
            one_of(&["properties", "patternProperties", "dependentSchemas"]),
            json!({ name: inner() }),
        ),
        11 => (one_of(&["not", "if", "then", "else"]), inner()),
        12 => (
            one_of(&["items", "contains", "additionalProperties", "propertyNames"]),
            inner(),
        ),
        13 => ("properties", json!({ name: { "$ref": "#" } })),
        _ => (
            one_of(&["unevaluatedProperties", "unevaluatedItems"]),
            inner(),
        ),
    }
}

fn random_schema(random: &mut Rng, depth: u8) -> Value {
    if random.u8(..6) == 0 {
        return random.bool().into();
    }
    (0..random.u8(1..4))
        .map(|_| random_keyword(random, depth))
        .collect()
}

#[test]
fn random_schemas_are_judged_as_the_jsonschema_crate_judges_them() {
    let mut random = Rng::with_seed(7);
    for _ in 0..400 {
        let schema = random_schema(&mut random, 3);
        let reference = jsonschema::validator_for(&schema).unwrap();
        let mut meter = Meter::new(usize::MAX, None);
        let text = schema.to_string();
        let compiled = Schema::compile(text.as_bytes(), Author::Caller, &mut meter).unwrap();
        for _ in 0..30 {
            let value = random_value(&mut random, 3);
            let fits = compiled.check(&value, &mut meter) == Ok(Fit::Fits);
            assert_eq!(fits, reference.is_valid(&value), "{value} under {schema}");
        }
    }
}

/// Definitions `0` to `last`, each of which is `link` around a reference to the next.
fn chain(last: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |at: usize| json!({ "$ref": format!("#/$defs/{}", at + 1) });
    let mut definitions: Value = (0..last)
        .map(|at| (at.to_string(), link(next(at))))
        .collect();
    definitions[last.to_string()] = json!({});
    json!({ "$ref": "#/$defs/0", "$defs": definitions })
}

#[test]
fn work_that_never_ends_runs_out_of_steps_or_depth() {
    let doubling = chain(40, |next| json!({ "allOf": [next, next] }));
    let annotated = chain(
        40,
        |next| json!({ "anyOf": [next, next], "unevaluatedProperties": true }),
    );
    let long_text = json!("ab".repeat(100_000));
    let cases = [
        (doubling, json!(1)),
        (annotated, json!({ "a": 1 })),
        (json!({ "$ref": "#" }), json!(1)),
        (json!({ "oneOf": [{ "$ref": "#" }] }), json!([1])),
        (
            json!({ "if": { "$ref": "#" }, "unevaluatedItems": true }),
            json!([1]),
        ),
        (json!({ "pattern": "(a|b)*a(a|b){500}c" }), long_text),
        (json!({ "uniqueItems": true }), (0..20_000).collect()),
    ];
    for (schema, value) in cases {
        let fit = check(&schema, &value, Author::Caller);
        assert_eq!(fit, Err(Uncheckable::TooCostly), "{schema}");
    }
}

#[test]
fn nested_unevaluated_properties_take_linear_time() {
    let nest = |inner| json!({ "allOf": [inner], "unevaluatedProperties": false });
    let schema = (0..40).fold(json!({ "properties": { "a": {} } }), |inner, _| nest(inner));
    assert_eq!(
        check(&schema, &json!({ "a": 1 }), Author::Caller),
        Ok(Fit::Fits)
    );
    let breach = Fit::Breach("no value is allowed here (at /b)".into());
    assert_eq!(
        check(&schema, &json!({ "b": 1 }), Author::Caller),
        Ok(breach)
    );
}

#[test]
fn a_pattern_that_cannot_be_run_never_turns_a_good_answer_down() {
    let pattern = json!({ "pattern": r"^(a+)\1$" });
    let around = [
        pattern.clone(),
        json!({ "not": pattern }),
        json!({ "oneOf": [pattern, { "type": "string" }] }),
        json!({ "if": pattern, "then": false }),
    ];
    for schema in around {
        assert_eq!(
            check(&schema, &json!("b"), Author::Caller),
            Ok(Fit::Undecided),
            "{schema}"
        );
    }
    let beside = json!({ "prefixItems": [pattern, { "type": "null" }] });
    let fit = check(&beside, &json!(["b", 1]), Author::Caller);
    assert!(matches!(fit, Ok(Fit::Breach(_))));
    assert_eq!(
        check(&pattern, &json!("aa"), Author::Operator),
        Ok(Fit::Fits)
    );
}

#[test]
fn older_drafts_keep_their_meaning() {
    let draft = |number: u8| format!("http://json-schema.org/draft-0{number}/schema#");
    let cases = [
        (
            4,
            json!({ "minimum": 1, "exclusiveMinimum": true }),
            json!(2),
            json!(1),
        ),
        (
            7,
            json!({ "items": [{}], "additionalItems": false }),
            json!([1]),
            json!([1, 2]),
        ),
        (
            7,
            json!({ "dependencies": { "a": ["b"] } }),
            json!({ "b": 1 }),
            json!({ "a": 1 }),
        ),
        (
            7,
            json!({ "format": "date" }),
            json!("2027-01-02"),
            json!("today"),
        ),
        (
            7,
            json!({ "$ref": "#n", "type": "null", "definitions": { "n": { "$id": "#n", "minimum": 1 } } }),
            json!(1),
            json!(0),
        ),
    ];
    for (number, mut schema, good, bad) in cases {
        schema["$schema"] = draft(number).into();
        assert_eq!(
            check(&schema, &good, Author::Operator),
            Ok(Fit::Fits),
            "{schema}"
        );
        assert!(
            matches!(check(&schema, &bad, Author::Operator), Ok(Fit::Breach(_))),
            "{schema}"
        );
    }
}
