//! Policies, listed as models in each SDK's format.

use llm_http::Api;
use serde_json::{Value, json};

pub(super) fn list(api: Api, policies: &[&str]) -> Value {
    let models: Vec<_> = policies.iter().map(|policy| one(api, policy)).collect();
    match api {
        Api::Anthropic => {
            json!({ "data": models, "has_more": false, "first_id": policies.first(), "last_id": policies.last() })
        }
        Api::Gemini => json!({ "models": models }),
        _ => json!({ "object": "list", "data": models }),
    }
}

pub(super) fn one(api: Api, policy: &str) -> Value {
    match api {
        Api::Anthropic => json!({
            "type": "model",
            "id": policy,
            "display_name": policy,
            "created_at": "1970-01-01T00:00:00Z",
            "lifecycle": "active",
        }),
        Api::Gemini => json!({
            "name": format!("models/{policy}"),
            "displayName": policy,
            "supportedGenerationMethods": ["generateContent"],
        }),
        _ => json!({ "object": "model", "id": policy, "created": 0, "owned_by": "llm-gateway" }),
    }
}
