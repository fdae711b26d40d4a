//! What the built-in table makes of a cap and an effort, for the models that differ from their family.

use llm_fallback::FallbackLayer;
use llm_http::{Route, Wire};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};

use crate::rig::text_of;

/// What `route` is sent for a request on `path`.
async fn sent(path: &str, body: Value, route: Route) -> Value {
    let mock = Mock::new([Reply::text("Hello")]);
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new([route]).unwrap())
        .layer(TranslateLayer::new())
        .service(mock.clone());
    service.oneshot(llm_mock::post(path, body)).await.unwrap();
    serde_json::from_str(text_of(&mock.requests()[0])).unwrap()
}

async fn sent_with_effort(effort: &str, route: Route) -> Value {
    let body =
        json!({ "input": "Hi", "max_output_tokens": 2_000_000, "reasoning": { "effort": effort } });
    sent("/v1/responses", body, route).await
}

#[tokio::test]
async fn the_ends_of_the_scale_reach_the_vendors_own_apis() {
    let sent = sent_with_effort("none", Route::anthropic("claude-opus-5")).await;
    assert_eq!(sent["thinking"]["type"], "disabled");
    let sent = sent_with_effort("none", Route::anthropic("claude-opus-5-5")).await;
    assert_eq!(sent["thinking"]["type"], "adaptive");
    assert_eq!(sent["output_config"]["effort"], "low");
    let sent = sent_with_effort("max", Route::gemini("gemini-4-neon")).await;
    assert_eq!(
        sent["generationConfig"]["thinkingConfig"]["thinkingLevel"],
        "XHIGH"
    );
}

#[tokio::test]
async fn a_model_gets_its_own_cap_and_the_nearest_effort_that_it_takes() {
    for (model, wanted, cap, effort) in [
        ("gpt-5-pro", "low", 272_000, Some("high")),
        ("gpt-5.5-pro", "none", 128_000, Some("medium")),
        ("gpt-5-chat-latest", "low", 16_384, None),
        ("gpt-5.3-chat-latest", "high", 16_384, Some("medium")),
        ("gpt-6-sol", "none", 128_000, Some("none")),
        ("gpt-6.1-sol", "none", 128_000, Some("low")),
        ("gpt-6.1-terra", "none", 128_000, Some("none")),
        ("gpt-6-astra", "none", 128_000, Some("low")),
        ("claude-opus-5", "none", 128_000, Some("none")),
        ("claude-opus-5.5", "none", 128_000, Some("low")),
        ("claude-fable-5", "none", 128_000, Some("low")),
        ("gemini-3.6-flash", "minimal", 65_536, Some("minimal")),
        ("gemini-3.7-flash", "minimal", 65_536, Some("low")),
        ("gemini-4-argon", "max", 1_048_576, Some("high")),
        ("gemini-4-neon", "max", 1_048_576, Some("xhigh")),
    ] {
        let route = Route::new(format!("host/{model}")).wire(Wire::OpenAiChat);
        let sent = sent_with_effort(wanted, route).await;
        assert_eq!(sent["max_completion_tokens"], cap, "{model}");
        assert_eq!(sent["reasoning_effort"].as_str(), effort, "{model}");
    }
}

#[tokio::test]
async fn a_token_count_names_the_routes_model_in_the_request_that_it_wraps() {
    let path = "/v1beta/models/policy:countTokens";
    for member in ["generateContentRequest", "generate_content_request"] {
        let count = |model: &str| json!({ member: { "model": model, "contents": [] } });
        for (route, model) in [
            ("gemini-3-flash", "models/gemini-3-flash"),
            ("tunedModels/mine", "tunedModels/mine"),
            ("*", "models/policy"),
        ] {
            let sent = sent(path, count("models/policy"), Route::gemini(route)).await;
            assert_eq!(sent, count(model));
        }
    }
}
