use std::sync::{Arc, OnceLock};

use llm_core::ConfigError;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};

/// Whom to trust. The system's roots are read at the first use of TLS, which a local setup never reaches.
pub(super) struct Tls {
    own_roots: RootCertStore,
    configs: OnceLock<Result<Configs, String>>,
}

pub(super) struct Configs {
    pub(super) for_provider: Arc<ClientConfig>,
    /// Without HTTP/2, since a tunnel is asked for in HTTP/1.
    pub(super) for_proxy: Arc<ClientConfig>,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            own_roots: RootCertStore::empty(),
            configs: OnceLock::new(),
        }
    }
}

impl Tls {
    pub(super) fn trusting(&self, pem: &[u8]) -> Result<Self, ConfigError> {
        let invalid = || ConfigError::new("trust", "must be one or more certificates in PEM form");
        let mut own_roots = self.own_roots.clone();
        let without_byte_order_mark = pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(pem);
        for certificate in CertificateDer::pem_slice_iter(without_byte_order_mark) {
            own_roots
                .add(certificate.map_err(|_| invalid())?)
                .map_err(|_| invalid())?;
        }
        if own_roots.len() == self.own_roots.len() {
            return Err(invalid());
        }
        Ok(Self {
            own_roots,
            ..Self::default()
        })
    }

    pub(super) fn configs(&self) -> Result<&Configs, String> {
        self.configs
            .get_or_init(|| self.load())
            .as_ref()
            .map_err(Clone::clone)
    }

    fn load(&self) -> Result<Configs, String> {
        let mut roots = self.own_roots.clone();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(
                "the system has no root certificates: install them, or set SSL_CERT_FILE".into(),
            );
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        // An application that has installed a provider of its own, such as aws-lc, gets that one.
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let for_proxy = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut for_provider = for_proxy.clone();
        for_provider.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Configs {
            for_provider: for_provider.into(),
            for_proxy: for_proxy.into(),
        })
    }
}
