//! The chain alone: each route gets the caller's request with its own model and overrides.

use llm_fallback::{FallbackLayer, Kind, ResponseExt, Route, Served};
use llm_mock::{Mock, Reply, chat};
use tower::{ServiceBuilder, ServiceExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([Reply::error(Kind::QuotaExhausted), Reply::text("Hello")]);
    let chain = FallbackLayer::new([
        Route::new("main/large"),
        Route::new("spare/small").set("temperature", 0),
    ])?;
    let service = ServiceBuilder::new().layer(chain).service(provider.clone());

    let response = service.oneshot(chat("Hi")).await?;
    println!("{:?}", response.headers()["x-llm-trail"]);
    assert_eq!(response.served(), Some(Served::Fallback));
    assert_eq!(response.into_answer().await?.text(), "Hello");

    let models: Vec<_> = provider
        .requests()
        .iter()
        .filter_map(|request| request.model())
        .collect();
    assert_eq!(models, ["large", "small"]);
    Ok(())
}
