//! The layers' edge for `http` services: the request, the body, and the gate that holds a stream until its first
//! content.
//!
//! A caller puts a [`Scope`](llm_core::Scope) or a [`Deadline`](llm_core::Deadline) on a request as an extension.
//! The response carries a [`Report`](llm_core::Report), and a [`Failure`](llm_core::Failure) if there was one.
//! A layer's author writes a [`Step`](llm_core::Step) and makes it a tower `Layer` with [`layer!`]:
//!
//! ```
//! use llm_core::{Call, Next, Outcome, Step};
//! use llm_http::{Http, ResponseExt};
//! use llm_mock::{Mock, Reply};
//! use tower::{Layer, ServiceExt};
//!
//! /// Tries once more after any failure.
//! #[derive(Clone, Debug)]
//! struct TwiceLayer;
//!
//! llm_http::layer!(TwiceLayer => TwiceService);
//!
//! impl Step<Http> for TwiceLayer {
//!     async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
//!         if let Ok(response) = next.run(call.clone()).await {
//!             return Ok(response);
//!         }
//!         next.run(call).await
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let service = TwiceLayer.layer(Mock::new([Reply::status(503), Reply::text("Hello")]));
//! let response = service.oneshot(llm_mock::chat("Hi")).await?;
//! assert_eq!(response.into_answer().await?.text(), "Hello");
//! # Ok(()) }
//! ```

mod address;
mod answer_check;
mod body;
mod chat;
mod conversation;
#[doc(hidden)]
pub mod credential;
mod errors;
mod estimate;
mod headers;
mod inner_error;
mod inspect;
mod intercept;
mod memory;
#[doc(hidden)]
pub mod mentions;
mod protocol;
mod redact;
mod request;
mod respond;
mod route;
mod secrets;
mod service;
mod stream_usage;
mod uri;

#[doc(hidden)]
pub use llm_core::Layer;
pub use llm_wire::{Answer, Api, Choice, Finish, Part, Signals, Signature, ToolCall, Wire};

#[doc(hidden)]
pub use crate::{
    address::model::RequestedModel,
    errors::ClassifyErrors,
    inner_error::{InnerError, failure_of},
    memory::MemoryPermit,
    route::Rewrite,
    service::{Layered, backend},
    stream_usage::StreamUsage,
    uri::relocate,
};
pub use crate::{
    answer_check::AnswerCheck,
    body::{AnswerEvent, AnswerEvents, Body, BodyEnd},
    chat::Chat,
    credential::{Token, TokenSource},
    errors::{ClassifyErrorsLayer, ResponseExt},
    memory::MemoryBudget,
    protocol::Http,
    request::Request,
    respond::error_response,
    route::Route,
    service::HttpService,
};

/// What callers of any layer need on HTTP. Each layer's crate re-exports these, so that its users need no other.
#[doc(hidden)]
pub mod common {
    pub use crate::{
        Answer, AnswerCheck, AnswerEvent, AnswerEvents, Api, Body, Chat, Choice,
        ClassifyErrorsLayer, Finish, Http, HttpService, MemoryBudget, Part, Request, ResponseExt,
        Route, Signals, Token, TokenSource, ToolCall, Wire,
    };
}
