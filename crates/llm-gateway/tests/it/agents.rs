//! What coding agents need beyond generation.

use llm_gateway::{Config, Gateway, STARTER};
use llm_mock::{Mock, Reply};
use llm_stack::Kind;
use serde_json::{Value, json};

use crate::rig::{ACME, CLIENTS, Client, Rig, chat, env};

const POLICIES: &str = "policies.o = { chain = ['claude/m', 'a/m'], retry.max_retries = 0 }
    policies.c = { chain = ['b/m', 'claude/m'], retry.max_retries = 0, degrade.text = 'Sorry.' }
    policies.g = { chain = ['gemini/m', 'b/m'], retry.max_retries = 0 }\n";

fn json_reply(body: &Value) -> Reply {
    Reply::raw(200, "application/json", body.to_string())
}

/// A path, a request, and the member that holds the count.
fn counts() -> [(&'static str, Value, &'static str); 3] {
    let text = "word ".repeat(1000);
    [
        (
            "/v1/responses/input_tokens",
            json!({ "model": "o", "input": text }),
            "input_tokens",
        ),
        (
            "/v1/messages/count_tokens?beta=true",
            chat("c", &text),
            "input_tokens",
        ),
        (
            "/v1beta/models/g:countTokens",
            json!({ "contents": [{ "parts": [{ "text": text }] }] }),
            "totalTokens",
        ),
    ]
}

#[tokio::test]
async fn tokens_are_counted_by_a_route_on_the_callers_api() {
    let rig = Rig::start(POLICIES).await;
    for (path, request, member) in counts() {
        rig.providers.a.play([json_reply(&json!({ member: 7 }))]);
        let got = rig.data.post(path, &[], request).await;
        assert_eq!(got.json(), json!({ member: 7 }), "{got:?}");
        let sent = rig.providers.a.requests().pop().unwrap();
        assert_eq!(sent.uri(), path.replace("/g:", "/m:").as_str());
        assert_eq!(sent.model().unwrap(), "m");
    }
    assert_eq!(rig.providers.b.calls(), 0);
}

#[tokio::test]
async fn a_count_is_estimated_in_an_outage_but_not_for_a_bad_request() {
    let rig = Rig::start(POLICIES).await;
    for (path, request, member) in counts() {
        rig.providers.a.play([Reply::error(Kind::InvalidRequest)]);
        assert_eq!(rig.data.post(path, &[], request.clone()).await.status, 400);
        rig.providers.a.play([Reply::error(Kind::Overloaded)]);
        let got = rig.data.post(path, &[], request).await;
        assert_eq!(got.served(), "estimate", "{got:?}");
        assert!(
            (800..1600).contains(&got.json()[member].as_u64().unwrap()),
            "{got:?}"
        );
    }
}

#[tokio::test]
async fn compaction_is_charged_and_keeps_to_the_clients_own_data() {
    let budget = "clients.acme.budget = { tokens = 100_000, per = 'month' }";
    let rig = Rig::start(&[POLICIES, CLIENTS, budget].concat()).await;
    let compaction = json!({
        "object": "response.compaction",
        "output": [{ "type": "compaction", "encrypted_content": "x" }],
        "usage": { "input_tokens": 60_000, "output_tokens": 40_000 },
    });
    rig.providers.a.play([json_reply(&compaction)]);
    let compact = async |request| {
        rig.data
            .post("/v1/responses/compact", &[ACME], request)
            .await
    };

    let foreign = json!({ "model": "o", "previous_response_id": "resp_1" });
    assert_eq!(compact(foreign).await.status, 403);
    let request = json!({ "model": "o", "input": "Hi" });
    assert_eq!(
        compact(request.clone()).await.json()["object"],
        "response.compaction"
    );
    assert_eq!(rig.providers.a.requests()[0].uri(), "/v1/responses/compact");
    assert_eq!(compact(request).await.status, 429);
}

#[tokio::test]
async fn models_behind_one_pattern_do_not_share_cached_answers() {
    let rig = Rig::start("policies.'*' = { chain = ['gemini/*'], cache.ttl = '1h' }").await;
    let request = json!({ "contents": [{ "parts": [{ "text": "Hi" }] }] });
    for (model, served) in [("one", "primary"), ("two", "primary"), ("one", "cache")] {
        let path = format!("/v1beta/models/{model}:generateContent");
        assert_eq!(
            rig.data.post(&path, &[], request.clone()).await.served(),
            served
        );
    }
}

#[tokio::test]
async fn the_starter_serves_each_vendors_models_with_another_behind_them() {
    let provider = Mock::from_fn(|request| match request.model() {
        Some(model) if model.ends_with("-down") => Reply::error(Kind::Overloaded),
        _ => Reply::text("Hi"),
    });
    let server = provider.serve().unwrap();
    let mut toml = STARTER.replace(":8080", ":0").replace(":9090", ":0");
    for host in [
        "api.openai.com",
        "api.anthropic.com",
        "generativelanguage.googleapis.com",
    ] {
        toml = toml.replace(&format!("https://{host}"), &server.url());
    }
    assert!(!toml.contains("https://"));
    let gateway = Gateway::start(Config::parse(&toml).unwrap(), env)
        .await
        .unwrap();
    let client = Client(gateway.address());

    for (family, provider) in [
        ("claude", "anthropic"),
        ("gpt", "openai"),
        ("gemini", "gemini"),
    ] {
        let got = client.ask(&format!("{family}-next"), &[]).await;
        assert_eq!(got.json()["model"], format!("{family}-next"), "{got:?}");
        assert!(
            got.headers["x-llm-route"]
                .to_str()
                .unwrap()
                .starts_with(provider)
        );
        assert_eq!(
            client.ask(&format!("{family}-down"), &[]).await.served(),
            "fallback"
        );
    }
}
