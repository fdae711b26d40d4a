//! The cache alone: hits, tenants kept apart, and an expired answer standing in during an outage.

use std::time::Duration;

use llm_cache::{CacheLayer, Chat, ResponseExt, Scope, Served};
use llm_mock::{Mock, Reply};
use tower::{ServiceBuilder, ServiceExt};

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([Reply::text("30 days")]);
    let cache = CacheLayer::new(Duration::from_mins(10)).stale_if_error(Duration::from_hours(1));
    let service = ServiceBuilder::new().layer(cache).service(provider.clone());
    let ask_as = async |tenant: &str| {
        let chat = Chat::new()
            .user("How long do I have for a refund?")
            .scope(Scope::new().tenant(tenant));
        let served = service
            .clone()
            .oneshot(chat.into_request()?)
            .await?
            .served();
        println!("{tenant}: {served:?}");
        Ok::<_, Box<dyn std::error::Error>>(served)
    };

    assert_eq!(ask_as("acme").await?, Some(Served::Primary));
    assert_eq!(ask_as("acme").await?, Some(Served::Cache));
    assert_eq!(ask_as("globex").await?, Some(Served::Primary));

    provider.play([Reply::status(503)]);
    tokio::time::sleep(Duration::from_mins(30)).await;
    assert_eq!(ask_as("acme").await?, Some(Served::Stale));
    assert_eq!(ask_as("initech").await?, None);
    Ok(())
}
