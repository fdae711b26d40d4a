// Hint: the trait `Clone` is not implemented for `Prompt`
use llm_retry::{Failure, Layer, RetryLayer};
use tower::service_fn;

struct Prompt;

fn main() {
    let backend = service_fn(async |_: Prompt| Ok::<_, Failure>(()));
    let retry = RetryLayer::new().classify(|result: &Result<(), Failure>| result.clone().err());
    retry.layer(backend);
}
