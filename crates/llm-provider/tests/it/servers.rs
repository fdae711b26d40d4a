//! A TLS server and proxies, on loopback.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::StreamBody;
use hyper::{body::Frame, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use llm_http::Body;
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

/// A loopback listener, with a line for each connection that it has had.
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    log: Arc<Mutex<Vec<String>>>,
}

type Log = Arc<dyn Fn(String) + Send + Sync>;

impl Listener {
    pub(crate) async fn start<F>(serve: impl Fn(TcpStream, Log) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, log) = (
            listener.local_addr().unwrap(),
            Arc::new(Mutex::new(Vec::new())),
        );
        let lines = log.clone();
        let write: Log = Arc::new(move |line| lines.lock().unwrap().push(line));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, write.clone()));
            }
        });
        Self { address, log }
    }

    pub(crate) fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

/// Hands `serve` each connection once TLS has agreed on `protocol`. Returns its certificate too.
pub(crate) async fn tls_listener<F>(
    protocol: &str,
    serve: impl Fn(TlsStream<TcpStream>) -> F + Clone + Send + 'static,
) -> (Listener, String)
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let identity =
        rcgen::generate_simple_self_signed(["127.0.0.1".into(), "provider.test".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the one provider that is built")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let mut config = config
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = Listener::start(move |stream, log| {
        let handshake = acceptor.accept(stream);
        let serve = serve.clone();
        async move {
            let stream = handshake.await.ok()?;
            log("connected".into());
            serve(stream).await
        }
    });
    (listener.await, identity.cert.pem())
}

/// Answers with the request's HTTP version, and never ends the body at `/endless`.
pub(crate) async fn tls_server(protocol: &str) -> (Listener, String) {
    tls_listener(protocol, |stream| async {
        let service = service_fn(async |request: http::Request<_>| {
            let endless = StreamBody::new(stream::pending::<Result<Frame<Bytes>, Infallible>>());
            Ok::<_, Infallible>(http::Response::new(match request.uri().path() {
                "/endless" => Body::new(endless),
                _ => format!("{:?}", request.version()).into(),
            }))
        });
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http2().max_concurrent_streams(100);
        let stream = TokioIo::new(stream);
        server.serve_connection(stream, service).await.ok()
    })
    .await
}

/// An HTTP proxy that logs each connection's first head, and leads to `upstream` whatever host that names.
pub(crate) async fn http_proxy(upstream: SocketAddr) -> Listener {
    Listener::start(move |client, log| async move {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while !head.ends_with("\r\n\r\n") {
            client
                .read_line(&mut head)
                .await
                .ok()
                .filter(|read| *read > 0)?;
        }
        let mut server = TcpStream::connect(upstream).await.ok()?;
        log(head.to_lowercase());
        match head.starts_with("CONNECT") {
            true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?,
            false => server.write_all(head.as_bytes()).await.ok()?,
        }
        tokio::io::copy_bidirectional(&mut client, &mut server)
            .await
            .ok()
    })
    .await
}

/// A SOCKS5 proxy that logs the host that it is asked for, and leads to `upstream`.
pub(crate) async fn socks_proxy(upstream: SocketAddr) -> Listener {
    Listener::start(move |mut client, log| async move {
        client.read_exact(&mut [0; 3]).await.ok()?;
        client.write_all(&[5, 0]).await.ok()?;
        let mut head = [0; 5];
        client.read_exact(&mut head).await.ok()?;
        let mut host = vec![0; head[4].into()];
        client.read_exact(&mut host).await.ok()?;
        log(format!(
            "{}:{}",
            String::from_utf8_lossy(&host),
            client.read_u16().await.ok()?
        ));
        client
            .write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
            .await
            .ok()?;
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await.ok()?)
            .await
            .ok()
    })
    .await
}
