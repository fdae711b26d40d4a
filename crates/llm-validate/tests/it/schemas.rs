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

#[tokio::test]
async fn a_schema_that_cannot_be_checked_is_refused_before_any_call() {
    let many_patterns: Vec<_> = (0..300)
        .map(|at| json!({ "pattern": format!("a{at}") }))
        .collect();
    let cases = [
        (json!({ "description": "x".repeat(600_000) }), "larger than"),
        (chain(300, |next| json!({ "items": next })), "deep"),
        (chain(40, |next| json!({ "allOf": [next, next] })), "expand"),
        (
            chain(40, |next| json!({ "properties": { "a": next, "b": next } })),
            "expand",
        ),
        (chain(40, |next| next), "chains"),
        (json!({ "$ref": "#" }), "cycle"),
        (
            json!({ "items": { "anyOf": [{ "type": "null" }, { "$ref": "#/items" }] } }),
            "cycle",
        ),
        (json!({ "$ref": "elsewhere.json" }), "outside the schema"),
        (json!({ "$ref": "#/$defs/missing" }), "points to nothing"),
        (json!({ "$dynamicRef": "#it" }), "dynamic"),
        (
            json!({ "items": { "$id": "urn:inner", "$ref": "#" } }),
            "id of its own",
        ),
        (
            json!({ "$schema": "urn:unknown-dialect" }),
            "urn:unknown-dialect",
        ),
        (json!({ "type": "text" }), "/type"),
        (json!({ "pattern": r"^(a+)+\1$" }), "backreference"),
        (json!({ "pattern": "((a{999}){999}){999}" }), "regex"),
        (json!({ "anyOf": many_patterns }), "patterns"),
    ];
    let (layer, provider) = (ValidateLayer::new(), Mock::new([Reply::text("[]")]));
    for (schema, cause) in cases {
        let response = send(&layer, &provider, format(schema)).await;
        assert_eq!(response.status(), 400, "{cause}");
        let failure = response.error_for_failure().unwrap_err();
        assert!(
            failure.message().contains(cause),
            "{cause}: {}",
            failure.message()
        );
    }
    assert_eq!(provider.calls(), 0);
}

#[tokio::test]
async fn a_schema_too_deep_to_parse_is_not_passed_off_as_checked() {
    let schema = format!("{}{{}}{}", r#"{"items":"#.repeat(5000), "}".repeat(5000));
    let demand = json!({ "type": "json_schema", "schema": "HERE" });
    let gemini = |member: &str| json!({ "generationConfig": { "responseMimeType": "application/json", member: "HERE" } });
    let bodies = [
        ("/v1/chat/completions", format(json!("HERE"))),
        ("/v1/responses", json!({ "text": { "format": demand } })),
        (
            "/v1/messages",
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
async fn a_match_that_backtracks_too_long_does_not_pass() {
    let pattern = json!({ "pattern": "^((?=a)a+)+$" });
    for schema in [json!({ "not": pattern }), pattern] {
        assert!(!fits(&schema, &format!("\"{}!\"", "a".repeat(60))).await);
    }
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
async fn the_longest_chain_on_the_deepest_answer_fits_the_stack() {
    let mut schema = chain(11, |next| json!({ "anyOf": [next, { "type": "null" }] }));
    schema["$defs"]["11"]["items"] = json!({ "$ref": "#/$defs/0" });
    let nested = |core: &str| format!("{}{core}{}", "[".repeat(126), "]".repeat(126));
    assert!(fits(&schema, &nested("")).await);
    assert!(!fits(&schema, &nested("1")).await);
}
