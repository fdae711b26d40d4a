//! Opens a connection: straight or through a proxy, with or without TLS.

use std::{error::Error, sync::Arc, time::Duration};

use http::{Uri, header, request::Parts, uri::Scheme};
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{
        Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    proxy::matcher::Intercept,
};
use llm_core::ConfigError;
use tower_service::Service;

use super::{
    proxy::{Proxies, is_loopback},
    tls::Tls,
};

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) proxies: Result<Proxies, ConfigError>,
    pub(super) tls: Arc<Tls>,
    pub(super) timeout: Duration,
}

impl Connector {
    /// Adds the proxy's credentials to a request that the proxy itself will read.
    pub(super) fn authorize(&self, request: &mut Parts) {
        if !is_secure(&request.uri)
            && let Ok(Some(proxy)) = self.proxy_to(&request.uri)
            && let Some(credentials) = proxy.basic_auth()
        {
            request
                .headers
                .insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
    }

    fn proxy_to(&self, target: &Uri) -> Result<Option<Intercept>, &ConfigError> {
        if is_loopback(target) {
            return Ok(None);
        }
        Ok(self.proxies.as_ref()?.to(target))
    }

    pub(super) async fn connect(&self, target: Uri) -> Result<Stream, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));

        let Some(proxy) = self.proxy_to(&target).map_err(Clone::clone)? else {
            return self.open(tcp, target).await;
        };
        match proxy.uri().scheme_str() {
            Some("http") => self.through(&proxy, tcp, target).await,
            Some("https") => {
                let tls = HttpsConnector::from((tcp, self.tls.configs()?.for_proxy.clone()));
                self.through(&proxy, tls, target).await
            }
            scheme => {
                let host = proxy.uri().host().unwrap_or_default();
                let port = proxy.uri().port_u16().unwrap_or(1080);
                let address = format!("socks5://{host}:{port}").parse()?;
                let mut socks = SocksV5::new(address, tcp).local_dns(scheme == Some("socks5"));
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                self.open(socks, target).await
            }
        }
    }

    /// An HTTP proxy forwards plain requests, and opens a tunnel for TLS.
    async fn through(
        &self,
        proxy: &Intercept,
        mut dial: impl Dial,
        target: Uri,
    ) -> Result<Stream, BoxError> {
        if !is_secure(&target) {
            let io = dial.call(proxy.uri().clone()).await.map_err(Into::into)?;
            return Ok(Stream {
                is_proxied: true,
                ..Stream::new(io)
            });
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), dial);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        self.open(tunnel, target).await
    }

    async fn open(&self, mut dial: impl Dial, target: Uri) -> Result<Stream, BoxError> {
        if !is_secure(&target) {
            return Ok(Stream::new(dial.call(target).await.map_err(Into::into)?));
        }
        let mut tls = HttpsConnector::from((dial, self.tls.configs()?.for_provider.clone()));
        Ok(Stream::new(tls.call(target).await?))
    }
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// One of hyper's connectors, all of which are always ready.
trait Dial: Service<Uri, Response: Io, Error: Into<BoxError>, Future: Send + 'static> + Send {}

impl<T: Service<Uri, Response: Io, Error: Into<BoxError>, Future: Send + 'static> + Send> Dial
    for T
{
}

pub(super) trait Io: Read + Write + Connection + Send + Unpin + 'static {}

impl<T: Read + Write + Connection + Send + Unpin + 'static> Io for T {}

/// A connection of any kind.
pub(super) struct Stream {
    pub(super) io: Box<dyn Io>,
    /// Whether it leads to a proxy that forwards plain requests.
    pub(super) is_proxied: bool,
}

impl Stream {
    fn new(io: impl Io) -> Self {
        Self {
            io: Box::new(io),
            is_proxied: false,
        }
    }
}
