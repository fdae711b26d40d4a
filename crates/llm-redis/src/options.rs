use std::{fmt, sync::Arc, time::Duration};

use llm_core::ConfigError;
use redis::{ConnectionInfo, IntoConnectionInfo, ProtocolVersion, io::tcp::TcpSettings};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::server::{Server, Topology, host, is_tls};

pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(5);

/// How to reach Redis or Valkey: one server, a primary behind [sentinels](Self::sentinels), or a
/// [cluster](Self::cluster).
#[derive(Clone)]
pub struct RedisOptions {
    pub(crate) server: Server,
    pub(crate) prefix: String,
    pub(crate) timeout: Duration,
    pub(crate) lease: Duration,
}

impl RedisOptions {
    /// The server at `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]`, or at `rediss://` for TLS.
    pub fn new(url: &str) -> Result<Self, ConfigError> {
        Ok(Self::of(parse("url", url)?, Topology::Single))
    }

    /// The cluster that has nodes at `urls`. One node is enough; the others are discovered.
    pub fn cluster(urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ConfigError> {
        let nodes = parse_all("url", urls)?;
        let topology = Topology::Cluster {
            given: nodes.iter().map(|node| node.addr().clone()).collect(),
            discovered: Arc::default(),
        };
        Ok(Self::of(nodes[0].clone(), topology))
    }

    /// Asks the sentinels at `urls` where the primary is, and follows it through failovers.
    ///
    /// The host in the URL given to [`new`](Self::new) is then the name that the sentinels know the primary by. Its
    /// user, password, database and TLS are the primary's, and those in `urls` are the sentinels' own.
    pub fn sentinels(
        mut self,
        urls: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        if self.server.is_cluster() || host(&self.server.info).is_none() {
            let cause = "cannot be used with a cluster or a Unix socket";
            return Err(ConfigError::new("sentinels", cause));
        }
        self.server.topology = Topology::Sentinels(parse_all("sentinels", urls)?);
        Ok(self)
    }

    fn of(info: ConnectionInfo, topology: Topology) -> Self {
        Self {
            server: Server {
                info,
                topology,
                ca: None,
            },
            prefix: "llm".into(),
            timeout: Duration::from_millis(250),
            lease: Duration::from_secs(30),
        }
    }

    /// Starts every key and channel; `llm` by default. Instances share only with those of the same prefix.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// How long a request waits for Redis before it counts as down; 250 ms by default.
    pub fn timeout(mut self, timeout: Duration) -> Result<Self, ConfigError> {
        if !(Duration::from_millis(1)..=MAX_TIMEOUT).contains(&timeout) {
            return Err(ConfigError::new("timeout", "must be from 1ms to 5s"));
        }
        self.timeout = timeout;
        Ok(self)
    }

    /// How long the calls of an instance that died keep their places; 30 s by default.
    pub fn lease(mut self, lease: Duration) -> Result<Self, ConfigError> {
        if !(Duration::from_secs(1)..=Duration::from_secs(3600)).contains(&lease) {
            return Err(ConfigError::new("lease", "must be from 1s to 1h"));
        }
        self.lease = lease;
        Ok(self)
    }

    /// Trusts the certificates in `pem` instead of the system's.
    pub fn ca(mut self, pem: &[u8]) -> Result<Self, ConfigError> {
        if !is_tls(&self.server.info) {
            let cause = "needs a URL that starts with rediss://";
            return Err(ConfigError::new("ca", cause));
        }
        if CertificateDer::pem_slice_iter(pem).next().is_none() {
            return Err(ConfigError::new("ca", "holds no PEM certificate"));
        }
        self.server.ca = Some(pem.into());
        match self.server.client(self.server.info.clone()) {
            Ok(_) => Ok(self),
            Err(error) => Err(ConfigError::new("ca", error)),
        }
    }
}

fn parse(key: &str, url: &str) -> Result<ConnectionInfo, ConfigError> {
    // The parser's own message can quote the URL, and so the password.
    let cause = "must be a URL such as redis://HOST:6379 or rediss://HOST:6379";
    let info = url.trim().into_connection_info();
    let info = info.map_err(|_| ConfigError::new(key, cause))?;
    if is_tls(&info) {
        // Without a default, rustls panics in a program that has two providers compiled in.
        #[allow(deprecated, reason = "ring is the one provider that is built")]
        let _ = rustls::crypto::ring::default_provider().install_default();
    }
    // With RESP3, one connection carries both commands and subscriptions.
    let settings = info.redis_settings().clone();
    Ok(info
        .set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3))
        .set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

/// Parses one or more URLs that differ only in their host and port.
fn parse_all(
    key: &str,
    urls: impl IntoIterator<Item: AsRef<str>>,
) -> Result<Vec<ConnectionInfo>, ConfigError> {
    let urls = urls.into_iter().map(|url| parse(key, url.as_ref()));
    let servers = urls.collect::<Result<Vec<_>, _>>()?;
    let Some(first) = servers.first() else {
        return Err(ConfigError::new(key, "needs at least one URL"));
    };
    let is_like_first = |server: &ConnectionInfo| {
        let own = server.redis_settings();
        host(server).is_some()
            && is_tls(server) == is_tls(first)
            && own.username() == first.redis_settings().username()
            && own.password() == first.redis_settings().password()
    };
    if !servers.iter().all(is_like_first) {
        let cause = "must all have a host, and the same scheme, user and password";
        return Err(ConfigError::new(key, cause));
    }
    Ok(servers)
}

impl fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisOptions")
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
