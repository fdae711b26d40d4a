use llm_core::ConfigError;
use llm_http::{Api, HttpService, Route, Wire};
use serde_json::json;

use super::Client;
use crate::{
    model::{Embedder, ModelFuture},
    text::Language,
};

/// Embeds through an OpenAI-compatible `/embeddings` endpoint.
#[derive(Clone, Debug)]
pub struct RouteEmbedder(Client);

impl RouteEmbedder {
    /// Sends questions, and the openings of answers, through `service` to `route`, with the route's key and never the caller's.
    pub fn new(service: impl HttpService, route: impl Into<Route>) -> Result<Self, ConfigError> {
        let route = route.into();
        if route.spoken_api().is_some_and(|api| api != Api::OpenAi) {
            return Err(ConfigError::new(
                route.name(),
                "must speak OpenAI's API to serve as an embedder",
            ));
        }
        Client::new(service, route).map(Self)
    }
}

impl Embedder for RouteEmbedder {
    fn name(&self) -> &str {
        self.0.route.name()
    }

    fn embed<'a>(&'a self, question: &'a str, _: Language) -> ModelFuture<'a, Vec<f32>> {
        Box::pin(async move {
            let reply = self
                .0
                .post(Wire::OpenAiEmbeddings, json!({ "input": question }))
                .await?;
            let mut vectors = Wire::read_vectors(&reply.bytes().await?, 1)?;
            Ok(vectors.pop().unwrap_or_default())
        })
    }
}
