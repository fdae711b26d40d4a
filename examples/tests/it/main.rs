//! llm-stack as its users meet it: through other libraries, its manual and its packages.

mod client;
mod inference;
mod manual;
mod middleware;
mod mistakes;
mod own_middleware;
mod own_streams;
mod own_types;
mod packages;
mod with_async_openai;
mod with_reqwest;
mod with_rig;

use std::{path::Path, time::Duration};

use llm_mock::{Mock, Reply, Server};
use llm_stack::{Client, RetryLayer, Stack};

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn serve(replies: impl IntoIterator<Item = Reply>) -> (Mock, Server) {
    let provider = Mock::new(replies);
    let server = provider.serve().unwrap();
    (provider, server)
}

fn quick_retry() -> RetryLayer {
    RetryLayer::new().base(Duration::from_millis(1))
}

/// The whole stack and a single layer, which every adapter takes alike.
fn clients() -> [Client; 2] {
    [
        Client::new(Stack::builder().retry(quick_retry()).build().unwrap()),
        Client::new(quick_retry()),
    ]
}

/// A stream that breaks off after "one two ": with the connection, or as if all were well.
fn cut_streams() -> [Reply; 2] {
    let reply = Reply::text("one two three four").every(Duration::from_millis(5));
    [reply.clone().cut_after(2), reply.end_after(2)]
}
