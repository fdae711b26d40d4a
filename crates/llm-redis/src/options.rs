use std::{fmt, time::Duration};

use llm_core::ConfigError;
use redis::{
    Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, TlsCertificates,
    io::tcp::TcpSettings,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::Redis;

/// How to reach Redis or Valkey. Cluster and Sentinel are not supported.
#[derive(Clone)]
pub struct RedisOptions {
    pub(crate) client: Client,
    pub(crate) prefix: String,
    pub(crate) timeout: Duration,
    pub(crate) lease: Duration,
}

impl RedisOptions {
    /// The server at `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]`, or at `rediss://` for TLS.
    pub fn new(url: &str) -> Result<Self, ConfigError> {
        // The parser's own message can quote the URL, and so the password.
        let invalid = |_| {
            ConfigError::new(
                "url",
                "must be a URL such as redis://HOST:6379 or rediss://HOST:6379",
            )
        };
        let info = url.trim().into_connection_info().map_err(invalid)?;
        // With RESP3, one connection carries both commands and subscriptions.
        let settings = info
            .redis_settings()
            .clone()
            .set_protocol(ProtocolVersion::RESP3);
        let info = info
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        if is_tls(&info) {
            // Without a default, rustls panics in a program that has two providers compiled in.
            #[allow(deprecated, reason = "ring is the one provider that is built")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        Ok(Self {
            client: Client::open(info).map_err(invalid)?,
            prefix: "llm".into(),
            timeout: Duration::from_millis(250),
            lease: Duration::from_secs(30),
        })
    }

    /// Starts every key and channel; `llm` by default. Instances share only with those of the same prefix.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self {
            prefix: prefix.into(),
            ..self
        }
    }

    /// How long a request waits for Redis before it counts as down; 250 ms by default.
    pub fn timeout(self, timeout: Duration) -> Result<Self, ConfigError> {
        let is_sane = (Duration::from_millis(1)..=crate::link::PATIENCE).contains(&timeout);
        is_sane
            .then_some(Self { timeout, ..self })
            .ok_or_else(|| ConfigError::new("timeout", "must be from 1ms to 5s"))
    }

    /// How long the calls of an instance that died keep their places; 30 s by default.
    pub fn lease(self, lease: Duration) -> Result<Self, ConfigError> {
        let is_sane = (Duration::from_secs(1)..=Duration::from_secs(3600)).contains(&lease);
        is_sane
            .then_some(Self { lease, ..self })
            .ok_or_else(|| ConfigError::new("lease", "must be from 1s to 1h"))
    }

    /// Trusts the certificates in `pem` instead of the system's.
    pub fn ca(self, pem: &[u8]) -> Result<Self, ConfigError> {
        let info = self.client.get_connection_info().clone();
        if !is_tls(&info) {
            return Err(ConfigError::new(
                "ca",
                "needs a URL that starts with rediss://",
            ));
        }
        if CertificateDer::pem_slice_iter(pem).next().is_none() {
            return Err(ConfigError::new("ca", "holds no PEM certificate"));
        }
        let client = Client::build_with_tls(
            info,
            TlsCertificates {
                client_tls: None,
                root_cert: Some(pem.into()),
            },
        );
        Ok(Self {
            client: client.map_err(|error| ConfigError::new("ca", error))?,
            ..self
        })
    }

    /// Connects, and keeps connecting in the background for as long as a clone of the result lives.
    ///
    /// A wrong password is an error. A server that cannot be reached is not, so that instances can start
    /// while it is down.
    pub async fn connect(self) -> Result<Redis, ConfigError> {
        Redis::start(self).await
    }
}

fn is_tls(info: &ConnectionInfo) -> bool {
    matches!(info.addr(), ConnectionAddr::TcpTls { .. })
}

impl fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisOptions")
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
