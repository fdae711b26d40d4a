//! The breaker alone: it stops calling a provider that is down, and finds out when it is back.

use std::time::Duration;

use llm_breaker::{BreakerLayer, Health, Kind, ResponseExt};
use llm_mock::{Mock, Reply, chat};
use tower::{ServiceBuilder, ServiceExt};

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (provider, breaker) = (Mock::new([Reply::status(503)]), BreakerLayer::new());
    let service = ServiceBuilder::new()
        .layer(breaker.clone())
        .service(provider.clone());
    let ask = || service.clone().oneshot(chat("Hi"));

    for _ in 0..100 {
        ask().await?;
    }
    println!("100 requests made {} calls", provider.calls());
    assert_eq!(provider.calls(), 5);
    assert_eq!(
        ask().await?.into_answer().await.unwrap_err().kind(),
        Kind::CircuitOpen
    );

    // With no other route to turn to, it probes every second.
    provider.play([Reply::text("Hello")]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    for _ in 0..2 {
        assert_eq!(ask().await?.into_answer().await?.text(), "Hello");
    }
    println!(
        "after two good probes: {:?}",
        breaker.circuits().health("backend")
    );
    assert_eq!(breaker.circuits().health("backend"), Health::Healthy);
    Ok(())
}
