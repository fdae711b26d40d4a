//! The retry layer alone: it waits as long as the provider says, and never repeats a bad request.

use std::time::Duration;

use llm_mock::{Mock, Reply, chat};
use llm_retry::{Kind, ResponseExt, RetryLayer};
use tower::{ServiceBuilder, ServiceExt};

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wait = Duration::from_secs(3);
    let provider = Mock::new([
        Reply::rate_limited(wait),
        Reply::status(503),
        Reply::text("Hello"),
    ]);
    let service = ServiceBuilder::new()
        .layer(RetryLayer::new())
        .service(provider.clone());

    let response = service.clone().oneshot(chat("Hi")).await?;
    println!("{:?}", response.headers()["x-llm-trail"]);
    assert_eq!(response.into_answer().await?.text(), "Hello");
    assert!(provider.arrivals()[1] - provider.arrivals()[0] >= wait);

    provider.play([Reply::error(Kind::InvalidRequest)]);
    let response = service.oneshot(chat("Hi")).await?;
    println!("{:?}", response.headers()["x-llm-trail"]);
    assert_eq!(response.headers()["x-llm-trail"], "backend=invalid_request");
    Ok(())
}
