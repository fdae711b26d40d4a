use llm_http::Body;
use serde_json::{Value, json};

/// A JSON `POST` to `uri`.
///
/// # Panics
///
/// If `uri` is not a URI.
pub fn post(uri: &str, body: impl Into<Body>) -> http::Request<Body> {
    let request = http::Request::post(uri).header(http::header::CONTENT_TYPE, "application/json");
    request.body(body.into()).expect("a valid URI")
}

/// An OpenAI chat request with one user turn.
pub fn chat(prompt: &str) -> http::Request<Body> {
    chat_with(prompt, Value::Null)
}

/// [`chat`], asking for a stream.
pub fn chat_stream(prompt: &str) -> http::Request<Body> {
    chat_with(prompt, json!({ "stream": true }))
}

/// [`chat`], with the members of the object `more` added or replaced.
pub fn chat_with(prompt: &str, more: Value) -> http::Request<Body> {
    let mut body = json!({ "model": "mock", "messages": [{ "role": "user", "content": prompt }] });
    for (name, value) in more.as_object().into_iter().flatten() {
        body[name] = value.clone();
    }
    post("/v1/chat/completions", body)
}
