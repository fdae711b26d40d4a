use std::time::Duration;

use http::{Request, Response, Version};
use llm_core::{Failure, Kind};
use llm_fallback::FallbackLayer;
use llm_http::{Api, Body, ResponseExt, Route};
use llm_mock::{Mock, Reply};
use llm_provider::HttpBackend;
use tower::{Layer, ServiceExt};

use crate::{rig::body_of, servers::*};

fn backend() -> HttpBackend {
    HttpBackend::new().proxy(None).unwrap()
}

async fn get(backend: &HttpBackend, url: &str) -> Result<Response<Body>, Failure> {
    let Ok(response) = backend
        .clone()
        .oneshot(Request::get(url).body(Body::default()).unwrap())
        .await;
    response.error_for_failure()
}

#[tokio::test]
async fn tls_agrees_on_a_version_and_keeps_the_connection() {
    for (protocol, version) in [("h2", "HTTP/2.0"), ("http/1.1", "HTTP/1.1")] {
        let (server, certificate) = tls_server(protocol).await;
        let backend = backend().trust(certificate).unwrap();
        for _ in 0..3 {
            let response = get(&backend, &format!("https://{}/", server.address))
                .await
                .unwrap();
            assert_eq!(body_of(response).await, version);
            tokio::task::yield_now().await;
        }
        assert_eq!(server.log().len(), 1);
    }
}

#[tokio::test]
async fn streams_past_the_servers_limit_do_not_wait_for_each_other() {
    let (server, certificate) = tls_server("h2").await;
    let (backend, mut open) = (backend().trust(certificate).unwrap(), Vec::new());
    let url = format!("https://{}/endless", server.address);
    for _ in 0..150 {
        open.push(
            tokio::time::timeout(Duration::from_secs(30), get(&backend, &url))
                .await
                .unwrap()
                .unwrap(),
        );
    }
    assert_eq!(server.log().len(), 2);
}

#[tokio::test]
async fn an_unknown_certificate_is_refused() {
    let ((server, _), (_, other)) = (tls_server("h2").await, tls_server("h2").await);
    let backend = backend().trust(other).unwrap();
    let failure = get(&backend, &format!("https://{}/", server.address))
        .await
        .unwrap_err();
    assert_eq!(failure.kind(), Kind::Network);
    assert!(failure.to_string().contains("certificate"), "{failure}");
    assert_eq!(backend.trust("not PEM").unwrap_err().key(), "trust");
}

#[tokio::test]
async fn tls_goes_through_a_tunnel_or_socks() {
    let (server, certificate) = tls_server("h2").await;
    let (http, socks) = (
        http_proxy(server.address).await,
        socks_proxy(server.address).await,
    );
    for url in [
        format!("http://me:pw@{}", http.address),
        format!("socks5h://{}", socks.address),
    ] {
        let backend = backend()
            .trust(&certificate)
            .unwrap()
            .proxy(Some(&url))
            .unwrap();
        assert_eq!(
            body_of(get(&backend, "https://provider.test/").await.unwrap()).await,
            "HTTP/2.0"
        );
    }
    let head = &http.log()[0];
    assert!(
        head.starts_with("connect provider.test:443 ") && head.contains("basic bwu6chc="),
        "{head}"
    );
    assert_eq!(socks.log(), ["provider.test:443"]);
}

#[tokio::test]
async fn plain_requests_are_forwarded_but_never_those_to_loopback() {
    let server = Mock::new([Reply::raw(200, "text/plain", "fine")])
        .serve()
        .unwrap();
    let proxy = http_proxy(server.address()).await;
    let backend = backend()
        .proxy(Some(&format!("http://me:pw@{}", proxy.address)))
        .unwrap();
    for url in [&server.url(), "http://provider.test/models"] {
        assert_eq!(body_of(get(&backend, url).await.unwrap()).await, "fine");
    }
    let [head] = &proxy.log()[..] else {
        panic!("{:?}", proxy.log())
    };
    assert!(
        head.starts_with("get http://provider.test/models ") && head.contains("basic bwu6chc="),
        "{head}"
    );
}

#[tokio::test]
async fn what_belongs_to_one_connection_stays_there() {
    let redirect = Reply::status(307)
        .header("location", "/elsewhere")
        .header("keep-alive", "timeout=5");
    let mock = Mock::new([redirect]);
    let server = mock.serve().unwrap();
    let mut request = Request::post(server.url()).version(Version::HTTP_2);
    let hops = [
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("expect", "100-continue"),
        ("proxy-authorization", "x"),
    ];
    for (name, value) in hops.into_iter().chain([("x-kept", "1")]) {
        request = request.header(name, value);
    }
    let Ok(response) = backend()
        .oneshot(request.body(Body::from("{}")).unwrap())
        .await;

    assert_eq!((response.status().as_u16(), mock.calls()), (307, 1));
    assert!(!response.headers().contains_key("keep-alive"));
    let arrived = mock.requests().remove(0);
    let mut names: Vec<_> = arrived.headers().keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(
        names,
        [
            "accept-encoding",
            "content-length",
            "host",
            "user-agent",
            "x-kept"
        ]
    );
}

#[tokio::test]
async fn faults_name_their_reason_but_not_the_query() {
    let closing = Mock::new([Reply::disconnect()]).serve().unwrap();
    let silent = Listener::start(async |_stream, _| std::future::pending::<()>().await).await;
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let trusting = backend().trust(tls_server("h2").await.1).unwrap();
    let impatient = trusting.clone().connect_timeout(Duration::from_millis(20));
    for (backend, origin, kind, reason) in [
        (&trusting, closing.url(), Kind::Network, "closed"),
        (
            &trusting,
            format!("http://{}", unheard.local_addr().unwrap()),
            Kind::Network,
            "refused",
        ),
        (
            &impatient,
            format!("https://{}", silent.address),
            Kind::Timeout,
            "no connection within 20ms",
        ),
        (&trusting, String::new(), Kind::Unsupported, "no host"),
    ] {
        let failure = get(backend, &format!("{origin}/models?key=hunter2"))
            .await
            .unwrap_err();
        assert_eq!(failure.kind(), kind, "{failure}");
        assert_eq!(failure.is_unsent(), reason != "closed", "{failure}");
        assert!(
            failure.message().contains(reason) && !failure.message().contains("hunter2"),
            "{failure}"
        );
    }
}

#[tokio::test]
async fn a_route_on_another_api_needs_translation() {
    let mock = Mock::new([Reply::text("Hello")]);
    let server = mock.serve().unwrap();
    for (api, kind) in [
        (Api::Anthropic, Some(Kind::Unsupported)),
        (Api::OpenAi, None),
    ] {
        let chain = FallbackLayer::new([Route::new("local/model").api(api).base_url(server.url())])
            .unwrap();
        let Ok(response) = chain.layer(backend()).oneshot(llm_mock::chat("Hi")).await;
        assert_eq!(
            response
                .error_for_failure()
                .err()
                .map(|failure| failure.kind()),
            kind
        );
    }
    assert_eq!(mock.calls(), 1);
}
