//! The layer from outside, against a scripted provider.

mod own_types;
mod requests;
mod rules;
mod schemas;
mod streams;

use llm_mock::{Mock, Reply};
use llm_validate::{Body, Failure, Kind, ResponseExt, ValidateLayer};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};

const GOOD: &str = r#"{"label": "refund"}"#;
const BAD: &str = r#"{"category": "refund"}"#;

fn label_schema() -> Value {
    json!({ "type": "object", "required": ["label"], "properties": { "label": { "enum": ["refund", "other"] } } })
}

fn format(schema: Value) -> Value {
    json!({ "response_format": { "type": "json_schema", "json_schema": { "name": "it", "schema": schema } } })
}

async fn send(layer: &ValidateLayer, provider: &Mock, members: Value) -> http::Response<Body> {
    layer
        .layer(provider.clone())
        .oneshot(llm_mock::chat_with("Hi", members))
        .await
        .unwrap()
}

/// The text that the caller gets when the provider gives `reply`.
async fn outcome(layer: &ValidateLayer, reply: Reply, members: Value) -> Result<String, Failure> {
    let response = send(layer, &Mock::new([reply]), members)
        .await
        .error_for_failure()?;
    Ok(response
        .into_body()
        .into_answer()
        .await?
        .text()
        .into_owned())
}

async fn passes(layer: &ValidateLayer, reply: Reply, members: Value) -> bool {
    outcome(layer, reply, members)
        .await
        .inspect_err(|it| assert_eq!(it.kind(), Kind::InvalidOutput))
        .is_ok()
}
