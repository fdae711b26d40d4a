use llm_core::Scope;
use llm_fallback::FallbackLayer;
use llm_http::Route;
use llm_mock::{Mock, Reply};
use llm_provider::{PromptCacheLayer, TranslateLayer};
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};

use crate::rig::*;

async fn through(
    layer: PromptCacheLayer,
    route: Route,
    path: &str,
    more: Value,
    scope: Scope,
) -> Value {
    let (mock, mut request) = (Mock::new([Reply::text("Hello")]), ask(path, more));
    request.extensions_mut().insert(scope);
    let layers = ServiceBuilder::new()
        .layer(FallbackLayer::new([route]).unwrap())
        .layer(TranslateLayer::new());
    layers
        .layer(layer)
        .service(mock.clone())
        .oneshot(request)
        .await
        .unwrap();
    serde_json::from_str(text_of(&mock.requests()[0])).unwrap()
}

/// Where the marks are in what Anthropic gets.
async fn marks(path: &str, more: Value) -> Vec<String> {
    fn find(json: &Value, at: &str) -> Vec<String> {
        match json {
            Value::Object(members)
                if members.get("cache_control").is_some_and(Value::is_object) =>
            {
                vec![at.into()]
            }
            Value::Object(members) => members
                .iter()
                .flat_map(|(name, it)| find(it, &format!("{at}/{name}")))
                .collect(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .flat_map(|(n, it)| find(it, &format!("{at}/{n}")))
                .collect(),
            _ => Vec::new(),
        }
    }
    find(
        &through(PromptCacheLayer::new(), claude(), path, more, Scope::new()).await,
        "",
    )
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

#[tokio::test]
async fn the_stable_prefix_is_marked_and_the_question_is_not() {
    let tools = json!([{ "name": "a" }, { "name": "b", "cache_control": null }, { "name": "c", "defer_loading": true }]);
    let more = json!({ "system": "Explain \"cache_control\": {}", "tools": tools });
    assert_eq!(marks(MESSAGES, more).await, ["/system/0", "/tools/1"]);

    let document = json!([{ "role": "user", "content": [text(&"word ".repeat(1000)), text("Be brief."), text("Why?")] }]);
    assert_eq!(
        marks(CHAT, json!({ "messages": document })).await,
        ["/messages/0/content/0"]
    );

    let answer = json!([text("Hello"), { "type": "thinking", "thinking": "", "signature": "s" }]);
    let mut history = json!([{ "role": "user", "content": "Hi" }, { "role": "assistant", "content": answer }, { "role": "user", "content": "Why?" }]);
    assert_eq!(
        marks(MESSAGES, json!({ "messages": history })).await,
        ["/messages/1/content/0"]
    );
    history[2]["content"] = json!([{ "type": "tool_result", "tool_use_id": "a" }]);
    assert_eq!(
        marks(MESSAGES, json!({ "messages": history })).await,
        ["/messages/2/content/0"]
    );
}

#[tokio::test]
async fn a_callers_own_marks_are_the_only_ones() {
    let marked = json!({ "type": "text", "text": "Hi", "cache_control": { "type": "ephemeral", "ttl": "1h" } });
    let messages = json!([{ "role": "system", "content": "Be brief." }, { "role": "user", "content": [marked] }]);
    assert_eq!(
        marks(CHAT, json!({ "messages": messages })).await,
        ["/messages/0/content/0"]
    );
}

#[tokio::test]
async fn marks_can_last_an_hour() {
    let layer = PromptCacheLayer::new().for_an_hour();
    let body = through(
        layer,
        claude(),
        MESSAGES,
        json!({ "system": "Be brief." }),
        Scope::new(),
    )
    .await;
    assert_eq!(
        body["system"][0]["cache_control"],
        json!({ "type": "ephemeral", "ttl": "1h" })
    );
}

#[tokio::test]
async fn each_scope_has_its_own_opaque_key() {
    let key = async |route, more, tenant| {
        through(
            PromptCacheLayer::new(),
            route,
            CHAT,
            more,
            Scope::new().tenant(tenant),
        )
        .await["prompt_cache_key"]
            .take()
    };
    let acme = key(openai(), json!({}), "acme").await;
    assert!(!acme.as_str().unwrap().contains("acme"));
    assert_eq!(
        key(openai(), json!({ "temperature": 0 }), "acme").await,
        acme
    );
    assert_ne!(key(openai(), json!({}), "globex").await, acme);
    assert_eq!(
        key(openai(), json!({ "prompt_cache_key": "mine" }), "acme").await,
        "mine"
    );
    assert_eq!(
        key(compatible("groq/llama"), json!({}), "acme").await,
        Value::Null
    );
}
