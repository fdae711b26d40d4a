//! Encryption, and names that reveal nothing.

use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, KeyInit, Payload},
};
use llm_core::ConfigError;

use super::StoreKey;

/// The first byte of everything that is sealed. A value with another one is a miss, so instances can
/// be upgraded one by one.
const FORMAT: u8 = 1;
const MIN_SECRET_CHARS: usize = 32;

pub(super) struct Seal {
    /// Its nonce is long enough to be picked at random by any number of instances.
    cipher: XChaCha20Poly1305,
    naming_key: [u8; 32],
}

impl Seal {
    pub(super) fn new(secret: &str) -> Result<Self, ConfigError> {
        if secret.chars().count() < MIN_SECRET_CHARS {
            return Err(ConfigError::new(
                "secret",
                format!("it must have {MIN_SECRET_CHARS} characters or more"),
            ));
        }
        let derive = |purpose| blake3::derive_key(purpose, secret.as_bytes());
        let cipher = XChaCha20Poly1305::new(&derive("llm-cache 2027-01 encryption").into());
        Ok(Self {
            cipher,
            naming_key: derive("llm-cache 2027-01 naming"),
        })
    }

    pub(super) fn name(&self, what: &[u8]) -> StoreKey {
        StoreKey(blake3::keyed_hash(&self.naming_key, what))
    }

    /// Encrypts `plain` so that it opens only with the same `binding`.
    pub(super) fn encrypt(&self, plain: &[u8], binding: &[u8]) -> Option<Vec<u8>> {
        let nonce = XNonce::try_generate().ok()?;
        let secret = self
            .cipher
            .encrypt(
                &nonce,
                Payload {
                    msg: plain,
                    aad: &[&[FORMAT], binding].concat(),
                },
            )
            .ok()?;
        Some([&[FORMAT][..], &nonce, &secret].concat())
    }

    pub(super) fn decrypt(&self, sealed: &[u8], binding: &[u8]) -> Option<Vec<u8>> {
        let (nonce, secret) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk::<24>()?;
        self.cipher
            .decrypt(
                &(*nonce).into(),
                Payload {
                    msg: secret,
                    aad: &[&[FORMAT], binding].concat(),
                },
            )
            .ok()
    }
}
