//! A library that streams on its own types. The layers hold each stream until its first item, so that a failure
//! before it is retried or falls back unseen, and they follow it to its last.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use llm_stack::{Failure, Kind, Layer, Link, Stack, TimeoutLayer, Typed, Usage};
use tower::{ServiceExt, service_fn};

#[derive(Clone)]
struct Prompt {
    model: &'static str,
    text: &'static str,
}

enum Chunk {
    Word(&'static str),
    Done { tokens: u64 },
}

type Chunks = BoxStream<'static, Result<Chunk, Error>>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the connection was reset")]
    Reset,
    #[error(transparent)]
    Stack(#[from] Failure),
}

/// The library's own way to reach a model. The large one breaks before its first word.
async fn generate(prompt: Prompt) -> Result<Chunks, Error> {
    if prompt.model == "large" {
        return Ok(stream::iter([Err(Error::Reset)]).boxed());
    }
    let words = stream::iter(prompt.text.split(' ').map(Chunk::Word));
    let chunks = words.chain(stream::iter([Chunk::Done { tokens: 2 }]));
    Ok(chunks.map(Ok).boxed())
}

fn usage(chunk: &Chunk) -> Option<Usage> {
    match *chunk {
        Chunk::Word(_) => None,
        Chunk::Done { tokens } => Some(Usage {
            output: tokens,
            ..Usage::default()
        }),
    }
}

fn service() -> Result<Typed<Prompt, Chunks, Error>, llm_stack::ConfigError> {
    let route = |model| Link::new(model).map_request(move |prompt| Prompt { model, ..prompt });
    let layer = Stack::custom()
        .route(route("large"))
        .route(route("small"))
        .timeout(TimeoutLayer::new().idle(Duration::from_secs(30)))
        .build()?
        .classify(|result| matches!(result, Err(Error::Reset)).then_some(Kind::Interrupted))
        .unscoped()
        .stream(|chunks| Some(chunks), usage)
        .on_report(|_, report| println!("{}", report.trail()));
    Ok(layer.layer(service_fn(generate)))
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = Prompt {
        model: "",
        text: "Hello there",
    };
    let mut chunks = service()?.oneshot(prompt).await?;
    let mut words = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        if let Chunk::Word(word) = chunk {
            words.push(word);
        }
    }
    println!("{}", words.join(" "));
    assert_eq!(words, ["Hello", "there"]);
    Ok(())
}
