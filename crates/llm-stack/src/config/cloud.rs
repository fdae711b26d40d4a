//! The keys `azure`, `vertex` and `bedrock` of a provider.

use llm_core::ConfigError;
use llm_http::{Api, Route};

use super::table;

table! {
    /// A resource on Azure.
    pub struct AzureSettings {
        /// The `NAME` of `NAME.openai.azure.com`.
        pub resource: String,
    }
}

table! {
    /// A project on Vertex AI.
    pub struct VertexSettings {
        /// The project's ID.
        pub project: String,
        /// `global`, `us`, `eu`, or a region such as `us-east5`.
        pub location: String,
    }
}

table! {
    /// A region of Amazon Bedrock.
    pub struct BedrockSettings {
        /// A region such as `us-east-1`.
        pub region: String,
    }
}

type Clouds<'a> = (
    &'a Option<AzureSettings>,
    &'a Option<VertexSettings>,
    &'a Option<BedrockSettings>,
);

/// A provider's cloud, made at its first use, so that its routes in all policies share one token.
#[derive(Clone, Default)]
pub(super) struct CloudHandle(
    #[cfg(feature = "cloud")] std::sync::Arc<std::sync::OnceLock<llm_provider::Cloud>>,
);

impl CloudHandle {
    /// The route `name` at the provider's cloud; `None` if it names no cloud.
    #[cfg(feature = "cloud")]
    pub(super) fn route(
        &self,
        clouds: Clouds<'_>,
        name: &str,
        api: Api,
    ) -> Result<Option<Route>, ConfigError> {
        use llm_provider::Cloud;

        let cloud = match clouds {
            (None, None, None) => return Ok(None),
            (Some(azure), None, None) => self.0.get_or_init(|| Cloud::azure(&azure.resource)),
            (None, Some(vertex), None) => self
                .0
                .get_or_init(|| Cloud::vertex(&vertex.project, &vertex.location)),
            (None, None, Some(bedrock)) => self.0.get_or_init(|| Cloud::bedrock(&bedrock.region)),
            _ => {
                let cause = "a provider takes only one of `azure`, `vertex` and `bedrock`";
                return Err(ConfigError::new(first_key(clouds), cause));
            }
        };
        Ok(Some(cloud.route(name, api)))
    }

    #[cfg(not(feature = "cloud"))]
    pub(super) fn route(
        &self,
        clouds: Clouds<'_>,
        _name: &str,
        _api: Api,
    ) -> Result<Option<Route>, ConfigError> {
        match clouds {
            (None, None, None) => Ok(None),
            _ => Err(ConfigError::new(
                first_key(clouds),
                "needs a build with the feature `cloud`",
            )),
        }
    }
}

fn first_key(clouds: Clouds<'_>) -> &'static str {
    match clouds {
        (Some(_), ..) => "azure",
        (_, Some(_), _) => "vertex",
        _ => "bedrock",
    }
}
