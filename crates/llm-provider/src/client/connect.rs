//! Opens a connection: straight or through a proxy, with or without TLS.

use std::{
    error::Error,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{Uri, header, request::Parts, uri::Scheme};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{
        Connected, Connection, HttpConnector,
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

type BoxError = Box<dyn Error + Send + Sync>;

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
        match self.proxies.as_ref().map(|proxies| proxies.to(target)) {
            Ok(None) => Ok(None),
            _ if is_loopback(target) => Ok(None),
            proxy => proxy,
        }
    }

    async fn connect(self, target: Uri) -> Result<Stream, BoxError> {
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
                let (host, port) = (
                    proxy.uri().host().unwrap_or_default(),
                    proxy.uri().port_u16(),
                );
                let address = format!("socks5://{host}:{}", port.unwrap_or(1080)).parse()?;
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

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let (limit, connecting) = (self.timeout, self.clone().connect(target));
        let late = move |_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("no connection within {limit:?}"),
            )
        };
        Box::pin(async move {
            tokio::time::timeout(limit, connecting)
                .await
                .map_err(late)?
        })
    }
}

/// One of hyper's connectors, all of which are always ready.
trait Dial: Service<Uri, Response: Io, Error: Into<BoxError>, Future: Send + 'static> + Send {}

impl<T: Service<Uri, Response: Io, Error: Into<BoxError>, Future: Send + 'static> + Send> Dial
    for T
{
}

trait Io: Read + Write + Connection + Send + Unpin + 'static {}

impl<T: Read + Write + Connection + Send + Unpin + 'static> Io for T {}

/// A connection of any kind.
pub(super) struct Stream {
    io: Box<dyn Io>,
    is_proxied: bool,
}

impl Stream {
    fn new(io: impl Io) -> Self {
        Self {
            io: Box::new(io),
            is_proxied: false,
        }
    }
}

impl Connection for Stream {
    // Built anew to leave out the socket's addresses, which hyper would copy into every response.
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_proxied);
        if self.io.connected().is_negotiated_h2() {
            connected.negotiated_h2()
        } else {
            connected
        }
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
