//! What an agent sends over its life.

use llm_http::{
    Chat, Finish, Part, ToolCall,
    Wire::{self, AnthropicMessages, Gemini, OpenAiChat, OpenAiResponses},
};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use llm_wire::Signature;
use serde_json::{Value, json};

use super::trip::*;
use crate::rig::send;

/// Answers with a call to the first tool of a chat request.
fn calls_first_tool(arguments: &'static str) -> Mock {
    Mock::from_fn(move |request| {
        let tools: Value = request.json().unwrap().get("tools").unwrap();
        Reply::tool_call(tools[0]["function"]["name"].as_str().unwrap(), arguments)
    })
}

async fn to_chat(wire: Wire, body: Value, mock: &Mock) -> Trip {
    through(
        TranslateLayer::new(),
        [route_on(OpenAiChat)],
        mock,
        post(wire, body),
    )
    .await
}

#[tokio::test]
async fn a_free_text_tool_in_a_namespace_that_the_history_declares() {
    let grammar = json!({ "type": "grammar", "syntax": "lark", "definition": "start: WORD" });
    let tool = json!({ "type": "custom", "name": "run", "format": grammar });
    let input = json!([
        { "type": "additional_tools", "role": "developer", "tools": [{ "type": "namespace", "name": "shell", "tools": [tool] }] },
        user("Hi"),
        { "type": "custom_tool_call", "call_id": "a", "namespace": "shell", "name": "run", "input": "ls" },
        { "type": "custom_tool_call_output", "call_id": "a", "output": "a.txt" },
    ]);
    let mock = calls_first_tool(r#"{"input":"pwd"}"#);
    let trip = to_chat(OpenAiResponses, json!({ "input": input }), &mock).await;
    let sent = trip.sent();
    let function = &sent["tools"][0]["function"];
    assert_eq!(function["parameters"]["required"], json!(["input"]));
    assert!(
        function["description"]
            .as_str()
            .unwrap()
            .ends_with("start: WORD")
    );
    let past = json!({ "name": "shell__run", "arguments": r#"{"input":"ls"}"# });
    assert_eq!(sent["messages"][1]["tool_calls"][0]["function"], past);
    let call = &trip.answer["output"][0];
    let said = ["type", "namespace", "name", "input"].map(|member| &call[member]);
    assert_eq!(said, ["custom_tool_call", "shell", "run", "pwd"]);
}

#[tokio::test]
async fn names_that_a_route_rejects_stay_distinct_and_are_restored() {
    let long = |end: &str| format!("mcp__{}__{end}", "server".repeat(12));
    let names = [
        long("a"),
        long("b"),
        "files.read".into(),
        "files_read".into(),
        "1".into(),
    ];
    let tools: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
    let body = hello(AnthropicMessages, json!({ "tools": tools }));
    let trip = to_chat(AnthropicMessages, body, &calls_first_tool("{}")).await;
    assert_eq!(trip.answer["content"][0]["name"], names[0]);
    let sent = trip.sent();
    let name = |at: usize| sent["tools"][at]["function"]["name"].as_str().unwrap();
    let sent: std::collections::HashSet<_> = (0..5).map(name).collect();
    assert_eq!(sent.len(), 5);
    assert!(
        sent.iter()
            .all(|name| name.len() <= 64 && !name.contains('.'))
    );
}

#[tokio::test]
async fn one_call_at_a_time_on_a_route_with_no_switch() {
    let call = |id| Part::ToolCall(ToolCall::new(id, "f", "{}"));
    let mock = Mock::new([Reply::parts([call("a"), call("b")], Finish::ToolCalls)]);
    let tools = json!([{ "type": "function", "function": { "name": "f" } }]);
    let body = hello(
        OpenAiChat,
        json!({ "tools": tools, "parallel_tool_calls": false }),
    );
    let trip = through(
        TranslateLayer::new(),
        [route_on(Gemini)],
        &mock,
        post(OpenAiChat, body),
    )
    .await;
    let calls = &trip.answer["choices"][0]["message"]["tool_calls"];
    assert_eq!(calls.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn the_older_functions_are_tools() {
    let messages = json!([
        user("Hi"),
        { "role": "assistant", "function_call": { "name": "f", "arguments": "{}" } },
        { "role": "function", "name": "f", "content": "18" },
    ]);
    let body = json!({ "messages": messages, "functions": [{ "name": "f" }], "function_call": { "name": "f" } });
    let sent = trip(OpenAiChat, body, route_on(AnthropicMessages))
        .await
        .sent();
    assert_eq!(sent["tool_choice"]["name"], "f");
    let block = |turn: usize| &sent["messages"][turn]["content"][0];
    assert_eq!(block(1)["id"], block(2)["tool_use_id"]);
    assert_eq!(block(2)["content"][0]["text"], "18");
}

#[tokio::test]
async fn a_limited_choice_keeps_all_tools_where_the_route_can_say_so() {
    let function = |name| json!({ "type": "function", "name": name });
    let choice = json!({ "type": "allowed_tools", "mode": "required", "tools": [function("a"), function("b")] });
    let body = hello(
        OpenAiResponses,
        json!({ "tools": (["a", "b", "c"].map(function)), "tool_choice": choice }),
    );
    let sent = trip(OpenAiResponses, &body, route_on(Gemini)).await.sent();
    assert_eq!(sent["tools"][0]["functionDeclarations"][2]["name"], "c");
    assert_eq!(
        sent["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"],
        json!(["a", "b"])
    );
    let trip = trip(OpenAiResponses, &body, route_on(AnthropicMessages)).await;
    assert_eq!(trip.sent()["tools"].as_array().unwrap().len(), 2);
    assert_eq!(trip.dropped, ["allowed_tools"]);
}

#[tokio::test]
async fn a_choice_of_schemas_leaves_the_top_of_a_tools_parameters() {
    let branch =
        |name: &str| json!({ "properties": { name: { "type": "string" } }, "required": [name] });
    let tool = json!({ "type": "function", "name": "f", "parameters": { "anyOf": [branch("a"), branch("b")] } });
    let body = hello(OpenAiResponses, json!({ "tools": [tool] }));
    let sent = trip(OpenAiResponses, body, route_on(AnthropicMessages))
        .await
        .sent();
    let schema = &sent["tools"][0]["input_schema"];
    assert_eq!(
        (&schema["type"], schema.get("anyOf")),
        (&json!("object"), None)
    );
    assert_eq!(schema["properties"].as_object().unwrap().len(), 2);
    assert!(schema["description"].as_str().unwrap().contains("anyOf"));
}

#[tokio::test]
async fn geminis_files_and_schemas_become_standard() {
    let file = |kind, data| json!({ "inline_data": { "mime_type": kind, "data": data } });
    let parts = [file("image/png", "-_8"), file("text/plain", "Tm90ZXM=")];
    let parameters = json!({ "type": "OBJECT", "properties": { "a": { "type": "STRING", "description": "A" } } });
    let tools = json!([{ "function_declarations": [{ "name": "f", "parameters": parameters }] }]);
    let body = json!({ "contents": [{ "parts": parts }], "tools": tools });
    let sent = trip(Gemini, body, route_on(AnthropicMessages)).await.sent();
    let content = &sent["messages"][0]["content"];
    assert_eq!(
        [&content[0]["source"]["data"], &content[1]["text"]],
        ["+/8=", "Notes"]
    );
    let property = json!({ "type": "string", "description": "A" });
    assert_eq!(
        sent["tools"][0]["input_schema"]["properties"]["a"],
        property
    );
}

#[tokio::test]
async fn an_answer_that_was_kept_in_pieces_is_one_text_again() {
    let said = |role, text| json!({ "role": role, "parts": [{ "text": text }] });
    let contents = [
        said("user", "Hi"),
        said("model", "Hel"),
        said("model", "lo"),
        said("model", " "),
        said("model", "you"),
        said("user", "And?"),
    ];
    let trip = trip(
        Gemini,
        json!({ "contents": contents }),
        route_on(OpenAiChat),
    )
    .await;
    assert_eq!(trip.sent()["messages"][1]["content"], "Hello you");
}

fn turns_of(body: &mut Value) -> &mut Vec<Value> {
    let name = ["messages", "input", "contents"]
        .into_iter()
        .find(|it| body.get(it).is_some());
    body[name.unwrap()].as_array_mut().unwrap()
}

#[tokio::test]
async fn a_prompt_that_only_grows_still_only_grows() {
    for route in [OpenAiChat, OpenAiResponses, Gemini].map(route_on) {
        let mut messages = vec![user("Fix it.")];
        let mut before = None;
        for round in 0..3 {
            messages.extend([
                json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": "same", "name": "f", "input": {} }] }),
                user(json!([{ "type": "tool_result", "tool_use_id": "same", "content": "Done" }])),
                json!({ "role": "system", "content": format!("Round {round}") }),
            ]);
            let system = format!("x-anthropic-billing-header: cch={round};\nBe brief.");
            let body = json!({ "system": system, "messages": messages });
            let mut sent = trip(AnthropicMessages, body, route.clone()).await.sent();
            let turns = std::mem::take(turns_of(&mut sent));
            assert!(
                turns
                    .last()
                    .unwrap()
                    .to_string()
                    .contains(&format!("Round {round}"))
            );
            if let Some((settings, earlier)) = before.replace((sent.clone(), turns.clone())) {
                assert_eq!((settings, &earlier[..]), (sent, &turns[..earlier.len()]));
            }
        }
    }
}

/// A call after reasoning that the vendor of `wire` signed with `token`.
fn signed_call(wire: Wire, token: &str) -> Reply {
    let value = match wire {
        OpenAiResponses => format!("rs_1:{token}"),
        _ => token.into(),
    };
    let signature = Signature {
        signer: wire.api(),
        value,
        redacted: false,
    };
    let call = Part::ToolCall(ToolCall::new("a", "f", "{}"));
    let parts = [
        Part::Reasoning("Hmm.".into()),
        Part::Signature(signature),
        call,
    ];
    Reply::parts(parts, Finish::ToolCalls)
}

/// Adds an answer and the result of its call, as a client on `wire` does.
fn add_round(wire: Wire, body: &mut Value, answer: &Value) {
    let turns = turns_of(body);
    match wire {
        OpenAiChat => turns.extend([
            answer["choices"][0]["message"].clone(),
            json!({ "role": "tool", "tool_call_id": "a", "content": "18" }),
        ]),
        OpenAiResponses => {
            turns.extend(answer["output"].as_array().unwrap().clone());
            turns.push(json!({ "type": "function_call_output", "call_id": "a", "output": "18" }));
        }
        AnthropicMessages => turns.extend([
            json!({ "role": "assistant", "content": answer["content"] }),
            user(json!([{ "type": "tool_result", "tool_use_id": "a", "content": "18" }])),
        ]),
        _ => turns.extend([
            answer["candidates"][0]["content"].clone(),
            json!({ "role": "user", "parts": [{ "functionResponse": { "name": "f", "response": { "c": 18 } } }] }),
        ]),
    }
}

const SIGNERS: [(Wire, &str); 3] = [
    (OpenAiResponses, "T1BFTkFJ"),
    (AnthropicMessages, "Q0xBVURF"),
    (Gemini, "R0VNSU5J"),
];

fn assert_holds_only_its_own_token(route: Wire, sent: &str) {
    for (signer, token) in SIGNERS {
        assert_eq!(
            sent.contains(token),
            signer == route,
            "{route:?} got {sent}"
        );
    }
    let ours = ["llm-stack", "llmstack", "bGxtLXN0YWNr"];
    assert!(!ours.iter().any(|mark| sent.contains(mark)), "{sent}");
}

#[tokio::test]
async fn a_conversation_visits_every_vendor_and_each_gets_only_its_own_reasoning_back() {
    for caller in WIRES {
        let mut body = match caller {
            OpenAiResponses => json!({ "input": [user("Hi")] }),
            _ => hello(caller, json!({})),
        };
        for (signer, token) in SIGNERS {
            let mock = Mock::new([signed_call(signer, token)]);
            let trip = through(
                TranslateLayer::new(),
                [route_on(signer)],
                &mock,
                post(caller, &body),
            )
            .await;
            add_round(caller, &mut body, &trip.answer);
        }
        for route in WIRES {
            let sent = trip(caller, &body, route_on(route))
                .await
                .sent()
                .to_string();
            assert_holds_only_its_own_token(route, &sent);
            if route == Gemini {
                assert_eq!(
                    sent.matches("skip_thought_signature_validator").count(),
                    2,
                    "{sent}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_chat_carries_signed_reasoning_between_vendors() {
    let mut chat = Chat::from("Hi").tool("f", "Does it", &json!({ "type": "object" }));
    for (signer, token) in SIGNERS {
        let mock = Mock::new([signed_call(signer, token)]);
        let response = send(
            route_on(signer),
            &mock,
            chat.clone().into_request().unwrap(),
        )
        .await;
        let answer = response.into_body().into_answer().await.unwrap();
        let call = answer.choices[0].tool_calls().next().unwrap();
        chat = chat
            .answer(&answer)
            .tool_result(call, "18")
            .image("image/png", b"PNG");
    }
    for route in WIRES {
        let mock = Mock::new([Reply::text("Hello")]);
        let request = chat.clone().into_request().unwrap();
        let trip = through(TranslateLayer::new(), [route_on(route)], &mock, request).await;
        assert_holds_only_its_own_token(route, &trip.texts[0]);
        assert_eq!(trip.texts[0].matches("UE5H").count(), 3);
    }
}
