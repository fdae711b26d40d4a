//! The contract that a request brings.

use llm_core::Note;
use llm_validate::{Answer, AnswerCheck};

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

/// The status that the caller gets for `reply`, and the trail.
async fn judged(layer: &ValidateLayer, reply: Reply, members: Value) -> (u16, String) {
    let response = send(layer, &Mock::new([reply]), members).await;
    let status = response.status().as_u16();
    let report = response.report().unwrap().clone();
    response.into_body().bytes().await.unwrap();
    (status, report.trail())
}

#[tokio::test]
async fn a_refusal_and_a_cut_answer_stand_under_the_requests_own_schema() {
    let cut = || Reply::text("{\"label\": \"ref").truncated();
    let cut_call = Reply::tool_call("file", "{\"a").truncated();
    let own = ValidateLayer::new();
    let as_it_came = |verdict| (200, format!("backend={verdict}"));
    assert_eq!(
        judged(&own, Reply::refusal(), json_mode()).await,
        as_it_came("refused")
    );
    assert_eq!(
        judged(&own, cut(), json_mode()).await,
        as_it_came("truncated")
    );
    assert_eq!(
        judged(&own, cut_call, strict_tool()).await,
        as_it_came("truncated")
    );
    let whole_enough = Reply::text(GOOD).truncated();
    assert_eq!(
        judged(&own, whole_enough, json_mode()).await,
        as_it_came("truncated")
    );

    let mut streamed = format(label_schema());
    streamed["stream"] = true.into();
    for layer in [own.clone(), own.buffer(true)] {
        let response = send(&layer, &Mock::new([cut()]), streamed.clone()).await;
        assert!(
            response
                .into_body()
                .into_answer()
                .await
                .unwrap()
                .is_truncated()
        );
    }
}

#[tokio::test]
async fn the_programs_own_rules_make_no_such_allowance() {
    let layer = ValidateLayer::new().required(["label"]);
    let cut = Reply::text("{\"label\": \"ref").truncated();
    assert_eq!(judged(&layer, Reply::refusal(), json_mode()).await.0, 400);
    assert_eq!(judged(&layer, cut, json_mode()).await.0, 502);
    let prose = ValidateLayer::new().min_chars(4);
    assert!(passes(&prose, Reply::text("Once upon").truncated(), Value::Null).await);
}

#[tokio::test]
async fn an_empty_or_broken_answer_is_an_error_only_under_a_contract() {
    for reply in [Reply::text(""), Reply::tool_call("file", "{\"a")] {
        let layer = ValidateLayer::new();
        assert_eq!(judged(&layer, reply.clone(), Value::Null).await.0, 200);
        assert_eq!(judged(&layer, reply, json_mode()).await.0, 502);
    }
}

#[tokio::test]
async fn a_turn_that_is_not_the_final_word_owes_no_json() {
    let demand =
        json!({ "format": { "type": "json_schema", "name": "it", "schema": label_schema() } });
    let message = |phase, text| json!({ "type": "message", "phase": phase, "content": [{ "type": "output_text", "text": text }] });
    let shell = json!({ "type": "shell_call", "call_id": "c", "action": { "commands": ["ls"] } });
    let responses = |output| {
        (
            "/v1/responses",
            "text",
            json!({ "status": "completed", "output": output }),
        )
    };
    let paused = json!({
        "type": "message",
        "content": [{ "type": "text", "text": "Searching." }],
        "stop_reason": "pause_turn",
    });
    let turns = [
        responses(json!([
            message("commentary", "Let me see."),
            message("final_answer", GOOD)
        ])),
        responses(json!([message("commentary", "Let me see."), shell])),
        ("/v1/messages", "output_config", paused),
    ];
    for (path, member, turn) in turns {
        let provider = Mock::new([Reply::raw(200, "application/json", turn.to_string())]);
        let request = llm_mock::post(path, json!({ "model": "m", member: demand }));
        let seen = llm_mock::ask(&ValidateLayer::new().layer(provider), request).await;
        assert!(seen.text.is_ok(), "{turn}: {seen:?}");
    }
}

#[tokio::test]
async fn a_request_can_bring_a_check_of_its_own() {
    let provider = Mock::new([Reply::text("many"), Reply::text("7")]);
    let service = ValidateLayer::new().reask(true).layer(provider);
    let is_number = |answer: &Answer| answer.json::<u8>().map(drop).map_err(|it| it.to_string());
    let mut request = llm_mock::chat("How many?");
    request.extensions_mut().insert(AnswerCheck::new(is_number));
    let seen = llm_mock::ask(&service, request).await;
    assert_eq!(seen.outcome(), Ok("7"));
    assert_eq!(
        seen.header("x-llm-trail"),
        "backend=invalid_output, backend=ok"
    );
}

#[tokio::test]
async fn a_configured_check_fails_an_answer_that_it_cannot_read() {
    let layer = ValidateLayer::new().check(|_, _| async { Ok(()) });
    let packed = Reply::raw(200, "application/json", "?").header("content-encoding", "compress");
    assert_eq!(judged(&layer, packed, Value::Null).await.0, 502);

    for (body, is_sent) in [
        (json!({ "prompt": "Hi" }), false),
        (json!({ "purpose": "batch" }), true),
    ] {
        let provider = Mock::new([Reply::raw(200, "application/json", "{}")]);
        let request = llm_mock::post("http://provider.test/v1/completions", body);
        let response = layer
            .layer(provider.clone())
            .oneshot(request)
            .await
            .unwrap();
        assert_eq!(response.status().is_success(), is_sent);
        assert_eq!(provider.calls(), usize::from(is_sent));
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
