//! Models that Azure, Google Cloud and AWS serve, called with the program's own identity there.

mod azure;
mod bedrock;
mod crypto;
mod identity;
mod platform;
mod vertex;

use std::{fmt, sync::Arc};

use llm_http::{Api, HttpService, Route, TokenSource};

use self::{identity::Environment, platform::Platform};

/// An account with a cloud. Its routes share one token, which is found as the cloud's own SDKs find it.
///
/// ```
/// use llm_provider::{Api, Cloud};
///
/// let vertex = Cloud::vertex("my-project", "global");
/// let claude = vertex.route("vertex/claude-sonnet-4-6", Api::Anthropic);
/// let gemini = vertex.route("vertex/gemini-3-flash", Api::Gemini);
/// assert_eq!(claude.authority(), Some("aiplatform.googleapis.com"));
/// ```
#[derive(Clone)]
pub struct Cloud {
    platform: Arc<dyn Platform>,
    environment: Environment,
    tokens: TokenSource,
}

impl Cloud {
    /// The Azure OpenAI resource of this name, with Microsoft Entra tokens.
    pub fn azure(resource: &str) -> Self {
        Self::new(azure::Azure {
            resource: resource.into(),
        })
    }

    /// Vertex AI in a project and a location such as `global`, `eu` or `us-east5`.
    pub fn vertex(project: &str, location: &str) -> Self {
        Self::new(vertex::Vertex {
            project: project.into(),
            location: location.into(),
        })
    }

    /// Amazon Bedrock's OpenAI- and Anthropic-compatible endpoints in a region, with signed requests.
    pub fn bedrock(region: &str) -> Self {
        Self::new(bedrock::Bedrock {
            region: region.into(),
        })
    }

    /// Looks for the identity in these variables instead of the process's environment.
    pub fn variables<K, V>(self, variables: impl IntoIterator<Item = (K, V)>) -> Self
    where
        K: Into<String>,
        V: Into<String>,
    {
        let variables = variables.into_iter();
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        Self::with(
            self.platform,
            self.environment.variables(variables.collect()),
        )
    }

    /// Sends every request for a token through `backend`, such as one that trusts a company's own authority.
    pub fn token_backend(self, backend: impl HttpService + Sync) -> Self {
        Self::with(self.platform, self.environment.backend(backend))
    }

    /// A route named `provider/model` that speaks `api`. On Azure the model is the name of a deployment.
    ///
    /// [`Route::base_url`] then moves it to a private endpoint, and [`Route::api_key`] replaces the identity.
    pub fn route(&self, name: impl AsRef<str>, api: Api) -> Route {
        let route = Route::new(name).api(api).token_source(&self.tokens);
        self.platform
            .address(route.clone(), api)
            .unwrap_or_else(|error| route.with_error(error))
    }

    fn new(platform: impl Platform + 'static) -> Self {
        Self::with(Arc::new(platform), Environment::of_process())
    }

    fn with(platform: Arc<dyn Platform>, environment: Environment) -> Self {
        Self {
            tokens: platform.tokens(&environment),
            platform,
            environment,
        }
    }
}

impl fmt::Debug for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cloud").finish_non_exhaustive()
    }
}
