// Hint: implement `From<Failure>` for `std::io::Error`, or add `.refuse_with(
use llm_retry::{Kind, Layer, RetryLayer};
use tower::service_fn;

fn main() {
    let backend = service_fn(async |prompt: String| Ok::<_, std::io::Error>(prompt));
    let retry = RetryLayer::new().classify(|result| result.is_err().then_some(Kind::Network));
    retry.layer(backend);
}
