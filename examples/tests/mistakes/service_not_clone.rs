// Hint: and `Clone + Send + 'static`
use llm_retry::{Body, Layer, RetryLayer};
use tower::util::BoxService;
use tower::service_fn;

fn main() {
    let backend = BoxService::new(service_fn(async |_: http::Request<Body>| {
        Ok::<_, std::io::Error>(http::Response::new(Body::default()))
    }));
    RetryLayer::new().layer(backend);
}
