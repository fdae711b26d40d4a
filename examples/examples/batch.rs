//! A batch job that starts everything at once and lets the stack keep to the provider's limits.

use std::time::Duration;

use futures_util::future::try_join_all;
use llm_mock::{Mock, Reply};
use llm_stack::{Budget, Client, Limit, LimitLayer, Per, Preset, Price, QuotaLayer, Route, Stack};
use tokio::time::Instant;

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([Reply::text("A summary.").after(Duration::from_secs(2))]);
    let stack = Stack::builder()
        .preset(Preset::Batch)
        .route(Route::new("main/large").priced(Price::new(2.0, 8.0)))
        .limit(LimitLayer::new().limit(Limit::new().rpm(120).max_in_flight(8))?)
        .quota(QuotaLayer::new().budget(Budget::usd(50.0, Per::Day))?)
        .build()?;
    let client = Client::with_backend(stack, provider.clone());

    let started = Instant::now();
    let answers =
        try_join_all((0..200).map(|number| client.ask(format!("Summarise report {number}"))))
            .await?;
    let cost: Option<f64> = answers.iter().map(|answer| answer.report().cost()).sum();
    let cost = cost.ok_or("the cost of some answer is unknown")?;

    println!(
        "{} answers for ${cost:.4} in {:.0?} of simulated time",
        answers.len(),
        started.elapsed()
    );
    assert_eq!(provider.calls(), 200);
    assert!(provider.peak() <= 8);
    assert!(
        started.elapsed() >= Duration::from_secs(60),
        "200 calls do not fit in one minute of 120"
    );
    Ok(())
}
