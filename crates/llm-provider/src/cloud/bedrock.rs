//! Amazon Bedrock's OpenAI- and Anthropic-compatible endpoints, which AWS calls Mantle.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{Request, request::Parts};
use llm_core::{ConfigError, Failure, Kind};
use llm_http::{Api, Route, Token, TokenSource, credential::Sign};
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, PercentEncodingMode, RequestSigner};
use reqsign_core::{Context, ProvideCredential, SignRequest, hash::hex_sha256};

use super::{
    crypto::Ring,
    identity::{Environment, expiring, not_found},
    platform::{Platform, host_label},
};

const SERVICE: &str = "bedrock-mantle";

pub(super) struct Bedrock {
    pub(super) region: String,
}

impl Platform for Bedrock {
    fn address(&self, route: Route, api: Api) -> Result<Route, ConfigError> {
        let region = host_label("bedrock.region", &self.region)?;
        let path = match api {
            Api::OpenAi => "openai/v1",
            Api::Anthropic => "anthropic",
            _ => {
                let cause = "Bedrock speaks only OpenAI's and Anthropic's APIs";
                return Err(ConfigError::new("wire", cause));
            }
        };
        let url = format!("https://{SERVICE}.{region}.api.aws/{path}");
        Ok(route.base_url(url).key_as_bearer())
    }

    fn tokens(&self, environment: &Environment) -> TokenSource {
        // Every AWS service but S3 escapes the path a second time before it checks the signature.
        let signer = RequestSigner::new(SERVICE, &self.region)
            .with_percent_encoding_mode(PercentEncodingMode::Double);
        let signer = Arc::new(signer);
        environment.source(move |context| fetch(context, signer.clone()))
    }
}

async fn fetch(context: Context, signer: Arc<RequestSigner>) -> reqsign_core::Result<Token> {
    let api_key = context.env_var("AWS_BEARER_TOKEN_BEDROCK");
    if let Some(key) = api_key.filter(|key| !key.is_empty()) {
        return Ok(Token::bearer(key));
    }
    let provider = DefaultCredentialProvider::new();
    let credential = provider
        .provide_credential(&context)
        .await?
        .ok_or_else(|| {
            not_found(
                "found no AWS identity in the AWS_* variables, a profile or the machine's role",
            )
        })?;
    // The error for a wrong signature quotes the signed headers, and so the session token.
    let quotable = credential.session_token.as_ref();
    let quotable = quotable.unwrap_or(&credential.access_key_id).clone();
    let expires_at = credential.expires_in;
    let signature = SigV4 {
        context,
        signer,
        credential,
    };
    Ok(expiring(Token::signing(&quotable, signature), expires_at))
}

struct SigV4 {
    context: Context,
    signer: Arc<RequestSigner>,
    credential: Credential,
}

impl SigV4 {
    /// Signs the method, the URI and the body. Other headers stay unsigned, since a client or proxy may change them.
    async fn add_headers(&self, head: &mut Parts, body: &[u8]) -> reqsign_core::Result<()> {
        let (mut signed, ()) = Request::builder()
            .method(&head.method)
            .uri(&head.uri)
            .header("x-amz-content-sha256", hex_sha256(&Ring, body)?)
            .body(())?
            .into_parts();
        let credential = Some(&self.credential);
        self.signer
            .sign_request(&self.context, &mut signed, credential, None)
            .await?;
        head.headers.extend(signed.headers);
        Ok(())
    }
}

impl Sign for SigV4 {
    fn sign<'a>(
        &'a self,
        head: &'a mut Parts,
        body: Option<&'a [u8]>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let body = body.ok_or_else(|| {
                Failure::new(Kind::Unsupported, "an upload cannot be signed for Bedrock")
            })?;
            self.add_headers(head, body).await.map_err(|error| {
                Failure::new(
                    Kind::Auth,
                    format!("the request could not be signed: {error}"),
                )
                .unsent()
            })
        })
    }
}
