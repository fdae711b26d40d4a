//! Schemas as people write them, and schemas that would cost too much.

use super::*;

/// Definitions `0` to `last`, each of which is `link` around a reference to the next.
fn chain(last: usize, link: impl Fn(Value) -> Value) -> Value {
    let mut definitions: serde_json::Map<_, _> = (0..last)
        .map(|at| {
            (
                at.to_string(),
                link(json!({ "$ref": format!("#/$defs/{}", at + 1) })),
            )
        })
        .collect();
    definitions.insert(last.to_string(), json!({ "type": "array" }));
    json!({ "$ref": "#/$defs/0", "$defs": definitions })
}

async fn fits(schema: &Value, text: &str) -> bool {
    passes(
        &ValidateLayer::new(),
        Reply::text(text),
        format(schema.clone()),
    )
    .await
}

/// Schemas that cannot be checked, each with what a configuration is told about it.
fn unsupported() -> [(Value, &'static str); 7] {
    [
        (json!({ "description": "x".repeat(600_000) }), "larger than"),
        (json!({ "$ref": "elsewhere.json" }), "outside the schema"),
        (json!({ "$ref": "#/$defs/missing" }), "points to nothing"),
        (
            json!({ "items": { "$id": "urn:inner", "$ref": "#" } }),
            "id of its own",
        ),
        (
            json!({ "$schema": "urn:unknown-dialect" }),
            "urn:unknown-dialect",
        ),
        (json!({ "items": { "type": "OBJECT" } }), "/type"),
        (
            json!({ "properties": { "a": { "anyOf": 3 } } }),
            "/properties/a",
        ),
    ]
}

#[tokio::test]
async fn a_requests_schema_that_cannot_be_checked_goes_on_with_a_note() {
    let patterns = [
        r"^(a+)+\1$",
        "((a{999}){999}){999}",
        "^((?=a)a+)+$",
        "(?i)a",
    ];
    let patterns = patterns.map(|pattern| json!({ "pattern": pattern }));
    let endless = [
        json!({ "$ref": "#" }),
        chain(300, |next| json!({ "allOf": [next] })),
    ];
    let schemas = unsupported().map(|(schema, _)| schema);
    let provider = Mock::new([Reply::text("\"text\"")]);
    for schema in schemas.into_iter().chain(patterns).chain(endless) {
        let response = send(&ValidateLayer::new(), &provider, format(schema)).await;
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["x-llm-notes"], "unchecked");
    }
}

#[tokio::test]
async fn an_unchecked_schema_still_owes_json_and_a_stream_is_noted_at_once() {
    let mut members = format(json!({ "type": "OBJECT" }));
    assert!(!passes(&ValidateLayer::new(), Reply::text("Sure!"), members.clone()).await);
    members["stream"] = true.into();
    let response = send(
        &ValidateLayer::new(),
        &Mock::new([Reply::text("{}")]),
        members,
    )
    .await;
    assert_eq!(response.headers()["x-llm-notes"], "unchecked");
}

#[tokio::test]
async fn a_configured_schema_that_cannot_be_checked_lets_nothing_through() {
    for (schema, cause) in unsupported() {
        let error = ValidateLayer::new()
            .schema(&schema)
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
    let backtracking = json!({ "pattern": "^((?=a)a+)+$" });
    let text = format!("\"{}!\"", "a".repeat(60));
    for schema in [
        json!({ "$ref": "#" }),
        json!({ "not": backtracking }),
        backtracking,
    ] {
        let layer = ValidateLayer::new().schema(&schema).unwrap();
        assert!(
            !passes(&layer, Reply::text(&text), Value::Null).await,
            "{schema}"
        );
    }
}

#[tokio::test]
async fn a_provider_may_obey_nullable() {
    let schema = json!({ "type": "string", "enum": ["a"], "nullable": true });
    assert!(fits(&schema, "null").await && !fits(&schema, "\"b\"").await);
}

#[tokio::test]
async fn a_schema_too_deep_to_parse_is_not_passed_off_as_checked() {
    let schema = format!("{}{{}}{}", r#"{"items":"#.repeat(5000), "}".repeat(5000));
    let demand = json!({ "type": "json_schema", "schema": "HERE" });
    let gemini = |member: &str| json!({ "generationConfig": { "responseMimeType": "application/json", member: "HERE" } });
    let bodies = [
        ("/v1/chat/completions", format(json!("HERE"))),
        (
            "http://provider.test/v1/responses",
            json!({ "text": { "format": demand } }),
        ),
        (
            "http://provider.test/v1/messages",
            json!({ "output_config": { "format": demand } }),
        ),
        ("/v1beta/models/m:generateContent", gemini("responseSchema")),
        (
            "/v1beta/models/m:generateContent",
            gemini("responseJsonSchema"),
        ),
    ];
    for (path, body) in bodies {
        let request = llm_mock::post(path, body.to_string().replace("\"HERE\"", &schema));
        let response = ValidateLayer::new()
            .layer(Mock::new([Reply::text("[]")]))
            .oneshot(request)
            .await;
        assert_eq!(response.unwrap().status(), 400, "{body}");
    }
}

#[tokio::test]
async fn a_pattern_that_would_backtrack_takes_linear_time() {
    let schema = json!({ "pattern": "^(a+)+$" });
    assert!(fits(&schema, &format!("\"{}\"", "a".repeat(50_000))).await);
    assert!(!fits(&schema, &format!("\"{}!\"", "a".repeat(50_000))).await);
}

#[tokio::test]
async fn usual_patterns_work() {
    let cases = [
        (
            r"^(?!\.)(?!.*\.\.)[\w.]+@\w+\.[a-z]{2,}$",
            "\"a.b@c.kr\"",
            "\"a..b@c.kr\"",
        ),
        (r"^\p{L}{1,20} \p{L}+$", "\"환불 정책\"", "\"42 정책\""),
    ];
    for (pattern, good, bad) in cases {
        let schema = json!({ "pattern": pattern });
        assert!(
            fits(&schema, good).await && !fits(&schema, bad).await,
            "{pattern}"
        );
    }
}

#[tokio::test]
async fn references_may_recurse_and_use_anchors_and_escapes() {
    let schema = json!({
        "properties": { "children": { "items": { "$ref": "#" } }, "a": { "$ref": "#n" }, "b": { "$ref": "#/$defs/a%20b" } },
        "$defs": { "a b": { "$anchor": "n", "type": "number" } },
    });
    assert!(fits(&schema, r#"{"children": [{"a": 1, "b": 2}]}"#).await);
    assert!(!fits(&schema, r#"{"children": [{"a": "1"}]}"#).await);
    assert!(!fits(&schema, r#"{"children": [{"b": "2"}]}"#).await);
}

#[tokio::test]
async fn recursion_that_doubles_at_each_level_ends_on_a_deep_answer() {
    let list = |least: u8| json!({ "type": "array", "minItems": least, "items": { "$ref": "#" } });
    let nested = |core: &str| format!("{}{core}{}", "[".repeat(120), "]".repeat(120));
    for keyword in ["anyOf", "allOf"] {
        assert!(!fits(&json!({ keyword: [list(0), list(1)] }), &nested("1")).await);
    }
    assert!(fits(&json!({ "allOf": [list(0), list(0)] }), &nested("")).await);
}

#[tokio::test]
async fn a_recursive_schema_is_checked_down_to_the_deepest_answer() {
    let schema =
        json!({ "anyOf": [{ "type": "array", "items": { "$ref": "#" } }, { "type": "null" }] });
    let nested = |core: &str| format!("{}{core}{}", "[".repeat(126), "]".repeat(126));
    assert!(fits(&schema, &nested("")).await);
    assert!(!fits(&schema, &nested("1")).await);
}
