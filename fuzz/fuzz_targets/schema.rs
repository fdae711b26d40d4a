//! A request's own schema: every check ends, and its verdict is the jsonschema crate's.
//! The text is a schema on the first line, and an answer on each other line.
#![no_main]

use std::{convert::Infallible, future::ready};

use bytes::Bytes;
use llm_core::{Failure, Kind};
use llm_http::{Answer, Body, Layered, Wire};
use llm_stack_fuzz::request;
use llm_validate::ValidateLayer;
use serde_json::Value;
use tower::{ServiceExt, service_fn};

llm_stack_fuzz::target!(check);

/// The crate has no bound on its work with the first three, and reads the others differently by design.
const NOT_COMPARED: [&str; 6] = [
    "$ref",
    "Ref",
    "unevaluated",
    "nullable",
    "format",
    "content",
];

/// Whether the layer lets `answer` through; `None` if it could not check it.
async fn passes(layer: &ValidateLayer, schema: &Value, answer: &Value) -> Option<bool> {
    let format = format!(r#"{{"type":"json_schema","json_schema":{{"schema":{schema}}}}}"#);
    let body = format!(r#"{{"model":"m","response_format":{format}}}"#);
    let request = request(Wire::OpenAiChat, false, body).await;
    request.shape().schema?;

    let asked = request.clone();
    let answer = Answer::of_text(answer.to_string());
    let provider = service_fn(move |_: http::Request<Body>| {
        ready(Ok::<_, Infallible>(asked.respond(answer.clone()).unwrap()))
    });
    let service = Layered::new(provider, layer.clone());
    let response = service.oneshot(request.into_http()).await.unwrap();
    if let Some(failure) = response.extensions().get::<Failure>() {
        assert_eq!(failure.kind(), Kind::InvalidOutput);
        return Some(false);
    }
    (!response.headers().contains_key("x-llm-notes")).then_some(true)
}

async fn check(_: u8, _: u8, bytes: Bytes) {
    let lines = bytes.split(|byte| *byte == b'\n');
    let mut values = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let Some(schema) = values.next().filter(Value::is_object) else {
        return;
    };
    let text = schema.to_string();
    let is_compared = !NOT_COMPARED.iter().any(|word| text.contains(word));
    let peer = is_compared.then(|| jsonschema::validator_for(&schema).ok());
    let peer = peer.flatten();

    let layer = ValidateLayer::new();
    for answer in values.take(8) {
        let verdict = passes(&layer, &schema, &answer).await;
        if let Some((verdict, peer)) = verdict.zip(peer.as_ref()) {
            assert_eq!(verdict, peer.is_valid(&answer), "{schema}\n{answer}");
        }
    }
}
