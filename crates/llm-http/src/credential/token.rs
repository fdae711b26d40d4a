use std::{fmt, pin::Pin, sync::Arc, time::Duration};

use http::request::Parts;
use llm_core::Failure;
use zeroize::Zeroizing;

/// A key that a [`TokenSource`](super::TokenSource) has fetched.
#[derive(Clone)]
pub struct Token {
    secret: Zeroizing<String>,
    pub(crate) placement: Placement,
    pub(super) lifetime: Option<Duration>,
}

/// How a token goes into a request.
#[derive(Clone)]
pub(crate) enum Placement {
    KeyHeader,
    Bearer,
    Signed(Arc<dyn Sign>),
}

/// Authorizes a request where one header is not enough.
#[doc(hidden)]
pub trait Sign: Send + Sync + 'static {
    /// Adds the headers, in place of any that an earlier call added. An upload has no `body` to read.
    fn sign<'a>(
        &'a self,
        head: &'a mut Parts,
        body: Option<&'a [u8]>,
    ) -> Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>>;
}

impl Token {
    /// An access token, sent as `authorization: Bearer`.
    pub fn bearer(token: impl AsRef<str>) -> Self {
        Self::new(token.as_ref(), Placement::Bearer)
    }

    /// A key, sent in the same header as [`Route::api_key`](crate::Route::api_key).
    pub fn api_key(key: impl AsRef<str>) -> Self {
        Self::new(key.as_ref(), Placement::KeyHeader)
    }

    /// A credential that signs each request. `secret` is the part of it that the provider sees, and might quote.
    #[doc(hidden)]
    pub fn signing(secret: &str, signer: impl Sign) -> Self {
        Self::new(secret, Placement::Signed(Arc::new(signer)))
    }

    /// Says how long it is valid from now. Without this, it is used until the provider rejects it.
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.lifetime = Some(lifetime);
        self
    }

    fn new(secret: &str, placement: Placement) -> Self {
        Self {
            secret: secret.trim().to_owned().into(),
            placement,
            lifetime: None,
        }
    }

    pub(crate) fn secret(&self) -> &str {
        &self.secret
    }

    /// Whether it can be sent in a header.
    pub(crate) fn is_well_formed(&self) -> bool {
        !self.secret().is_empty() && !self.secret().contains(char::is_control)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token")
            .field("lifetime", &self.lifetime)
            .finish_non_exhaustive()
    }
}
