//! Who may refer to what a provider keeps.

use std::path::Path;

use llm_gateway::{Config, Gateway};
use llm_mock::{Mock, Reply};
use serde_json::{Value, json};

use crate::rig::*;

const RESPONSES: &str = "/v1/responses";
const GROUP: &str = "policies.p.chain = [{ 'a/m' = 1, 'b/m' = 1 }]\n";

fn response(output: Value) -> Value {
    json!({ "id": "resp_1", "status": "completed", "output": output })
}

fn message() -> Value {
    json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": [{ "type": "output_text", "text": "Hi" }] })
}

fn whole(json: &Value) -> Reply {
    Reply::raw(200, "application/json", json.to_string())
}

fn last_sent(provider: &Mock) -> Value {
    serde_json::from_slice(provider.requests().last().unwrap().bytes().unwrap()).unwrap()
}

async fn post(client: Client, who: (&str, &str), mut members: Value) -> Got {
    members["model"] = "p".into();
    members["input"] = members.get("input").cloned().unwrap_or("Hi".into());
    client.post(RESPONSES, &[who], members).await
}

#[tokio::test]
async fn a_client_may_refer_to_whatever_it_was_given_and_no_other_may() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let call = json!({ "type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1" });
    rig.providers
        .a
        .play([whole(&response(json!([call, message()])))]);
    let first = post(rig.data, ACME, json!({})).await.json();

    let follow_ups = |given: &Value| {
        let [call, message] = [&given["output"][0], &given["output"][1]];
        [
            json!({ "input": "And?", "previous_response_id": given["id"] }),
            json!({ "input": [{ "type": "item_reference", "id": message["id"] }] }),
            json!({ "input": [call] }),
            json!({ "input": "And?", "tools": [{ "type": "code_interpreter", "container": call["container_id"] }] }),
        ]
    };
    let unmarked = follow_ups(&response(json!([call, message()])));
    for (marked, mut unmarked) in follow_ups(&first).into_iter().zip(unmarked) {
        assert_eq!(
            post(rig.data, ZENITH, marked.clone()).await.status,
            403,
            "{marked}"
        );
        assert_eq!(
            post(rig.data, ACME, unmarked.clone()).await.status,
            403,
            "{unmarked}"
        );
        assert_eq!(
            post(rig.data, ACME, marked.clone()).await.status,
            200,
            "{marked}"
        );
        unmarked["model"] = "m".into();
        assert_eq!(last_sent(&rig.providers.a), unmarked);
    }

    let moved = first["id"].as_str().unwrap().replace("resp_1", "resp_2");
    assert_eq!(
        post(rig.data, ACME, json!({ "previous_response_id": moved }))
            .await
            .status,
        403
    );
}

#[tokio::test]
async fn a_streams_ids_have_the_same_mark_in_every_event() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let stream = post(rig.data, ACME, json!({ "stream": true })).await.text;
    let data = stream
        .lines()
        .filter_map(|line| line.strip_prefix("data: "));
    let events: Vec<Value> = data
        .map(|data| serde_json::from_str(data).unwrap())
        .collect();
    let id = &events.last().unwrap()["response"]["output"][0]["id"];
    let repeats: Vec<_> = events
        .iter()
        .filter_map(|event| event.get("item_id"))
        .collect();
    assert!(!repeats.is_empty() && repeats.iter().all(|repeat| *repeat == id));
    assert_eq!(
        post(rig.data, ACME, json!({ "input": [{ "id": id }] }))
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn an_answer_that_is_not_stored_passes_unchanged() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let answer = response(json!([message()]));
    rig.providers.a.play([whole(&answer)]);
    assert_eq!(
        post(rig.data, ACME, json!({ "store": false })).await.json(),
        answer
    );
}

#[tokio::test]
async fn a_request_may_name_no_model_outside_its_policy() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let cases = [
        (json!({ "models": ["m", "dearest"] }), 403),
        (
            json!({ "tools": [{ "type": "advisor", "model": "dearest" }] }),
            403,
        ),
        (json!({ "Model": "dearest" }), 400),
        (json!({ "models": ["m"] }), 200),
    ];
    for (members, status) in cases {
        assert_eq!(
            post(rig.data, ACME, members.clone()).await.status,
            status,
            "{members}"
        );
    }
}

/// A gateway on a file in `directory`, whose providers have `key`.
async fn instance(providers: &Providers, directory: &Path, key: &'static str) -> Gateway {
    let file = directory.join("gateway.toml");
    std::fs::write(&file, providers.toml(&[GROUP, CLIENTS].concat())).unwrap();
    let env = move |name: &str| {
        if matches!(name, "A" | "B") {
            Some(key.into())
        } else {
            env(name)
        }
    };
    Gateway::start(Config::read(file).unwrap(), env)
        .await
        .unwrap()
}

#[tokio::test]
async fn ownership_and_the_holding_route_last_across_instances_restarts_and_new_keys() {
    const KEYS: [&str; 2] = [
        "the-first-long-key-of-the-provider",
        "the-next-long-key-of-the-provider",
    ];
    let providers = Providers::start();
    let [here, there, elsewhere] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let first = instance(&providers, here.path(), KEYS[0]).await;
    let mut given = Vec::new();
    for number in 0..12 {
        let got = post(
            Client(first.address()),
            ACME,
            json!({ "input": format!("Question {number}") }),
        )
        .await;
        given.push((got.json()["id"].clone(), got.headers["x-llm-route"].clone()));
    }
    drop(first);

    for (directory, key, status) in [
        (&there, KEYS[0], 200),
        (&here, KEYS[1], 200),
        (&elsewhere, KEYS[1], 403),
    ] {
        let gateway = instance(&providers, directory.path(), key).await;
        for (id, route) in &given {
            let got = post(
                Client(gateway.address()),
                ACME,
                json!({ "previous_response_id": id }),
            )
            .await;
            assert_eq!(got.status, status);
            assert_eq!(
                got.headers.get("x-llm-route"),
                (status == 200).then_some(route)
            );
        }
    }
}
