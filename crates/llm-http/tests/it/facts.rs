use llm_core::Protocol;
use llm_http::{
    Http, Request, Route,
    Wire::{self, *},
};
use serde_json::{Value, json};

use crate::rig::{ask_with, buffered};

async fn request(wire: Wire, body: Value) -> Request {
    buffered(ask_with(wire, false, body)).await
}

fn parsed(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

#[tokio::test]
async fn each_wire_states_a_schema_a_cap_and_a_tool_demand() {
    let schema = json!({ "type": "object" });
    let format = json!({ "type": "json_schema", "schema": schema });
    let cases = [
        (
            OpenAiChat,
            json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": schema } }, "max_tokens": 5, "n": 2, "tool_choice": "required" }),
        ),
        (
            OpenAiResponses,
            json!({ "text": { "format": format }, "max_output_tokens": 10, "tool_choice": { "type": "allowed_tools", "mode": "required" } }),
        ),
        (
            AnthropicMessages,
            json!({ "output_config": { "format": format }, "max_tokens": 10, "tool_choice": { "type": "any" } }),
        ),
        (
            Gemini,
            json!({ "generationConfig": { "responseMimeType": "application/json", "responseJsonSchema": schema, "maxOutputTokens": 10 }, "toolConfig": { "functionCallingConfig": { "mode": "ANY" } } }),
        ),
        (
            Gemini,
            json!({ "generation_config": { "response_mime_type": "application/json", "response_schema": { "type": "OBJECT" }, "max_output_tokens": 5, "candidate_count": 2 }, "tool_config": { "function_calling_config": { "mode": "any" } } }),
        ),
    ];
    for (wire, body) in cases {
        let request = request(wire, body).await;
        let shape = request.shape();
        assert_eq!(
            (shape.json, shape.tool_required, request.max_output_tokens()),
            (true, true, Some(10)),
            "{wire:?}"
        );
        assert_eq!(parsed(&shape.schema.unwrap()), schema);
    }
    let free = json!({ "response_format": { "type": "text" }, "tool_choice": { "type": "allowed_tools", "allowed_tools": { "mode": "auto" } } });
    assert_eq!(
        request(OpenAiChat, free).await.shape(),
        llm_wire::Shape::default()
    );
}

#[tokio::test]
async fn only_strict_tools_are_a_contract() {
    let tool = |name, strict, member: &str| json!({ "name": name, "strict": strict, member: {} });
    let cases = [
        (
            OpenAiChat,
            json!([{ "function": tool("f", true, "parameters") }, { "function": tool("g", false, "parameters") }]),
        ),
        (
            OpenAiResponses,
            json!([
                tool("f", true, "parameters"),
                tool("g", false, "parameters")
            ]),
        ),
        (
            AnthropicMessages,
            json!([
                tool("f", true, "input_schema"),
                tool("g", false, "input_schema")
            ]),
        ),
    ];
    for (wire, tools) in cases {
        assert_eq!(
            request(wire, json!({ "tools": tools }))
                .await
                .shape()
                .strict_tools,
            [("f".into(), "{}".into())]
        );
    }
}

#[tokio::test]
async fn geminis_schema_dialect_becomes_json_schema() {
    let dialect = json!({ "type": "OBJECT", "propertyOrdering": ["type"], "required": ["type"], "properties": {
        "type": { "type": "STRING", "enum": ["1"], "nullable": true },
        "floors": { "type": "ARRAY", "min_items": "1", "items": { "type": "INTEGER", "format": "enum", "enum": ["1"] } },
    } });
    let expected = json!({ "type": "object", "required": ["type"], "properties": {
        "type": { "anyOf": [{ "type": "string", "enum": ["1"] }, { "type": "null" }] },
        "floors": { "type": "array", "minItems": 1, "items": { "type": "integer", "enum": [1] } },
    } });
    let body = json!({ "generationConfig": { "responseMimeType": "application/json", "responseSchema": dialect } });
    assert_eq!(
        parsed(&request(Gemini, body).await.shape().schema.unwrap()),
        expected
    );
}

#[tokio::test]
async fn stored_state_and_live_data() {
    let said = |block: Value| json!({ "messages": [{ "role": "user", "content": [block] }] });
    let file = |uri| json!({ "contents": [{ "parts": [{ "fileData": { "fileUri": uri } }] }] });
    let tool = |tool: Value| json!({ "tools": [tool] });
    let (neither, stored, live) = ((false, false), (true, false), (false, true));
    let cases = [
        (
            OpenAiChat,
            said(json!({ "type": "file", "file": { "file_id": "f" } })),
            stored,
        ),
        (
            OpenAiChat,
            said(json!({ "type": "text", "text": "{\"file_id\":\"f\"}" })),
            neither,
        ),
        (OpenAiChat, json!({ "web_search_options": {} }), live),
        (OpenAiChat, tool(json!({ "type": "function" })), neither),
        (
            OpenAiResponses,
            json!({ "previous_response_id": "r" }),
            stored,
        ),
        (
            OpenAiResponses,
            json!({ "previous_response_id": null, "background": false }),
            neither,
        ),
        (
            OpenAiResponses,
            json!({ "input": [{ "type": "item_reference", "id": "i" }] }),
            stored,
        ),
        (
            OpenAiResponses,
            tool(json!({ "type": "file_search", "vector_store_ids": ["v"] })),
            (true, true),
        ),
        (OpenAiResponses, tool(json!({ "type": "web_search" })), live),
        (OpenAiResponses, json!({ "input": [{ "id": "i" }] }), stored),
        (
            OpenAiResponses,
            json!({ "input": [{ "type": "image_generation_call", "id": "i" }] }),
            stored,
        ),
        (
            OpenAiResponses,
            json!({ "input": [{ "type": "reasoning", "id": "i" }] }),
            stored,
        ),
        (
            OpenAiResponses,
            json!({ "input": [{ "type": "reasoning", "id": "i", "encrypted_content": "e" }] }),
            neither,
        ),
        (
            OpenAiResponses,
            json!({ "input": [{ "type": "function_call", "id": "i" }, { "role": "user", "id": "j" }] }),
            neither,
        ),
        (
            OpenAiResponses,
            tool(json!({ "type": "image_generation", "input_image_mask": { "file_id": "f" } })),
            (true, true),
        ),
        (
            OpenAiResponses,
            tool(
                json!({ "type": "function", "parameters": { "properties": { "file_id": { "type": "string" } } } }),
            ),
            neither,
        ),
        (
            AnthropicMessages,
            said(json!({ "type": "document", "source": { "type": "file", "file_id": "f" } })),
            stored,
        ),
        (
            AnthropicMessages,
            said(json!({ "type": "tool_use", "input": { "file_id": "f" } })),
            neither,
        ),
        (AnthropicMessages, json!({ "container": "c" }), stored),
        (
            AnthropicMessages,
            tool(json!({ "type": "web_search_20260318" })),
            live,
        ),
        (
            AnthropicMessages,
            tool(json!({ "type": "bash_20250124" })),
            neither,
        ),
        (Gemini, json!({ "cached_content": "c" }), stored),
        (
            Gemini,
            file("https://generativelanguage.googleapis.com/v1beta/files/f"),
            stored,
        ),
        (Gemini, file("https://example.com/a.pdf"), neither),
        (Gemini, tool(json!({ "googleSearch": {} })), live),
        (
            Gemini,
            tool(json!({ "function_declarations": [] })),
            neither,
        ),
    ];
    for (wire, body, expected) in cases {
        let request = request(wire, body.clone()).await;
        assert_eq!(
            (request.uses_stored_state(), request.uses_live_data()),
            expected,
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_tool_result_is_known_on_every_wire() {
    let cases = [
        (OpenAiChat, json!({ "messages": [{ "role": "tool" }] })),
        (
            OpenAiResponses,
            json!({ "input": [{ "type": "function_call_output" }] }),
        ),
        (
            AnthropicMessages,
            json!({ "messages": [{ "role": "user", "content": [{ "type": "tool_result" }] }] }),
        ),
        (
            Gemini,
            json!({ "contents": [{ "parts": [{ "functionResponse": {} }] }] }),
        ),
    ];
    for (wire, body) in cases {
        assert!(request(wire, body).await.follows_tool_result());
        assert!(!request(wire, json!({})).await.follows_tool_result());
    }
}

#[tokio::test]
async fn asking_for_usage_keeps_the_other_stream_options() {
    let asked = request(
        OpenAiChat,
        json!({ "stream": true, "stream_options": { "include_obfuscation": false } }),
    )
    .await;
    let edited = asked.asking_for_usage().unwrap();
    assert_eq!(
        parsed(edited.bytes().unwrap())["stream_options"],
        json!({ "include_obfuscation": false, "include_usage": true })
    );
    assert!(edited.asking_for_usage().is_none());
}

#[tokio::test]
async fn a_conversation_keeps_its_prefix_and_a_long_system_prompt_does_not_hide_it() {
    let prefix = async |system: &str, question: &str| {
        let body =
            json!({ "system": system, "messages": [{ "role": "user", "content": question }] });
        let first = request(AnthropicMessages, body).await;
        let of = |request: &_| Http::prompt_prefix(request).unwrap().as_ref().to_vec();
        assert_eq!(of(&first), of(&first.continuing("So far").unwrap()));
        of(&first)
    };
    assert_ne!(
        prefix("Be brief.", "a").await,
        prefix("Be brief.", "b").await
    );
    let long = "Be brief. ".repeat(500);
    assert_ne!(prefix(&long, "a").await, prefix(&long, "b").await);
}

#[tokio::test]
async fn a_hosted_tool_counts_wherever_it_is_declared() {
    let added =
        |kind| json!({ "input": [{ "type": "additional_tools", "tools": [{ "type": kind }] }] });
    let defined = |kind| {
        let tool = json!({ "type": "tool_definition", "definition": { "type": kind } });
        json!({ "messages": [{ "role": "system", "content": [{ "type": "tool_addition", "tool": tool }] }] })
    };
    let cases = [
        (Wire::OpenAiResponses, added("mcp"), true),
        (Wire::OpenAiResponses, added("function"), false),
        (
            Wire::AnthropicMessages,
            defined("web_search_20260209"),
            true,
        ),
        (Wire::AnthropicMessages, defined("custom"), false),
    ];
    for (wire, body, is_hosted) in cases {
        let request = buffered(ask_with(wire, false, body.clone())).await;
        assert_eq!(request.uses_live_data(), is_hosted, "{body}");
    }
}

#[tokio::test]
async fn a_pdf_is_estimated_for_the_api_of_the_route() {
    // `%PDF-/Type/Page/Type/Page`
    let file = json!({ "file_data": "JVBERi0vVHlwZS9QYWdlL1R5cGUvUGFnZQ==" });
    let body = json!({ "messages": [{ "role": "user", "content": [{ "file": file }] }] });
    let mut request = request(OpenAiChat, body).await;
    let at_openai = request.estimate().input;
    Http::set_route(&mut request, &Route::anthropic("claude-sonnet-4-6"));
    assert_eq!(request.estimate().input - at_openai, 2 * (3000 - 1200));
}
