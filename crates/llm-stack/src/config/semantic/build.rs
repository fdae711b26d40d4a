use std::sync::Arc;

use llm_core::{ConfigError, Layer};
use llm_http::Route;
use llm_provider::{HttpBackend, TranslateLayer};
use llm_semantic::{Embedder, RouteEmbedder, RouteVerifier, SemanticLayer, Verifier};

use super::SemanticSettings;
#[cfg(feature = "semantic-local")]
use super::local;
use crate::{
    StackBuilder,
    config::{Share, build::positive},
    set::Set,
};

impl SemanticSettings {
    /// `key` is this table's own, and `route` resolves the route that one of its members names.
    pub(in crate::config) fn add_to(
        &self,
        builder: StackBuilder,
        key: &str,
        route: impl Fn(&str, &str) -> Result<Route, ConfigError>,
    ) -> Result<StackBuilder, ConfigError> {
        let timeout = positive("timeout", self.timeout).map_err(|error| error.under(key))?;
        let wrong = |member: &str, cause: String| ConfigError::new(member, cause).under(key);
        let backend = TranslateLayer::new().layer(HttpBackend::new());
        let embedder: Arc<dyn Embedder> = if is_local(&self.embedder) {
            local::embedder(&self.embedder, &self.beside)
                .map_err(|cause| wrong("embedder", cause))?
        } else {
            let embedder = RouteEmbedder::new(backend.clone(), route("embedder", &self.embedder)?);
            Arc::new(embedder.map_err(|error| wrong("embedder", error.to_string()))?)
        };
        let verifier: Arc<dyn Verifier> = if is_local(&self.verifier) {
            local::verifier(&self.verifier, &self.beside)
                .map_err(|cause| wrong("verifier", cause))?
        } else {
            let verifier = RouteVerifier::new(backend, route("verifier", &self.verifier)?);
            Arc::new(verifier.map_err(|error| wrong("verifier", error.to_string()))?)
        };
        let semantic = SemanticLayer::new(self.ttl.0, embedder, verifier)
            .shadow(self.shadow)
            .set_time(timeout, SemanticLayer::timeout)
            .set_some(self.min_similarity, |layer, Share(cosine)| {
                layer.min_similarity(cosine as f32)
            })
            .set_some(self.audit, |layer, Share(share)| layer.audit(share))
            .set_some(self.max_bytes.map(usize::from), SemanticLayer::max_bytes);
        Ok(builder.semantic(semantic))
    }
}

fn is_local(model: &str) -> bool {
    model == "local" || model.starts_with("hub:") || model.starts_with("folder:")
}

#[cfg(not(feature = "semantic-local"))]
mod local {
    pub(super) use self::{missing as embedder, missing as verifier};

    pub(crate) fn missing<T>(_: &str, _: &std::path::Path) -> Result<T, String> {
        Err("a local model needs a build with the cargo feature `semantic-local`".to_owned())
    }
}
