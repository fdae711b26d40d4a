//! One open connection, of either HTTP version.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderValue, Request, Response, Uri, header, uri::Scheme};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use llm_http::Body;
use parking_lot::Mutex;

use super::connect::{BoxError, Io, Stream};

/// The most calls on one HTTP/2 connection, however many the server allows.
pub(super) const MAX_STREAMS: usize = 100;
const STREAM_WINDOW: u32 = 256 << 10;

pub(super) type Sent = Result<Response<Incoming>, TrySendError<Request<Body>>>;

pub(super) enum Connection {
    Http1(Http1),
    Http2(Http2),
}

impl Connection {
    pub(super) async fn handshake(stream: Stream) -> Result<Self, BoxError> {
        if stream.io.connected().is_negotiated_h2() {
            return Ok(Self::Http2(Http2::handshake(stream.io).await?));
        }
        let (sender, driver) = http1::handshake(stream.io).await?;
        tokio::spawn(driver);
        Ok(Self::Http1(Http1 {
            sender: Mutex::new(sender),
            is_proxied: stream.is_proxied,
        }))
    }

    /// How many calls it can carry at once.
    pub(super) fn capacity(&self) -> usize {
        match self {
            Self::Http1(_) => 1,
            Self::Http2(connection) => connection.stream_limit().min(MAX_STREAMS),
        }
    }

    /// Whether it could take a call now. HTTP/1 cannot while the rest of an abandoned answer drains.
    pub(super) fn is_ready(&self) -> bool {
        match self {
            Self::Http1(connection) => connection.sender.lock().is_ready(),
            Self::Http2(_) => !self.is_closed(),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        match self {
            Self::Http1(connection) => connection.sender.lock().is_closed(),
            Self::Http2(connection) => {
                connection.sender.is_closed() || connection.has_ended.load(Relaxed)
            }
        }
    }

    pub(super) async fn send(&self, mut request: Request<Body>) -> Sent {
        match self {
            Self::Http1(connection) => {
                connection.address(&mut request);
                let sending = connection.sender.lock().try_send_request(request);
                sending.await
            }
            Self::Http2(connection) => connection.sender.clone().try_send_request(request).await,
        }
    }
}

pub(super) struct Http1 {
    sender: Mutex<http1::SendRequest<Body>>,
    is_proxied: bool,
}

impl Http1 {
    /// Moves the host from the URI to its header. Only a forwarding proxy gets the whole URI.
    fn address(&self, request: &mut Request<Body>) {
        if let Some(host) = host_header(request.uri()) {
            request.headers_mut().entry(header::HOST).or_insert(host);
        }
        if !self.is_proxied {
            let target = request.uri().path_and_query().cloned();
            *request.uri_mut() = target.map(Uri::from).unwrap_or_default();
        }
    }
}

fn host_header(uri: &Uri) -> Option<HeaderValue> {
    let host = uri.host()?;
    let default_port = if uri.scheme() == Some(&Scheme::HTTPS) {
        443
    } else {
        80
    };
    match uri.port_u16().filter(|port| *port != default_port) {
        Some(port) => format!("{host}:{port}").try_into().ok(),
        None => host.try_into().ok(),
    }
}

type Http2Driver = http2::Connection<Box<dyn Io>, Body, TokioExecutor>;

pub(super) struct Http2 {
    sender: http2::SendRequest<Body>,
    /// Shared with the task that polls it, because only the driver knows the server's limit on streams.
    driver: Arc<Mutex<Http2Driver>>,
    has_ended: Arc<AtomicBool>,
}

impl Http2 {
    async fn handshake(io: Box<dyn Io>) -> Result<Self, BoxError> {
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_max_send_streams(0)
            .initial_stream_window_size(STREAM_WINDOW)
            // With room for every stream's window, slow readers cannot stall the other calls.
            .initial_connection_window_size(STREAM_WINDOW * 128)
            .keep_alive_interval(Duration::from_secs(30))
            .handshake(io)
            .await?;
        let connection = Self {
            sender,
            driver: Arc::new(Mutex::new(driver)),
            has_ended: Arc::default(),
        };
        let driver = connection.driver.clone();
        let has_ended = connection.has_ended.clone();
        tokio::spawn(async move {
            _ = poll_fn(|cx| Pin::new(&mut *driver.lock()).poll(cx)).await;
            has_ended.store(true, Relaxed);
        });

        // Calls past the server's limit would queue behind long answers, so the limit must be known first. It
        // comes in the server's first frame, whose arrival hyper does not signal.
        while connection.stream_limit() == 0 {
            if connection.has_ended.load(Relaxed) {
                return Err("the server closed the connection before it took a call".into());
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(connection)
    }

    fn stream_limit(&self) -> usize {
        self.driver.lock().current_max_send_streams()
    }
}
