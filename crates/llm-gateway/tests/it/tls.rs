//! TLS from certificate files.

use std::{net::SocketAddr, path::Path, sync::Arc};

use llm_gateway::{Config, Gateway};
use rustls::{ClientConfig, RootCertStore, pki_types::CertificateDer};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use crate::{
    process::{Serving, put},
    rig::{CHAIN, Providers, env, eventually},
};

const TLS: &str = "tls = { cert_file = 'cert.pem', key_file = 'key.pem' }\n";

fn issue(directory: &Path) -> CertificateDer<'static> {
    let issued = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    put(directory, "cert.pem", &issued.cert.pem());
    put(directory, "key.pem", &issued.signing_key.serialize_pem());
    issued.cert.der().clone()
}

async fn is_served_with(address: SocketAddr, certificate: &CertificateDer<'static>) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    #[allow(deprecated, reason = "ring is the one provider that is built")]
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
    let socket = TcpStream::connect(address).await.unwrap();
    let connecting =
        TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), socket);
    let Ok(mut stream) = connecting.await else {
        return false;
    };
    let request = "GET /v1/models HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response.starts_with("HTTP/1.1 200")
}

#[tokio::test]
async fn a_renewed_certificate_is_served_even_while_the_file_is_refused() {
    let providers = Providers::start();
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let first = issue(directory);
    let mut gateway = Serving::start(directory, &providers.toml(&[TLS, CHAIN].concat())).await;
    let address = gateway.data.0;
    assert!(is_served_with(address, &first).await);

    let second = issue(directory);
    eventually(async || is_served_with(address, &second).await).await;
    assert!(!is_served_with(address, &first).await);

    put(directory, "gateway.toml", &providers.toml(CHAIN));
    gateway.logs("tls: is gone").await;
    let third = issue(directory);
    eventually(async || is_served_with(address, &third).await).await;

    put(directory, "cert.pem", "");
    gateway.logs("holds no certificate").await;
    assert!(is_served_with(address, &third).await);
}

#[test]
fn a_key_of_another_certificate_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    issue(directory);
    put(
        directory,
        "key.pem",
        &rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    let providers = "providers.a = { wire = 'openai', base_url = 'http://127.0.0.1:1' }\npolicies.p.chain = ['a/m']";
    put(directory, "gateway.toml", &[TLS, providers].concat());
    let config = Config::read(directory.join("gateway.toml")).unwrap();
    let error = Gateway::check(config, env).unwrap_err().to_string();
    assert!(
        error.contains("tls.key_file: cannot be used with cert_file"),
        "{error}"
    );
}
