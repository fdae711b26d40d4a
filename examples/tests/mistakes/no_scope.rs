// Hint: keeps things by tenant, and has not been told whose request it has
use std::time::Duration;

use llm_cache::{CacheLayer, Failure};
use tower::ServiceBuilder;
use tower::service_fn;

fn main() {
    let backend = service_fn(async |prompt: String| Ok::<_, Failure>(prompt));
    let cache = CacheLayer::custom(Duration::from_secs(60), String::clone)
        .classify(|result: &Result<String, Failure>| result.clone().err());
    ServiceBuilder::new().layer(cache).service(backend);
}
