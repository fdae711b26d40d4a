//! Serves the provider on loopback: in plain HTTP/1.1, and over TLS with HTTP/2 on offer, as hosted providers do.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpSocket,
};
use tokio_rustls::TlsAcceptor;

use crate::{Result, policy::Case, provider};

pub(crate) struct Upstream {
    plain: SocketAddr,
    tls: SocketAddr,
    /// The certificate that servers must trust.
    pub(crate) authority: PathBuf,
}

impl Upstream {
    /// Serves until the runtime ends.
    pub(crate) async fn start(folder: &Path) -> Result<Self> {
        provider::prepare().await?;
        let authority = folder.join("authority.pem");
        Ok(Self {
            plain: listen(None)?,
            tls: listen(Some(acceptor(&authority)?))?,
            authority,
        })
    }

    pub(crate) fn address(&self, case: Case) -> SocketAddr {
        if case.tls { self.tls } else { self.plain }
    }

    pub(crate) fn origin(&self, case: Case) -> String {
        format!("{}://{}", case.scheme(), self.address(case))
    }
}

fn acceptor(authority_file: &Path) -> Result<TlsAcceptor> {
    let mut params = CertificateParams::new([])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    fs::write(authority_file, authority.pem())?;

    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "ring is what the gateway uses")]
    let ring = rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(ring.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn listen(tls: Option<TlsAcceptor>) -> Result<SocketAddr> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            drop(stream.set_nodelay(true));
            let tls = tls.clone();
            tokio::spawn(async move {
                match tls {
                    None => serve(stream).await,
                    Some(tls) => serve(tls.accept(stream).await?).await,
                }
            });
        }
    });
    Ok(address)
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Result<()> {
    let service = service_fn(|request| {
        provider::count_call();
        provider::answer(request)
    });
    auto::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(stream), service)
        .await
}
