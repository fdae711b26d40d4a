//! A semantic cache for LLM calls: it answers a question from the stored answer to one that means the same.
//!
//! A wrong hit is a wrong answer, so similarity alone decides nothing. An [`Embedder`] finds similar questions,
//! which vote with their answers. A few cheap vetoes check the winner, and a [`Verifier`] has the last word. Both
//! models can sit behind a route or, with the feature `local`, run in this process.
//!
//! ```
//! use std::time::Duration;
//!
//! use llm_mock::{Mock, Reply, chat};
//! use llm_semantic::{RouteEmbedder, RouteVerifier, SemanticLayer};
//! use tower::{Layer, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Scripted stand-ins for three HTTP backends.
//! let embeddings = Mock::new([Reply::raw(200, "application/json", r#"{"data":[{"embedding":[0.6,0.8]}]}"#)]);
//! let cheap_model = Mock::new([Reply::text("YES")]);
//! let provider = Mock::new([Reply::text("Open Settings, then Security.")]);
//!
//! let embedder = RouteEmbedder::new(embeddings, "openai/text-embedding-3-small")?;
//! let verifier = RouteVerifier::new(cheap_model, "openai/gpt-5-nano")?;
//! let service = SemanticLayer::new(Duration::from_secs(600), embedder, verifier).layer(provider.clone());
//!
//! service.clone().oneshot(chat("How do I reset my password?")).await?;
//! let again = service.oneshot(chat("What are the steps to reset my password?")).await?;
//! assert_eq!(again.headers()["x-llm-served"], "semantic");
//! assert_eq!(provider.calls(), 1);
//! # Ok(()) }
//! ```

mod audit;
mod embedding;
mod entry;
mod fill;
mod fresh;
mod guard;
mod index;
mod layer;
#[cfg(feature = "local")]
pub mod local;
mod lookup;
mod model;
mod query;
mod remote;
mod replica;
mod sampler;
mod sharing;
mod stats;
mod store;
mod text;
mod tolerance;
mod vote;

pub use crate::{
    layer::{Hit, SemanticLayer, SemanticService},
    model::{Embedder, ModelError, ModelFuture, Verdict, Verifier},
    remote::{RouteEmbedder, RouteVerifier},
    sharing::SemanticStore,
    stats::Stats,
    text::Language,
};
