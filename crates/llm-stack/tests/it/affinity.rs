//! Follow-ups go to the route that holds their state.

use llm_mock::{Mock, Reply, ask};
use llm_stack::{Kind, Link, Request, Route, Stack};
use serde_json::{Value, json};
use tower::Layer;

/// A service that answers on the routes `a/m` and `b/m`. Each knows only the ids that it made, which
/// end in its name.
fn deployments() -> Mock {
    Mock::from_fn(|request: &Request| {
        let own = request.route().unwrap().provider();
        let other = if own == "a" { "_of_b" } else { "_of_a" };
        if str::from_utf8(request.bytes().unwrap())
            .unwrap()
            .contains(other)
        {
            return Reply::raw(
                400,
                "application/json",
                r#"{"error":{"message":"Item not found."}}"#,
            );
        }
        let output = json!([
            { "type": "reasoning", "id": format!("rs_of_{own}"), "encrypted_content": format!("thought_of_{own}") },
            { "type": "message", "id": format!("msg_of_{own}"), "content": [{ "type": "output_text", "text": own }] },
        ]);
        let response =
            json!({ "id": format!("resp_of_{own}"), "status": "completed", "output": output });
        if !request.streams() {
            return Reply::raw(200, "application/json", response.to_string());
        }
        let event = json!({ "type": "response.completed", "response": response });
        Reply::chunks([format!("event: response.completed\ndata: {event}\n\n")])
    })
}

fn group() -> Stack {
    let link = Link::group([(Route::new("a/m"), 1), (Route::new("b/m"), 1)]);
    Stack::builder().route(link).build().unwrap()
}

fn follow_ups(holder: &str) -> [Value; 3] {
    let reasoning =
        json!({ "type": "reasoning", "encrypted_content": format!("thought_of_{holder}") });
    [
        json!({ "input": "And?", "previous_response_id": format!("resp_of_{holder}") }),
        json!({ "input": [{ "type": "item_reference", "id": format!("msg_of_{holder}") }] }),
        json!({ "input": [reasoning, { "role": "user", "content": "And?" }] }),
    ]
}

fn responses(body: Value) -> http::Request<llm_stack::Body> {
    llm_mock::post("/v1/responses", body)
}

#[tokio::test]
async fn a_follow_up_goes_straight_to_its_holder() {
    for number in 0..16 {
        let service = group().layer(deployments());
        let first = json!({ "input": format!("Question {number}"), "stream": number % 2 == 0 });
        let holder = ask(&service, responses(first)).await.text.unwrap();
        for follow_up in follow_ups(&holder) {
            let seen = ask(&service, responses(follow_up)).await;
            assert_eq!(seen.header("x-llm-trail"), format!("{holder}/m=ok"));
        }
    }
}

#[tokio::test]
async fn state_that_the_stack_has_not_seen_is_looked_for_at_each_deployment() {
    for holder in ["a", "b"] {
        let service = group().layer(deployments());
        let [by_response, ..] = follow_ups(holder);
        assert_eq!(
            ask(&service, responses(by_response)).await.outcome(),
            Ok(holder)
        );
    }
    let provider = deployments();
    let nowhere = json!({ "input": "And?", "previous_response_id": "resp_of_a_of_b" });
    let seen = ask(&group().layer(provider.clone()), responses(nowhere)).await;
    assert_eq!(
        (seen.outcome(), provider.calls()),
        (Err(Kind::InvalidRequest), 2)
    );
}
