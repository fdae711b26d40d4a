//! The cache under test, and what the plain thresholds beside it need.

use std::time::Duration;

use llm_core::Served;
use llm_http::ResponseExt;
use llm_mock::{Mock, Reply, chat};
use llm_semantic::{
    Embedder, Language, ModelError, SemanticLayer,
    local::{LocalEmbedder, LocalVerifier},
};
use tower::{Layer, ServiceExt};

/// The thresholds of the plain caches, which serve the nearest question's answer if it is that close.
pub(crate) const THRESHOLDS: [f32; 4] = [0.8, 0.88, 0.92, 0.95];

pub(crate) struct Models {
    embedder: LocalEmbedder,
    verifier: LocalVerifier,
}

impl Models {
    pub(crate) fn load() -> Result<Self, ModelError> {
        Ok(Self {
            embedder: LocalEmbedder::new()?,
            verifier: LocalVerifier::new()?,
        })
    }

    /// An empty cache with the default settings, but no audit and no timeout for a busy machine to run into.
    pub(crate) fn cache(&self) -> SemanticLayer {
        SemanticLayer::new(Duration::MAX, self.embedder.clone(), self.verifier.clone())
            .timeout(Duration::MAX)
            .audit(0.0)
    }

    /// The vector of `question`, scaled to length one.
    pub(crate) async fn embed(&self, question: &str) -> Result<Vec<f32>, ModelError> {
        let vector = self
            .embedder
            .embed(question, Language::of(question))
            .await?;
        let length = dot(&vector, &vector).sqrt();
        Ok(vector.into_iter().map(|x| x / length).collect())
    }
}

/// Asks `question` of a provider that would say `answer`, and returns whether the cache answered instead.
pub(crate) async fn ask(
    cache: &SemanticLayer,
    question: &str,
    answer: &str,
) -> Result<bool, ModelError> {
    let service = cache.layer(Mock::new([Reply::text(answer)]));
    let response = service.oneshot(chat(question)).await?.error_for_failure()?;
    if cache.stats().unavailable > 0 {
        return Err(format!("a model failed on {question:?}").into());
    }
    let served = response.report().and_then(|report| report.served());
    Ok(served == Some(Served::Semantic))
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(crate) fn percent(part: usize, whole: usize) -> String {
    match whole {
        0 => "-".to_owned(),
        _ => format!("{:.1}%", 100.0 * part as f64 / whole as f64),
    }
}
