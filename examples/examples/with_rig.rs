//! The stack under rig, whose calls an Anthropic route can then answer.

use futures_util::TryStreamExt;
use llm_mock::{Mock, Reply};
use llm_stack::{Client, Kind, Route, Stack};
use rig_core::{
    completion::CompletionRequest,
    providers::openai::OpenAIConfig,
    streaming::{Item, StreamEvent},
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let openai = Mock::new([Reply::error(Kind::QuotaExhausted)]).serve()?;
    let anthropic = Mock::new([Reply::text("Hello from the spare")]).serve()?;
    let stack = Stack::builder()
        .route(Route::openai("gpt-5.5").base_url(openai.url() + "/v1"))
        .route(Route::anthropic("claude-sonnet-4-6").base_url(anthropic.url()))
        .build()?;

    // `chat` rather than `responses`, since only chat requests are translated for other vendors.
    let model = OpenAIConfig::new("unused")
        .connect(Client::new(stack))
        .chat("gpt-5.5");

    assert_eq!(
        model.call(CompletionRequest::new("Hi")).await?.text(),
        "Hello from the spare"
    );

    let (mut stream, mut streamed) = (model.stream(CompletionRequest::new("Hi"))?, String::new());
    while let Some(item) = stream.try_next().await? {
        if let Item::Event(StreamEvent::Text { text, .. }) = item {
            streamed.push_str(&text);
        }
    }
    println!("{streamed}");
    assert_eq!(streamed, "Hello from the spare");
    Ok(())
}
