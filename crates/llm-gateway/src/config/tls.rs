//! The `[tls]` and `[admin_tls]` tables.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_stack::ConfigError;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

/// The certificate that a port presents. Both files are read again when they change.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsSettings {
    /// A PEM file with the port's certificate, followed by any intermediate ones.
    pub(super) cert_file: PathBuf,
    /// A PEM file with the certificate's private key.
    pub(super) key_file: PathBuf,
}

impl TlsSettings {
    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor, ConfigError> {
        let chain = read_chain(&self.cert_file)
            .map_err(|error| unreadable("cert_file", &self.cert_file, "certificate", error))?;
        let key = PrivateKeyDer::from_pem_file(&self.key_file)
            .map_err(|error| unreadable("key_file", &self.key_file, "private key", error))?;
        #[allow(deprecated, reason = "ring is the one provider that is built")]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                ConfigError::new(
                    "key_file",
                    format!("cannot be used with cert_file: {error}"),
                )
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn read_chain(file: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let chain = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
    if chain.is_empty() {
        return Err(pem::Error::NoItemsFound);
    }
    Ok(chain)
}

fn unreadable(key: &str, file: &Path, wanted: &str, error: pem::Error) -> ConfigError {
    let cause = match error {
        pem::Error::Io(error) => error.to_string(),
        // The other errors can quote the file, which may hold the private key.
        _ => format!("holds no {wanted} in PEM format"),
    };
    ConfigError::new(key, format!("{}: {cause}", file.display()))
}
