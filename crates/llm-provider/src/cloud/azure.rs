//! Azure OpenAI.

use llm_core::ConfigError;
use llm_http::{Api, Route, Token, TokenSource};
use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientCertificateCredentialProvider,
    ClientSecretCredentialProvider, Credential, ImdsCredentialProvider,
    WorkloadIdentityCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential};

use super::identity::{Environment, expiring, first_configured, not_found};
use super::platform::{Platform, host_label};

/// The audience of tokens for Azure OpenAI.
const AUDIENCE: &str = "https://cognitiveservices.azure.com";

pub(super) struct Azure {
    pub(super) resource: String,
}

impl Platform for Azure {
    fn address(&self, route: Route, api: Api) -> Result<Route, ConfigError> {
        let resource = host_label("azure.resource", &self.resource)?;
        match api {
            Api::OpenAi => {
                Ok(route.base_url(format!("https://{resource}.openai.azure.com/openai/v1")))
            }
            _ => Err(ConfigError::new(
                "wire",
                "Azure OpenAI speaks only OpenAI's API",
            )),
        }
    }

    fn tokens(&self, environment: &Environment) -> TokenSource {
        environment.source(fetch)
    }
}

async fn fetch(context: Context) -> reqsign_core::Result<Token> {
    let scope = format!("{AUDIENCE}/.default");
    let secret = ClientSecretCredentialProvider::new().with_scope(&scope);
    let certificate = ClientCertificateCredentialProvider::new().with_scope(&scope);
    let workload = WorkloadIdentityCredentialProvider::new().with_scope(&scope);
    let mut credential = first_configured(&context, &[&secret, &certificate, &workload]).await?;

    // No variable says whether these two exist, so an error from either only means that it does not.
    if credential.is_none() {
        let managed = ImdsCredentialProvider::new().with_resource(AUDIENCE);
        credential = managed.provide_credential(&context).await.ok().flatten();
    }
    if credential.is_none() {
        let cli = AzureCliCredentialProvider::new().with_scope(&scope);
        credential = cli.provide_credential(&context).await.ok().flatten();
    }
    match credential {
        Some(Credential::BearerToken { token, expires_in }) => {
            Ok(expiring(Token::bearer(token), expires_in))
        }
        _ => Err(not_found(
            "found no Azure identity in the AZURE_* variables, a managed identity or `az login`",
        )),
    }
}
