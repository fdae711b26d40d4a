// Hint: for your own request and response types, call `.classify(..)` on the layer
use llm_retry::{Layer, RetryLayer};
use tower::service_fn;

fn main() {
    let backend = service_fn(async |prompt: String| Ok::<_, std::io::Error>(prompt));
    RetryLayer::new().layer(backend);
}
