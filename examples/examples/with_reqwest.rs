//! One layer under code that calls a provider with reqwest: `send` becomes `send_through`.

use llm_mock::{Mock, Reply};
use llm_stack::{Client, ReqwestBackend, RetryLayer, SendThrough};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([Reply::status(503), Reply::text("Hello")]).serve()?;

    // `Client::new(layer)` would do; this way the calls go out with reqwest and your settings for it.
    let backend = ReqwestBackend::new(reqwest::Client::builder().no_proxy().user_agent("my-app"))?;
    let client = Client::with_backend(RetryLayer::new(), backend);

    let response = reqwest::Client::new()
        .post(provider.url() + "/v1/chat/completions")
        .json(&json!({ "model": "gpt-5.5", "messages": [{ "role": "user", "content": "Hi" }] }))
        .send_through(&client)
        .await?;

    println!("{:?}", response.headers()["x-llm-trail"]);
    assert_eq!(
        response.headers()["x-llm-trail"],
        "backend=overloaded, backend=ok"
    );
    assert_eq!(
        response.json::<Value>().await?["choices"][0]["message"]["content"],
        "Hello"
    );
    Ok(())
}
