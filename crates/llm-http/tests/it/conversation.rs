use llm_http::{
    Answer, Finish, Part, Request, ToolCall,
    Wire::{self, *},
};
use llm_mock::post;
use serde_json::{Value, json};

use crate::rig::{ask, buffered, text};

async fn request(wire: Wire, body: impl ToString) -> Request {
    buffered(post(&wire.path("m", false), body.to_string())).await
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(request.bytes().unwrap()).unwrap()
}

fn turn(role: &str, content: impl Into<Value>) -> Value {
    json!({ "role": role, "content": content.into() })
}

#[tokio::test]
async fn an_exchange_is_added_in_each_wires_form() {
    let gemini = |role, text| json!({ "role": role, "parts": [{ "text": text }] });
    let plain = json!([
        turn("user", "Q"),
        turn("assistant", "A"),
        turn("user", "Again")
    ]);
    let cases = [
        (
            OpenAiChat,
            "messages",
            json!([turn("user", "Q")]),
            plain.clone(),
        ),
        (
            AnthropicMessages,
            "messages",
            json!([turn("user", "Q")]),
            plain.clone(),
        ),
        (OpenAiResponses, "input", json!("Q"), plain),
        (
            Gemini,
            "contents",
            gemini("user", "Q"),
            json!([
                gemini("user", "Q"),
                gemini("model", "A"),
                gemini("user", "Again")
            ]),
        ),
    ];
    for (wire, member, before, after) in cases {
        let longer = request(wire, json!({ member: before }))
            .await
            .followed_by(&Answer::of_text("A"), "Again");
        assert_eq!(body(&longer.unwrap())[member], after);
    }
    let embeddings = request(OpenAiEmbeddings, json!({ "input": "Q" })).await;
    assert!(
        embeddings
            .followed_by(&Answer::of_text("A"), "Again")
            .is_none()
    );
}

#[tokio::test]
async fn tool_calls_are_retold_and_no_turn_is_empty() {
    let asked = request(
        AnthropicMessages,
        json!({ "messages": [turn("user", "Q")] }),
    )
    .await;
    let call = Answer::of_parts(
        vec![Part::ToolCall(ToolCall::new("a", "f", "{oops"))],
        Finish::ToolCalls,
    );
    for (answer, said) in [
        (call, "(Called the tool `f` with {oops)"),
        (Answer::of_text(" "), "(No answer)"),
    ] {
        assert_eq!(
            body(&asked.followed_by(&answer, "Again").unwrap())["messages"][1],
            turn("assistant", said)
        );
    }
    let continued = body(&asked.continuing("So far").unwrap());
    assert_eq!(
        (&continued["messages"][1], &continued["messages"][2]["role"]),
        (&turn("assistant", "So far"), &json!("user"))
    );
}

#[tokio::test]
async fn untouched_parts_keep_their_bytes() {
    let json = r#"{"z":{"b": 1e400,"a":123456789012345678901234567890},"messages":[ {"z":"\u00e9","role":"system","content":"S"}, {"content":[{"text":"Q\n","type":"text"}],"role":"user"} ]}"#;
    let asked = request(OpenAiChat, json).await;
    assert_eq!(
        text(
            asked
                .map_user_text(|text| text.trim().to_lowercase())
                .unwrap()
                .bytes()
                .unwrap()
        ),
        json.replace("Q\\n", "q")
    );
    let (question, blanked) = asked.last_question().unwrap();
    assert_eq!(
        (&*question, text(blanked.bytes().unwrap())),
        ("Q\n", &*json.replace("Q\\n", ""))
    );
}

#[tokio::test]
async fn only_a_conversation_of_text_has_a_last_question() {
    let image = json!([{ "type": "image_url" }, { "type": "text", "text": "Q" }]);
    let cases = [
        (
            OpenAiChat,
            json!({ "messages": [turn("user", image), turn("assistant", "A"), turn("user", "Q")] }),
        ),
        (
            OpenAiChat,
            json!({ "messages": [turn("tool", "R"), turn("user", "Q")] }),
        ),
        (
            OpenAiChat,
            json!({ "messages": [turn("user", "Q"), turn("assistant", "A")] }),
        ),
        (
            AnthropicMessages,
            json!({ "messages": [turn("user", json!([{ "type": "tool_result" }, { "type": "text", "text": "Q" }]))] }),
        ),
        (
            Gemini,
            json!({ "contents": [{ "parts": [{ "text": "Q" }, { "inline_data": {} }] }] }),
        ),
    ];
    for (wire, body) in cases {
        assert!(
            request(wire, &body).await.last_question().is_none(),
            "{body}"
        );
    }
}

/// The turns that each round of shrinking leaves, by their positions at first.
async fn shrinkings(wire: Wire, member: &str, turns: &[Value]) -> Vec<Vec<usize>> {
    let numbered = turns.iter().cloned().enumerate().map(|(at, mut turn)| {
        turn["at"] = at.into();
        turn
    });
    let first = request(wire, json!({ member: numbered.collect::<Vec<_>>() })).await;
    let positions = |request: Request| {
        body(&request)[member]
            .as_array()
            .unwrap()
            .iter()
            .map(|turn| turn["at"].as_u64().unwrap() as usize)
            .collect()
    };
    std::iter::successors(first.without_oldest_turns(), Request::without_oldest_turns)
        .map(positions)
        .collect()
}

#[tokio::test]
async fn shrinking_keeps_system_prompts_the_question_and_tool_pairs() {
    let chat = [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
        "developer",
        "user",
    ];
    assert_eq!(
        shrinkings(OpenAiChat, "messages", &chat.map(|role| turn(role, "x"))).await,
        [vec![0, 5, 6, 7, 8], vec![0, 7, 8]]
    );

    let item = |kind| json!({ "type": kind });
    let (call, result) = (|| item("function_call"), || item("function_call_output"));
    let agent = [
        turn("user", "Q"),
        call(),
        call(),
        result(),
        result(),
        call(),
        result(),
    ];
    assert_eq!(
        shrinkings(OpenAiResponses, "input", &agent).await,
        [[0, 5, 6]]
    );
    assert!(
        shrinkings(OpenAiResponses, "input", &[result(), turn("user", "Q")])
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn shrinking_drops_reasoning_that_is_bound_to_the_dropped_turns() {
    let thinking =
        |signature| json!({ "type": "thinking", "thinking": "Hm", "signature": signature });
    let kept = [
        thinking("llm-stack:gemini:g"),
        json!({ "type": "tool_use" }),
    ];
    let result = turn("user", json!([{ "type": "tool_result" }]));
    let turns = [
        turn("user", "Old"),
        turn("assistant", "A"),
        turn("user", "Q"),
        turn("assistant", json!([thinking("s"), kept[0], kept[1]])),
        result.clone(),
    ];
    let shrunk = request(AnthropicMessages, json!({ "messages": turns }))
        .await
        .without_oldest_turns()
        .unwrap();
    assert_eq!(
        body(&shrunk)["messages"],
        json!([turn("user", "Q"), turn("assistant", json!(kept)), result])
    );
}

#[tokio::test]
async fn without_stream_flags_a_request_is_its_whole_twin() {
    for wire in crate::rig::TALKING_WIRES {
        let (plain, whole) = (
            buffered(ask(wire, true)).await.without_stream_flags(),
            buffered(ask(wire, false)).await,
        );
        assert_eq!(
            (plain.uri(), plain.bytes(), plain.streams()),
            (whole.uri(), whole.bytes(), false)
        );
    }
}

fn chat_body(chat: llm_http::Chat) -> Value {
    serde_json::from_slice(chat.into_request().unwrap().body().as_bytes().unwrap()).unwrap()
}

#[test]
fn a_chat_adds_to_the_messages_that_were_set() {
    let chat = llm_http::Chat::new()
        .user("Q")
        .set("messages", [turn("system", "S")]);
    assert_eq!(
        chat_body(chat.clone())["messages"],
        json!([turn("system", "S"), turn("user", "Q")])
    );
    let error = chat.set("messages", "S").into_request().unwrap_err();
    assert!(error.to_string().contains("not a list"), "{error}");
}

#[test]
fn a_chat_pairs_results_with_calls_that_have_no_id() {
    let calls = ["f", "g"].map(|name| ToolCall::new("", name, "{}"));
    let answer = Answer::of_parts(calls.clone().map(Part::ToolCall).into(), Finish::ToolCalls);
    let chat = llm_http::Chat::from("Q").answer(&answer);
    let chat = chat
        .tool_error(&calls[1], "No")
        .tool_result(&calls[0], "18");
    let messages = &chat_body(chat)["messages"];
    let id = |at: usize| &messages[1]["tool_calls"][at]["id"];
    assert_ne!(id(0), id(1));
    assert_eq!(
        messages[2],
        json!({ "role": "tool", "tool_call_id": id(1), "content": "Error: No" })
    );
    assert_eq!(
        messages[3],
        json!({ "role": "tool", "tool_call_id": id(0), "content": "18" })
    );
}
