//! The table `[providers.NAME]`.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use llm_core::ConfigError;
use llm_http::{Api, Route, Wire, credential::secret_from_env};
use serde::{Deserialize, Deserializer, de};

use super::{
    cloud::{AzureSettings, BedrockSettings, CloudHandle, VertexSettings},
    layers::SignalSettings,
};
use crate::set::Set;

/// Where models are served.
#[derive(Clone, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ProviderSettings {
    /// The API that it speaks.
    pub wire: WireSetting,
    /// As the vendor's SDK takes it: with `/v1` for OpenAI, without for Anthropic and Gemini. A cloud needs none.
    pub base_url: Option<String>,
    /// The environment variable that holds the key, or a list of them; none for a local server.
    #[serde(default)]
    pub api_key_env: OneOrMore<String>,
    /// The file that holds the key, or a list of them. A file is read again when it changes.
    #[serde(default)]
    pub api_key_file: OneOrMore<PathBuf>,
    /// The header for the key, if not the API's usual one. Azure takes `api-key`.
    pub api_key_header: Option<String>,
    /// Azure OpenAI, with Microsoft Entra tokens.
    pub azure: Option<AzureSettings>,
    /// Vertex AI, with Google's Application Default Credentials.
    pub vertex: Option<VertexSettings>,
    /// Amazon Bedrock, with requests signed by the AWS identity.
    pub bedrock: Option<BedrockSettings>,
    /// Headers to add to every call. Not for secrets.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// What this provider's errors mean, ahead of the built-in signals.
    pub signals: Option<SignalSettings>,
    /// Its name in the `catalog`, if that is neither its name here nor its domain.
    pub listed_as: Option<String>,
    #[serde(skip)]
    cloud: CloudHandle,
}

impl ProviderSettings {
    /// The route `name` at this provider: one for each key, if there are several.
    pub(super) fn routes(
        &self,
        name: &str,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Route>, ConfigError> {
        let signals = self.signals.as_ref().map(SignalSettings::signals);
        let mut route = self
            .address(name)?
            .set_some(self.wire.only, Route::wire)
            .set_some(self.api_key_header.as_deref(), Route::api_key_header)
            .set_some(signals.transpose()?, Route::signals);
        for (name, value) in &self.headers {
            route = route.header(name, value);
        }

        let mut routes = Vec::new();
        for variable in &self.api_key_env.0 {
            let key = secret_from_env("api_key_env", variable, &env)?;
            routes.push(route.clone().api_key(key));
        }
        for path in &self.api_key_file.0 {
            routes.push(route.clone().api_key_file(path));
        }
        if routes.is_empty() {
            routes.push(route);
        }
        let routes = Route::numbered(routes);
        routes.iter().try_for_each(Route::check)?;
        Ok(routes)
    }

    fn address(&self, name: &str) -> Result<Route, ConfigError> {
        let api = self.wire.api;
        let clouds = (&self.azure, &self.vertex, &self.bedrock);
        let route = match self.cloud.route(clouds, name, api)? {
            Some(route) => route,
            None if self.base_url.is_some() => Route::new(name).api(api),
            None => return Err(ConfigError::new("base_url", "is missing")),
        };
        Ok(route.set_some(self.base_url.as_ref(), Route::base_url))
    }

    /// Takes the key files as relative to the file at `path`.
    pub(super) fn beside(&mut self, path: &Path) {
        for file in &mut self.api_key_file.0 {
            *file = path.with_file_name(&*file);
        }
    }
}

// People put keys in URLs and headers, whatever they are told.
impl fmt::Debug for ProviderSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderSettings")
            .field("wire", &self.wire)
            .finish_non_exhaustive()
    }
}

/// `openai`, `openai-chat`, `openai-responses`, `anthropic` or `gemini`, in any letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WireSetting {
    /// The API.
    pub api: Api,
    /// The only one of the API's formats that the provider speaks, if it lacks the other.
    pub only: Option<Wire>,
}

const WIRES: [(&str, Api, Option<Wire>); 5] = [
    ("openai", Api::OpenAi, None),
    ("openai-chat", Api::OpenAi, Some(Wire::OpenAiChat)),
    ("openai-responses", Api::OpenAi, Some(Wire::OpenAiResponses)),
    ("anthropic", Api::Anthropic, None),
    ("gemini", Api::Gemini, None),
];

impl<'de> Deserialize<'de> for WireSetting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = String::deserialize(deserializer)?;
        let mut wires = WIRES.into_iter();
        match wires.find(|(name, ..)| name.eq_ignore_ascii_case(&given)) {
            Some((_, api, only)) => Ok(Self { api, only }),
            None => {
                let names = WIRES.map(|(name, ..)| name).join(", ");
                Err(de::Error::custom(format_args!("must be one of {names}")))
            }
        }
    }
}

#[cfg(feature = "schemars")]
impl schemars::JsonSchema for WireSetting {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Wire".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "enum": WIRES.map(|(name, ..)| name) })
    }
}

/// A value, or a list of values that is not empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "Written<T>")]
pub struct OneOrMore<T: PartialEq>(pub Vec<T>);

#[derive(Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "must be a string or a list of strings")]
enum Written<T> {
    One(T),
    List(Vec<T>),
}

impl<T: PartialEq> TryFrom<Written<T>> for OneOrMore<T> {
    type Error = &'static str;

    fn try_from(written: Written<T>) -> Result<Self, Self::Error> {
        let values = match written {
            Written::One(value) => vec![value],
            Written::List(values) => values,
        };
        let mut positions = 0..values.len();
        if values.is_empty() || positions.any(|at| values[..at].contains(&values[at])) {
            return Err("must not be empty, or hold the same name twice");
        }
        Ok(Self(values))
    }
}
