//! The built-in conversation of `probe`.

use std::num::NonZeroUsize;

use llm_core::Kind;
use llm_gateway::{Config, Probe};
use llm_http::Request;
use llm_mock::Reply;
use serde_json::Value;

use crate::rig::{Providers, env};

/// A model that calls the tool it is given, and answers once it has the result.
fn agent(request: &Request) -> Reply {
    if request.follows_tool_result() {
        return Reply::text("Parcel 42 is in Lima.");
    }
    let body: Value = serde_json::from_slice(request.bytes().unwrap()).unwrap();
    let tool = &body["tools"][0];
    let name = tool.get("function").unwrap_or(tool)["name"].as_str();
    Reply::tool_call(name.unwrap(), r#"{"number":42}"#)
}

#[tokio::test]
async fn the_conversation_finds_a_route_that_cannot_carry_an_agent() {
    let providers = Providers::start();
    let toml = providers
        .toml("policies.'p-*' = { chain = ['a/m', 'b/*'], validate = { min_chars = 500 } }");
    let config = Config::parse(&toml).unwrap();
    let error = Probe::agent(&config, env, "p-*").unwrap_err().to_string();
    assert!(error.contains("name a model"), "{error}");
    let probe = Probe::agent(&config, env, "p-1").unwrap();
    let run = async || probe.run(NonZeroUsize::MIN, || {}).await;

    providers.a.follow(agent);
    providers.b.follow(agent);
    let findings = run().await;
    assert!(findings.passed(), "{findings}");
    assert_eq!(providers.a.calls() + providers.b.calls(), probe.calls());

    providers.a.play([Reply::text("I cannot use tools.")]);
    providers
        .b
        .follow(|request| match request.follows_tool_result() {
            true => Reply::error(Kind::InvalidRequest),
            false => agent(request),
        });
    let printed = run().await.to_string();
    assert!(
        printed.contains("a/m failed:\n  chat, streamed tool call: invalid_output"),
        "{printed}"
    );
    assert!(
        printed.contains("b/* failed:\n  chat, tool result: invalid_request"),
        "{printed}"
    );
}
