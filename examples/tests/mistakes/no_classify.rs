// Hint: for your own request and response types, call `.classify(..)` on the layer
use llm_retry::{Layer, RetryLayer};
use tower::util::BoxCloneService;

fn wrap(backend: BoxCloneService<String, String, std::io::Error>) {
    RetryLayer::new().layer(backend);
}

fn main() {}
