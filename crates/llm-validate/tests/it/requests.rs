//! The contract that a request brings.

use llm_core::Note;

use super::*;

fn json_mode() -> Value {
    json!({ "response_format": { "type": "json_object" } })
}

fn strict_tool() -> Value {
    json!({ "tools": [{ "type": "function", "function": { "name": "file", "strict": true, "parameters": label_schema() } }] })
}

#[tokio::test]
async fn a_bad_answer_becomes_an_error_that_does_not_quote_it() {
    let provider = Mock::new([Reply::text(r#"{"label": "s3cret"}"#)]);
    let response = send(&ValidateLayer::new(), &provider, format(label_schema())).await;
    assert_eq!(response.status(), 502);
    assert_eq!(response.headers()["x-llm-trail"], "backend=invalid_output");
    let body = String::from_utf8(response.into_body().bytes().await.unwrap().into()).unwrap();
    assert!(
        body.contains("/label") && !body.contains("s3cret"),
        "{body}"
    );
}

#[tokio::test]
async fn json_mode_takes_json_and_nothing_around_it() {
    let layer = ValidateLayer::new();
    assert!(passes(&layer, Reply::text(" {\"a\": 1}\n"), json_mode()).await);
    for text in ["Sure!", "```json\n{}\n```", "{} and more", "{\"a\":"] {
        assert!(
            !passes(&layer, Reply::text(text), json_mode()).await,
            "{text}"
        );
    }
}

#[tokio::test]
async fn every_choice_is_checked() {
    let choices = |texts: [&str; 2]| {
        let choice = |index: usize| json!({ "index": index, "message": { "content": texts[index] }, "finish_reason": "stop" });
        Reply::raw(
            200,
            "application/json",
            json!({ "choices": [choice(0), choice(1)] }).to_string(),
        )
    };
    assert!(
        passes(
            &ValidateLayer::new(),
            choices([GOOD, GOOD]),
            format(label_schema())
        )
        .await
    );
    assert!(
        !passes(
            &ValidateLayer::new(),
            choices([GOOD, BAD]),
            format(label_schema())
        )
        .await
    );
}

#[tokio::test]
async fn a_strict_tools_arguments_must_fit() {
    let layer = ValidateLayer::new();
    assert!(passes(&layer, Reply::tool_call("file", GOOD), strict_tool()).await);
    assert!(passes(&layer, Reply::tool_call("other", BAD), strict_tool()).await);
    assert!(passes(&layer, Reply::text("No tool is needed."), strict_tool()).await);
    assert!(!passes(&layer, Reply::tool_call("file", BAD), strict_tool()).await);
    assert!(
        !passes(
            &layer,
            Reply::tool_call("other", "{\"a").truncated(),
            strict_tool()
        )
        .await
    );
    let mut forced = strict_tool();
    forced["tool_choice"] = "required".into();
    assert!(!passes(&layer, Reply::text("I would rather talk."), forced).await);
}

#[tokio::test]
async fn a_turn_that_calls_tools_owes_no_text() {
    let layer = ValidateLayer::new().min_chars(10).required(["label"]);
    assert!(
        passes(
            &layer,
            Reply::tool_call("look", "{}"),
            format(label_schema())
        )
        .await
    );
}

#[tokio::test]
async fn truncation_breaks_a_contract_only_if_it_does() {
    let layer = ValidateLayer::new().min_chars(4);
    assert!(passes(&layer, Reply::text("Once upon").truncated(), Value::Null).await);
    assert!(passes(&layer, Reply::text(GOOD).truncated(), json_mode()).await);
    assert!(
        !passes(
            &layer,
            Reply::text("{\"label\": \"ref").truncated(),
            json_mode()
        )
        .await
    );
}

#[tokio::test]
async fn a_poor_answer_is_an_error_only_under_a_contract() {
    let poor = [
        (Reply::refusal(), 400),
        (Reply::text(""), 502),
        (Reply::tool_call("file", "{\"a"), 502),
    ];
    for (reply, status) in poor {
        let (layer, provider) = (ValidateLayer::new(), Mock::new([reply]));
        assert_eq!(send(&layer, &provider, Value::Null).await.status(), 200);
        let response = send(&layer, &provider, json_mode()).await;
        assert_eq!(response.status(), status);
        assert!(!response.error_for_failure().unwrap_err().is_answer());
    }
}

#[tokio::test]
async fn an_empty_turn_after_a_tool_result_is_fine_unless_it_will_be_parsed() {
    let after_tool =
        json!({ "messages": [{ "role": "tool", "tool_call_id": "1", "content": "done" }] });
    assert!(
        passes(
            &ValidateLayer::new().min_chars(2),
            Reply::text(""),
            after_tool.clone()
        )
        .await
    );
    assert!(
        !passes(
            &ValidateLayer::new().required(["label"]),
            Reply::text(""),
            after_tool
        )
        .await
    );
}

#[tokio::test]
async fn a_reask_shows_the_model_its_error_once() {
    let (layer, provider) = (
        ValidateLayer::new().reask(true),
        Mock::new([Reply::text(BAD), Reply::text(GOOD)]),
    );
    let response = send(&layer, &provider, format(label_schema())).await;
    assert_eq!(
        response.headers()["x-llm-trail"],
        "backend=invalid_output, backend=ok"
    );
    assert_eq!(response.report().unwrap().notes(), [Note::Reasked]);
    let turns: Value = provider.requests()[1]
        .json()
        .unwrap()
        .get("messages")
        .unwrap();
    assert_eq!(turns[1]["content"], BAD);
    assert!(
        turns[2]["content"]
            .as_str()
            .unwrap()
            .contains("\"label\" is a required property")
    );

    let stubborn = Mock::new([Reply::text(BAD)]);
    assert_eq!(
        send(&layer, &stubborn, format(label_schema()))
            .await
            .status(),
        502
    );
    assert_eq!(stubborn.calls(), 2);
}

#[tokio::test]
async fn no_reask_follows_what_asking_again_cannot_mend() {
    for reply in [
        Reply::refusal(),
        Reply::text("{\"a").truncated(),
        Reply::status(503),
    ] {
        let provider = Mock::new([reply]);
        send(&ValidateLayer::new().reask(true), &provider, json_mode()).await;
        assert_eq!(provider.calls(), 1);
    }
}

#[tokio::test]
async fn the_caller_is_not_blamed_for_a_reask_that_is_turned_away() {
    let provider = Mock::new([Reply::text("Sure!"), Reply::error(Kind::InvalidRequest)]);
    let response = send(&ValidateLayer::new().reask(true), &provider, json_mode()).await;
    assert_eq!(
        response.error_for_failure().unwrap_err().kind(),
        Kind::InvalidOutput
    );
}
