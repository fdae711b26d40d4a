//! A streamed chat that keeps the text of a cut answer and offers to continue it.

use llm_mock::{Mock, Reply};
use llm_stack::{Chat, Client, Failure, Kind, Stack};

/// Shows the answer as it arrives, adding it to `shown`.
async fn show(client: &Client, chat: Chat, shown: &mut String) -> Result<(), Failure> {
    let mut body = client.stream(chat).await?.into_body();
    while let Some(text) = body.next_text().await.transpose()? {
        print!("{text}");
        shown.push_str(&text);
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = Mock::new([
        // Before the first content, a failure is retried unseen. After it, nothing is spliced on.
        Reply::status(503),
        Reply::text("Unplug the router, wait a minute and plug it in.").cut_after(3),
        Reply::text("wait a minute and plug it in."),
    ]);
    let client = Client::with_backend(Stack::builder().route("main/large").build()?, provider);
    let (chat, mut shown) = (Chat::new().user("My internet is down."), String::new());

    let cut = show(&client, chat.clone(), &mut shown).await.unwrap_err();
    assert_eq!(
        (cut.kind(), cut.partial_text()),
        (Kind::Interrupted, Some("Unplug the router, "))
    );

    println!("\n[The answer was cut off. Continue? Yes]");
    show(&client, chat.continuing(&shown), &mut shown).await?;
    println!();
    assert_eq!(shown, "Unplug the router, wait a minute and plug it in.");
    Ok(())
}
