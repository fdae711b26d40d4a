//! A scriptable LLM provider for tests, as a tower `Service` and, with the feature `server`, over HTTP.
//!
//! It answers in the format of each request, whole or streamed, and keeps tokio's time, so a test can pause it.
//!
//! ```
//! use llm_mock::{Mock, Reply};
//! use tower::ServiceExt;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let provider = Mock::new([Reply::status(503), Reply::text("Hello")]);
//!
//! let first = provider.clone().oneshot(llm_mock::chat("Hi")).await.unwrap();
//! let second = provider.clone().oneshot(llm_mock::chat("Hi")).await.unwrap();
//! assert_eq!((first.status().as_u16(), second.status().as_u16()), (503, 200));
//! assert_eq!(provider.calls(), 2);
//! # }
//! ```

mod mock;
mod play;
mod reply;
mod requests;
mod seen;
#[cfg(feature = "server")]
mod server;

pub use llm_core::common::*;
pub use llm_http::common::*;

#[cfg(feature = "server")]
pub use crate::server::Server;
pub use crate::{
    mock::Mock,
    reply::Reply,
    requests::{chat, chat_stream, chat_with, post},
    seen::{Seen, ask},
};
