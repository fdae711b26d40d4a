//! reqsign's cryptography on ring, which TLS brings anyway.

use reqsign_core::{Error, Result, crypto::CryptoProvider};
use ring::{
    digest, hmac,
    rand::{SecureRandom, SystemRandom},
    signature::{RSA_PKCS1_SHA256, RSA_PSS_SHA256, RsaEncoding, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};

#[derive(Debug)]
pub(super) struct Ring;

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
        to_array(hmac::sign(&key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        rsa_sign(&RSA_PKCS1_SHA256, pem, message)
    }

    fn rsa_pss_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        rsa_sign(&RSA_PSS_SHA256, pem, message)
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        SystemRandom::new()
            .fill(bytes)
            .map_err(|_| Error::unexpected("the system gave no random bytes"))
    }
}

fn to_array<const N: usize>(digest: impl AsRef<[u8]>) -> Result<[u8; N]> {
    let array = digest.as_ref().try_into();
    array.map_err(|_| Error::unexpected("a digest has the wrong length"))
}

fn rsa_sign(padding: &'static dyn RsaEncoding, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
    let key = match PrivateKeyDer::from_pem_slice(pem) {
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        _ => None,
    };
    let key = key.ok_or_else(|| {
        Error::config_invalid(
            "the private key must be RSA of 2048 to 4096 bits, in unencrypted PEM",
        )
    })?;
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(padding, &SystemRandom::new(), message, &mut signature)
        .map_err(|_| Error::unexpected("the private key could not sign"))?;
    Ok(signature)
}
