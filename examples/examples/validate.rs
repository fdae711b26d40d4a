//! The validate layer alone: the caller gets an answer that meets the rules, or an error.

use llm_mock::{Mock, Reply, chat};
use llm_validate::{Kind, ResponseExt, ValidateLayer};
use tower::{ServiceBuilder, ServiceExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([Reply::text("Sounds like a refund!"), Reply::text("refund")]);
    let validate = ValidateLayer::new()
        .labels(["refund", "shipping", "other"])?
        .reask(true);
    let service = ServiceBuilder::new()
        .layer(validate)
        .service(provider.clone());
    let ask = || {
        service
            .clone()
            .oneshot(chat("Label this: I want my money back"))
    };

    // The model is shown what was wrong, and does better.
    let response = ask().await?;
    println!("{:?}", response.headers()["x-llm-trail"]);
    assert_eq!(response.into_answer().await?.text(), "refund");

    provider.play([Reply::text("No idea.")]);
    let failure = ask().await?.into_answer().await.unwrap_err();
    println!("{failure}");
    assert_eq!(failure.kind(), Kind::InvalidOutput);
    Ok(())
}
