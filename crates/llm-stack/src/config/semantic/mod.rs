//! The `semantic` key. Every build reads it, so that one without the feature can say what is missing.

#[cfg(feature = "semantic")]
mod build;
#[cfg(feature = "semantic-local")]
mod local;

use std::{num::NonZeroUsize, path::PathBuf};

use super::{Share, Time, table};

table! {
    /// The semantic cache. A model is a route (`provider/model`) or, with the feature `semantic-local`, `local`
    /// for the default one, `hub:OWNER/NAME`, or `folder:PATH` relative to the configuration file.
    pub struct SemanticSettings {
        /// How long an answer is served.
        pub ttl: Time,
        /// The model that finds similar questions and compares their answers.
        pub embedder: String,
        /// The model that has the last word on a hit.
        pub verifier: String,
        /// The cosine below which a stored question's answer is never served; 0.5 by default.
        pub min_similarity: Option<Share>,
        /// How long a lookup may take before it is a miss; 1 s by default.
        pub timeout: Option<Time>,
        /// The share of hits that are compared with a fresh answer; 0.01 by default.
        pub audit: Option<Share>,
        /// Counts and audits what would have hit, but serves nothing.
        #[serde(default)]
        pub shadow: bool,
        /// The most memory that this policy's answers may take; 256 MiB by default.
        pub max_bytes: Option<NonZeroUsize>,
        /// The configuration file.
        #[serde(skip)]
        pub(super) beside: PathBuf,
    }
}

#[cfg(not(feature = "semantic"))]
impl SemanticSettings {
    pub(super) fn add_to<Route>(
        &self,
        _: crate::StackBuilder,
        key: &str,
        _: impl Fn(&str, &str) -> Route,
    ) -> Result<crate::StackBuilder, crate::ConfigError> {
        Err(crate::ConfigError::new(
            key,
            "needs a build with the cargo feature `semantic`",
        ))
    }
}
