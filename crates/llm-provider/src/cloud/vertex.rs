//! Gemini and Claude on Vertex AI.

use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, header, request::Parts};
use llm_core::{ConfigError, Failure, Kind};
use llm_http::{Api, Rewrite, Route, Token, TokenSource, credential::Sign, relocate};
use llm_wire::json::Object;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_core::{Context, ProvideCredential};
use reqsign_google::{
    EnvCredentialProvider, ServiceAccountTokenCredentialProvider, VmMetadataCredentialProvider,
    WellKnownCredentialProvider,
};

use super::{
    identity::{Environment, expiring, first_configured, not_found},
    platform::{Platform, host_label},
};

/// What a name may not hold in a path, lest it reach another resource.
const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'@');

#[derive(Clone)]
pub(super) struct Vertex {
    pub(super) project: String,
    pub(super) location: String,
}

impl Platform for Vertex {
    fn address(&self, route: Route, api: Api) -> Result<Route, ConfigError> {
        // An old project's ID can start with a domain, as in `example.com:project`.
        for part in self.project.split(['.', ':']) {
            host_label("vertex.project", part)?;
        }
        if api == Api::OpenAi {
            let cause = "Vertex AI is called through Gemini's or Anthropic's API";
            return Err(ConfigError::new("wire", cause));
        }
        let url = match host_label("vertex.location", &self.location)? {
            "global" => "https://aiplatform.googleapis.com".to_owned(),
            area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com"),
            region => format!("https://{region}-aiplatform.googleapis.com"),
        };
        Ok(route.base_url(url).key_as_bearer().rewrite(self.clone()))
    }

    fn tokens(&self, environment: &Environment) -> TokenSource {
        environment.source(fetch)
    }
}

impl Rewrite for Vertex {
    fn rewrite(&self, head: &mut Parts, body: Option<Object>) -> Result<Option<Object>, Failure> {
        let path = head.uri.path().to_owned();
        if let Some((root, call)) = path.split_once("/models/") {
            let root = root
                .rsplit_once("/v1")
                .map_or(root, |(root, _version)| root);
            let models = self.models(root, "v1beta1", "google");
            let query = head.uri.query().map(|query| format!("?{query}"));
            head.uri = relocate(&head.uri, &(models + call + &query.unwrap_or_default()))?;
            return Ok(None);
        }
        let (Some((root, endpoint)), Some(mut body)) = (path.rsplit_once("/v1/messages"), body)
        else {
            return Err(no_such_endpoint());
        };
        let call = match endpoint {
            "" => take_message_call(&mut body)?,
            "/count_tokens" => "count-tokens:rawPredict".to_owned(),
            _ => return Err(no_such_endpoint()),
        };
        if body.raw("anthropic_version").is_none() {
            body.set("anthropic_version", anthropic_version(&head.headers));
        }
        head.uri = relocate(&head.uri, &(self.models(root, "v1", "anthropic") + &call))?;
        Ok(Some(body))
    }
}

impl Vertex {
    /// The path of a publisher's models, with the slash at its end.
    fn models(&self, root: &str, version: &str, publisher: &str) -> String {
        let Self { project, location } = self;
        format!(
            "{root}/{version}/projects/{project}/locations/{location}/publishers/{publisher}/models/"
        )
    }
}

/// Moves the model out of a message's body and into the last segment of its path.
fn take_message_call(body: &mut Object) -> Result<String, Failure> {
    let model: String = body
        .get("model")
        .ok_or_else(|| Failure::new(Kind::InvalidRequest, "the request names no `model`"))?;
    body.remove("model");
    let method = match body.get("stream") {
        Some(true) => "streamRawPredict",
        _ => "rawPredict",
    };
    Ok(format!("{}:{method}", utf8_percent_encode(&model, UNSAFE)))
}

/// Vertex takes the version in the body, and has a name of its own for Anthropic's first one.
fn anthropic_version(headers: &HeaderMap) -> &str {
    let (name, first) = Api::ANTHROPIC_VERSION;
    let version = headers.get(name).and_then(|value| value.to_str().ok());
    version
        .filter(|it| *it != first)
        .unwrap_or("vertex-2023-10-16")
}

fn no_such_endpoint() -> Failure {
    Failure::new(Kind::Unsupported, "Vertex AI has no such endpoint")
}

/// Follows Application Default Credentials.
async fn fetch(context: Context) -> reqsign_core::Result<Token> {
    let named_file = EnvCredentialProvider::new();
    let gcloud = WellKnownCredentialProvider::new();
    let mut credential = first_configured(&context, &[&named_file, &gcloud]).await?;
    if credential.is_none() {
        // No variable says whether there is a metadata service, so an error only means that there is none.
        let machine = VmMetadataCredentialProvider::new();
        credential = machine.provide_credential(&context).await.ok().flatten();
    }
    if let Some(account) = credential.as_ref().and_then(|it| it.service_account()) {
        let mut exchange = ServiceAccountTokenCredentialProvider::new(account.clone());
        if let Some(uri) = account.token_uri() {
            exchange = exchange.with_token_uri(uri)?;
        }
        credential = exchange.provide_credential(&context).await?;
    }
    let Some((credential, access)) = credential.as_ref().and_then(|it| Some((it, it.token()?)))
    else {
        return Err(not_found(
            "found no Google identity in GOOGLE_APPLICATION_CREDENTIALS, gcloud's login or the machine's account",
        ));
    };
    let secret = access.access_token();
    let token = match credential.quota_project_id() {
        Some(project) => Token::signing(secret, WithQuotaProject::new(secret, project)?),
        None => Token::bearer(secret),
    };
    Ok(expiring(token, access.expires_at()))
}

/// A person's login belongs to no project, so each call names the one whose quota it uses.
struct WithQuotaProject(HeaderMap);

impl WithQuotaProject {
    fn new(token: &str, project: &str) -> Result<Self, http::Error> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::new();
        headers.insert(header::AUTHORIZATION, bearer);
        headers.insert("x-goog-user-project", project.try_into()?);
        Ok(Self(headers))
    }
}

impl Sign for WithQuotaProject {
    fn sign<'a>(
        &'a self,
        head: &'a mut Parts,
        _: Option<&'a [u8]>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        head.headers.extend(self.0.clone());
        Box::pin(async { Ok(()) })
    }
}
