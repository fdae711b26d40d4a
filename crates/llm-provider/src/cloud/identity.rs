//! What reqsign needs in order to find a cloud identity: variables, files, commands and an HTTP client.

use std::{
    collections::HashMap,
    error::Error,
    fmt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{Request, Response, uri::Scheme};
use http_body_util::{BodyExt, Limited};
use llm_core::Failure;
use llm_http::{Body, HttpService, Token, TokenSource};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, HttpSend, OsEnv, ProvideCredentialDyn, StaticEnv, time::Timestamp};
use reqsign_file_read_tokio::TokioFileRead;

use super::crypto::Ring;
use crate::HttpBackend;

/// A metadata service answers at once where there is one.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Environment(Context);

impl Environment {
    pub(super) fn of_process() -> Self {
        // Metadata services speak plain HTTP on the machine's own link, where no proxy could reach them.
        let plain = HttpBackend::new()
            .without_proxy()
            .connect_timeout(METADATA_CONNECT_TIMEOUT);
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(TokioFileRead)
            .with_command_execute(TokioCommandExecute)
            .with_crypto(Ring)
            .with_http_send(Client {
                secure: HttpBackend::new(),
                plain,
            });
        Self(context)
    }

    pub(super) fn variables(self, envs: HashMap<String, String>) -> Self {
        let home_dir = envs.get("HOME").map(PathBuf::from);
        Self(self.0.with_env(StaticEnv { home_dir, envs }))
    }

    pub(super) fn backend(self, backend: impl HttpService + Sync) -> Self {
        Self(self.0.with_http_send(Client {
            secure: backend.clone(),
            plain: backend,
        }))
    }

    /// A source that gets each token from `fetch`.
    pub(super) fn source<F>(
        &self,
        fetch: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> TokenSource
    where
        F: Future<Output = reqsign_core::Result<Token>> + Send + 'static,
    {
        let context = self.0.clone();
        TokenSource::new(move || {
            let fetching = fetch(context.clone());
            async { fetching.await.map_err(describe) }
        })
    }
}

/// The credential of the first provider that is set up; `None` if none is.
///
/// reqsign's own chain goes on after an error, which would turn a broken setting into another identity.
pub(super) async fn first_configured<C: Send + Sync + Unpin + 'static>(
    context: &Context,
    providers: &[&dyn ProvideCredentialDyn<Credential = C>],
) -> reqsign_core::Result<Option<C>> {
    for provider in providers {
        if let Some(credential) = provider.provide_credential_dyn(context).await? {
            return Ok(Some(credential));
        }
    }
    Ok(None)
}

pub(super) fn not_found(cause: &str) -> reqsign_core::Error {
    reqsign_core::Error::credential_invalid(cause)
}

pub(super) fn expiring(token: Token, at: Option<Timestamp>) -> Token {
    let Some(at) = at else {
        return token;
    };
    let lifetime = at.as_system_time().duration_since(SystemTime::now());
    token.expires_in(lifetime.unwrap_or_default())
}

/// The message with its notes, such as the HTTP status. The source is left out, since it can quote a reply.
fn describe(error: reqsign_core::Error) -> Box<dyn Error + Send + Sync> {
    let mut parts = vec![error.to_string()];
    parts.extend_from_slice(error.context());
    parts.join("; ").into()
}

struct Client<S> {
    secure: S,
    plain: S,
}

impl<S: HttpService + Sync> HttpSend for Client<S> {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let is_secure = request.uri().scheme() == Some(&Scheme::HTTPS);
        let backend = if is_secure { &self.secure } else { &self.plain };
        let unreachable = |cause: String| reqsign_core::Error::unexpected(cause);
        let response = backend.clone().dispatch(request.map(Body::from)).await;
        let response = response.map_err(|_| unreachable("the token backend failed".into()))?;
        if let Some(failure) = response.extensions().get::<Failure>() {
            return Err(unreachable(failure.to_string()));
        }
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(|error| unreachable(error.to_string()))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

impl<S> fmt::Debug for Client<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Client")
    }
}
