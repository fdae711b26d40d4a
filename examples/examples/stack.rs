//! The default stack over HTTP: an OpenAI route runs out of credit, and an Anthropic one answers.

use std::time::Duration;

use llm_mock::{Mock, Reply};
use llm_stack::{CacheLayer, Client, Kind, Route, Served, Stack};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let openai = Mock::new([Reply::error(Kind::QuotaExhausted)]).serve()?;
    let anthropic = Mock::new([Reply::text("You have 30 days.")]).serve()?;

    // For the real providers, put `.api_key_env("..._API_KEY")` in the place of each `.base_url(..)`.
    let stack = Stack::builder()
        .route(Route::openai("gpt-5.5").base_url(openai.url() + "/v1"))
        .route(Route::anthropic("claude-sonnet-4-6").base_url(anthropic.url()))
        .deadline(Duration::from_secs(30))
        .cache(CacheLayer::new(Duration::from_mins(10)))
        .build()?;
    let client = Client::new(stack);

    for expected in [Served::Fallback, Served::Cache] {
        let answer = client.ask("How long do I have for a refund?").await?;
        println!(
            "{} ({:?}) {}",
            answer.text(),
            answer.served(),
            answer.report().trail()
        );
        assert_eq!(
            (&*answer.text(), answer.served()),
            ("You have 30 days.", expected)
        );
    }
    Ok(())
}
