//! The stack under async-openai, whose calls an Anthropic route can then answer.

use async_openai::types::chat::{
    ChatCompletionRequestUserMessage, CreateChatCompletionRequestArgs,
};
use futures_util::TryStreamExt;
use llm_mock::{Mock, Reply};
use llm_stack::{Kind, Route, Stack};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let openai = Mock::new([Reply::error(Kind::QuotaExhausted)]).serve()?;
    let anthropic = Mock::new([Reply::text("Hello from the spare")]).serve()?;
    let stack = Stack::builder()
        .route(Route::openai("gpt-5.5").base_url(openai.url() + "/v1"))
        .route(Route::anthropic("claude-sonnet-4-6").base_url(anthropic.url()))
        .build()?;

    let sdk = async_openai::Client::new().with_http_service(llm_stack::Client::new(stack));

    let turn = ChatCompletionRequestUserMessage::from("Hi");
    let request = CreateChatCompletionRequestArgs::default()
        .messages([turn.into()])
        .build()?;
    let whole = sdk.chat().create(request.clone()).await?;
    assert_eq!(
        whole.choices[0].message.content.as_deref(),
        Some("Hello from the spare")
    );

    let (mut stream, mut text) = (sdk.chat().create_stream(request).await?, String::new());
    while let Some(chunk) = stream.try_next().await? {
        text.extend(
            chunk
                .choices
                .into_iter()
                .filter_map(|choice| choice.delta.content),
        );
    }
    println!("{text}");
    assert_eq!(text, "Hello from the spare");
    Ok(())
}
