//! The same settings from TOML.
//!
//! ```
//! let stack = llm_stack::Stack::from_toml(
//!     r#"
//!     [providers.local]
//!     wire = "openai"
//!     base_url = "http://127.0.0.1:8000/v1"
//!
//!     [policies.support]
//!     chain = ["local/large", "local/small"]
//!     deadline = "8s"
//!     "#,
//!     "support",
//! )?;
//! assert_eq!(stack.routes()[1].name(), "local/small");
//! # Ok::<(), llm_stack::ConfigError>(())
//! ```

mod build;
mod cloud;
mod layers;
mod parse;
mod prices;
mod provider;
mod quotas;
mod semantic;
mod settings;
mod values;

pub use llm_http::credential::{secret_from_env, secret_from_file};
pub use llm_provider::{Effort, Models, Profile};

pub use self::{parse::parse, settings::Settings};
// The manual and the JSON Schema describe these tables, and only the gateway needs their names.
#[doc(hidden)]
pub use self::{
    cloud::{AzureSettings, BedrockSettings, VertexSettings},
    layers::{
        BreakerSettings, CacheSettings, DegradeSettings, RetrySettings, SignalSettings,
        ValidateSettings,
    },
    provider::{OneOrMore, ProviderSettings, WireSetting},
    semantic::SemanticSettings,
    settings::{PolicySettings, QuotaSettings, RouteSettings, Translation},
    values::{ChainStep, HedgeSetting, Share, Time},
};

/// A table of settings: every key is optional and an unknown one is an error.
macro_rules! table {
    ($(#[$meta:meta])* pub struct $name:ident $fields:tt) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name $fields
    };
}

use table;
