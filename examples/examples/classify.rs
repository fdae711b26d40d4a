//! Typed classification: the schema comes from a Rust type, and an answer that breaks it goes to the next route.

use llm_mock::{Mock, Reply};
use llm_stack::{Chat, Client, Stack};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Ticket {
    topic: Topic,
    urgent: bool,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Topic {
    Refund,
    Shipping,
    Other,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([
        Reply::text(r#"{"topic":"money","urgent":"very"}"#),
        Reply::text(r#"{"topic":"refund","urgent":true}"#),
    ]);
    let stack = Stack::builder()
        .route("cheap/small")
        .route("main/large")
        .build()?;
    let client = Client::with_backend(stack, provider);

    let chat = Chat::new()
        .system("Classify the ticket.")
        .user("Give me my money back today!");
    let ticket = client.ask_as::<Ticket>(chat).await?;

    println!("{:?} after {}", *ticket, ticket.report().trail());
    assert_eq!(
        *ticket,
        Ticket {
            topic: Topic::Refund,
            urgent: true
        }
    );
    assert_eq!(
        ticket.report().trail(),
        "cheap/small=invalid_output, main/large=ok"
    );
    Ok(())
}
