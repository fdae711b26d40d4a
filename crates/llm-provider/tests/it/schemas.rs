use llm_http::Route;
use serde_json::{Value, json};

use crate::rig::*;

fn wanting(schema: Value, strict: bool) -> Value {
    json!({ "response_format": { "type": "json_schema", "json_schema": { "name": "x", "schema": schema, "strict": strict } } })
}

#[tokio::test]
async fn order_and_big_numbers_survive() {
    let properties = r#""properties":{"z":{"enum":[123456789012345678901234567890,0.10]},"a":{"type":"string"}}"#;
    let arguments = r#"{"z":123456789012345678901234567890,"a":0.10}"#;
    let call = json!({ "id": "a", "function": { "name": "f", "arguments": arguments } });
    let body = format!(
        r#"{{"messages":[{{"role":"assistant","tool_calls":[{call}]}},{{"role":"tool","tool_call_id":"a","content":"1"}}],
        "tools":[{{"type":"function","function":{{"name":"f","parameters":{{{properties}}}}}}}],
        "response_format":{{"type":"json_schema","json_schema":{{"schema":{{{properties}}}}}}}}}"#
    );
    for route in [claude(), gemini()] {
        let arrived = arrival(route, llm_mock::post(CHAT, body.clone())).await;
        let text = text_of(&arrived);
        assert_eq!(
            (
                text.matches(properties).count(),
                text.matches(arguments).count()
            ),
            (2, 1),
            "{text}"
        );
    }
}

#[tokio::test]
async fn constraints_that_a_vendor_lacks_move_into_descriptions() {
    let schema = json!({
        "type": "object",
        "properties": {
            "pattern": { "type": "string", "pattern": "^a", "description": "Code" },
            "age": { "$ref": "#/definitions/age" },
            "kind": { "const": "cat" },
        },
        "definitions": { "age": { "type": "integer", "minimum": 1 } },
    });
    let properties = |kind| {
        let pattern = json!({ "type": "string", "description": "Code\n\n{pattern: \"^a\"}" });
        json!({ "pattern": pattern, "age": { "$ref": "#/$defs/age" }, "kind": kind })
    };
    let expected = json!({
        "type": "object", "properties": properties(json!({ "const": "cat" })), "additionalProperties": false,
        "$defs": { "age": { "type": "integer", "description": "{minimum: 1}" } },
    });
    let body = sent(claude(), CHAT, wanting(schema.clone(), true)).await;
    assert_eq!(
        body["output_config"]["format"],
        json!({ "type": "json_schema", "schema": expected })
    );

    let expected = json!({
        "type": "object", "properties": properties(json!({ "enum": ["cat"] })),
        "$defs": { "age": { "type": "integer", "minimum": 1 } },
    });
    let config = json!({ "responseMimeType": "application/json", "responseJsonSchema": expected });
    assert_eq!(
        sent(gemini(), CHAT, wanting(schema, true)).await["generationConfig"],
        config
    );
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_is_stated_in_the_prompt() {
    let node = json!({ "type": "array", "items": { "$ref": "#/$defs/node" } });
    let deep = (0..100).fold(
        json!({ "type": "string" }),
        |items, _| json!({ "type": "array", "items": items }),
    );
    for (route, schema, named) in [
        (
            claude(),
            json!({ "$ref": "#/$defs/node", "$defs": { "node": node } }),
            "recursion",
        ),
        (
            claude(),
            json!({ "type": "object" }),
            "no listed properties",
        ),
        (
            claude(),
            json!({ "type": "object", "additionalProperties": { "type": "string" } }),
            "additionalProperties",
        ),
        (claude(), deep, "nesting"),
        (
            Route::anthropic("claude-3-5-haiku"),
            json!({ "type": "string" }),
            "model",
        ),
        (
            gemini(),
            json!({ "allOf": [{ "type": "string" }] }),
            "allOf",
        ),
    ] {
        let body = sent(route, CHAT, wanting(schema.clone(), true)).await;
        let system = body["system"][0]["text"]
            .as_str()
            .or(body["systemInstruction"]["parts"][0]["text"].as_str());
        assert!(
            system.unwrap().contains(&schema.to_string()),
            "{named}: {body}"
        );
    }
}

#[tokio::test]
async fn json_mode_reaches_every_route() {
    let mode = json!({ "response_format": { "type": "json_object" } });
    assert!(
        sent(claude(), CHAT, mode.clone()).await["system"][0]["text"]
            .as_str()
            .unwrap()
            .contains("JSON")
    );
    assert_eq!(
        sent(gemini(), CHAT, mode).await["generationConfig"],
        json!({ "responseMimeType": "application/json" })
    );
}

#[tokio::test]
async fn openai_is_strict_only_where_its_rules_allow() {
    for (required, strict) in [(json!(["a"]), true), (json!([]), false)] {
        let properties = json!({ "a": { "type": "string" } });
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let more =
            json!({ "output_config": { "format": { "type": "json_schema", "schema": schema } } });
        let format = &sent(openai(), MESSAGES, more).await["response_format"]["json_schema"];
        assert_eq!(
            (&format["schema"], &format["strict"]),
            (&schema, &json!(strict))
        );
    }
}
