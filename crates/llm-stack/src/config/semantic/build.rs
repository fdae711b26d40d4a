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
        let embedder: Arc<dyn Embedder> = match is_local(&self.embedder) {
            true => local::embedder(&self.embedder, &self.beside),
            false => RouteEmbedder::new(backend.clone(), route("embedder", &self.embedder)?)
                .map(|embedder| Arc::new(embedder) as _)
                .map_err(|error| error.to_string()),
        }
        .map_err(|cause| wrong("embedder", cause))?;
        let verifier: Arc<dyn Verifier> = match is_local(&self.verifier) {
            true => local::verifier(&self.verifier, &self.beside)
                .map_err(|cause| wrong("verifier", cause))?,
            false => Arc::new(RouteVerifier::new(
                backend,
                route("verifier", &self.verifier)?,
            )?),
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
