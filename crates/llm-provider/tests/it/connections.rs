//! A call that the server never took goes out again, and no other call does.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use http::Response;
use llm_core::{Deadline, Failure, Kind};
use llm_fallback::FallbackLayer;
use llm_http::{Body, ResponseExt, Route};
use llm_mock::{Mock, Reply};
use llm_provider::HttpBackend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::{Layer, ServiceExt};

use crate::servers::{Listener, tls_listener};

const CHAT: &str = "/v1/chat/completions";

fn backend() -> HttpBackend {
    let backend = HttpBackend::new().proxy(None).unwrap();
    backend.connect_timeout(Duration::from_secs(60))
}

async fn post(backend: &HttpBackend, url: &str) -> Result<Response<Body>, Failure> {
    let Ok(response) = backend.clone().oneshot(llm_mock::post(url, "{}")).await;
    response.error_for_failure()
}

async fn post_and_read(backend: &HttpBackend, url: &str) -> Result<(), Failure> {
    post(backend, url).await?.into_body().bytes().await?;
    Ok(())
}

/// An HTTP/2 server whose connections each take `streams` calls at once. `serve` gets each connection.
async fn http2_server<F>(
    streams: u32,
    serve: impl Fn(Http2Connection) -> F + Clone + Send + 'static,
) -> (Listener, HttpBackend, String)
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let (server, certificate) = tls_listener("h2", move |stream| {
        let serve = serve.clone();
        async move {
            let mut builder = h2::server::Builder::new();
            builder.max_concurrent_streams(streams);
            let connection = builder.handshake(stream).await.ok()?;
            serve(connection).await
        }
    })
    .await;
    let url = format!("https://{}{CHAT}", server.address);
    (server, backend().trust(certificate).unwrap(), url)
}

type Http2Connection =
    h2::server::Connection<tokio_rustls::server::TlsStream<tokio::net::TcpStream>, bytes::Bytes>;

#[tokio::test]
async fn dead_pooled_connections_cost_one_new_connection() {
    let era = Arc::new(AtomicUsize::new(0));
    let everyone_is_in = Arc::new(tokio::sync::Barrier::new(8));
    let servers_era = era.clone();
    let server = Listener::start(move |mut stream, log| {
        let era = servers_era.clone();
        let everyone_is_in = everyone_is_in.clone();
        async move {
            let born_in = era.load(SeqCst);
            loop {
                let mut request = Vec::new();
                while !request.ends_with(b"{}") {
                    request.push(stream.read_u8().await.ok()?);
                }
                if era.load(SeqCst) != born_in {
                    log("dead".into());
                    return Some(());
                }
                if born_in == 0 {
                    everyone_is_in.wait().await;
                }
                let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
                stream.write_all(reply).await.ok()?;
            }
        }
    })
    .await;
    let backend = backend();
    let url = format!("http://{}{CHAT}", server.address);
    for sent in join_all((0..8).map(|_| post_and_read(&backend, &url))).await {
        sent.unwrap();
    }

    era.store(1, SeqCst);
    for _ in 0..4 {
        post_and_read(&backend, &url).await.unwrap();
    }
    assert_eq!(server.log(), ["dead"]);

    // The server may have acted on this one, and nothing says that twice is harmless.
    era.store(2, SeqCst);
    let refund = format!("http://{}/refund", server.address);
    let failure = post_and_read(&backend, &refund).await.unwrap_err();
    assert_eq!(
        (failure.kind(), failure.is_unsent()),
        (Kind::Network, false)
    );
}

#[test]
fn a_call_does_not_wait_for_a_runtime_that_has_stopped_running() {
    let servers = tokio::runtime::Runtime::new().unwrap();
    let mock = Mock::new([Reply::text("a"), Reply::text("b")]);
    let server = servers.block_on(async { mock.serve().unwrap() });
    let url = server.url() + CHAT;
    let backend = backend();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtimes = [(); 2].map(|()| builder.enable_all().build().unwrap());
    for runtime in &runtimes {
        runtime.block_on(post_and_read(&backend, &url)).unwrap();
    }
    assert_eq!(mock.calls(), 2);
}

#[tokio::test]
async fn a_call_that_breaks_a_new_connection_is_not_repeated() {
    let mock = Mock::new([Reply::disconnect()]);
    let server = mock.serve().unwrap();
    let failure = post(&backend(), &(server.url() + CHAT)).await.unwrap_err();
    assert_eq!((failure.is_unsent(), mock.calls()), (false, 1));
}

#[tokio::test]
async fn a_call_that_breaks_every_connection_is_repeated_only_once() {
    let mock = Mock::new([Reply::text("Hi")]);
    let server = mock.serve().unwrap();
    let backend = backend();
    let url = server.url() + CHAT;
    let mut open = Vec::new();
    for _ in 0..3 {
        open.push(post(&backend, &url).await.unwrap());
    }
    for response in open {
        response.into_body().bytes().await.unwrap();
    }

    mock.play([Reply::disconnect()]);
    let failure = post(&backend, &url).await.unwrap_err();
    assert_eq!((failure.is_unsent(), mock.calls()), (false, 3 + 2));
}

#[tokio::test]
async fn a_low_limit_on_streams_opens_more_connections() {
    let (server, backend, url) = http2_server(8, async |mut connection: Http2Connection| {
        let mut endless = Vec::new();
        loop {
            let (request, mut respond) = connection.accept().await?.ok()?;
            endless.push((request, respond.send_response(Response::new(()), false)));
        }
    })
    .await;
    let calls = join_all((0..40).map(|_| post(&backend, &url)));
    let open = tokio::time::timeout(Duration::from_secs(60), calls).await;
    assert!(open.unwrap().iter().all(Result::is_ok));
    assert_eq!(server.log().len(), 5);
}

#[tokio::test]
async fn a_server_that_goes_away_in_a_burst_loses_no_call_and_gets_none_twice() {
    let answered = Arc::new(AtomicUsize::new(0));
    let count = answered.clone();
    let (_server, backend, url) = http2_server(100, move |mut connection: Http2Connection| {
        let count = count.clone();
        async move {
            loop {
                let (_, mut respond) = connection.accept().await?.ok()?;
                respond.send_response(Response::new(()), true).ok()?;
                count.fetch_add(1, SeqCst);
                connection.graceful_shutdown();
            }
        }
    })
    .await;
    let staggered = (0..60).map(async |index| {
        tokio::time::sleep(Duration::from_millis(index / 4)).await;
        post_and_read(&backend, &url).await
    });
    for sent in join_all(staggered).await {
        sent.unwrap();
    }
    assert_eq!(answered.load(SeqCst), 60);
}

#[tokio::test]
async fn a_refused_stream_goes_out_again_but_a_reset_one_does_not() {
    use h2::Reason;

    // The reason, how many connections reset their streams, and the failure's `is_unsent`, if there is one.
    for (reason, resetting, unsent, connections) in [
        (Reason::REFUSED_STREAM, 2, None, 3),
        (Reason::REFUSED_STREAM, 9, Some(true), 3),
        (Reason::INTERNAL_ERROR, 1, Some(false), 1),
    ] {
        let opened = Arc::new(AtomicUsize::new(0));
        let (server, backend, url) = http2_server(100, move |mut connection: Http2Connection| {
            let resets = opened.fetch_add(1, SeqCst) < resetting;
            async move {
                loop {
                    let (_, mut respond) = connection.accept().await?.ok()?;
                    if resets {
                        respond.send_reset(reason);
                    } else {
                        respond.send_response(Response::new(()), true).ok()?;
                    }
                }
            }
        })
        .await;
        let failure = post(&backend, &url).await.err();
        assert_eq!(failure.map(|it| it.is_unsent()), unsent, "{reason}");
        assert_eq!(server.log().len(), connections, "{reason}");
    }
}

#[tokio::test]
async fn a_call_that_is_given_up_while_it_connects_costs_nothing() {
    let silent = Listener::start(async |_stream, _| std::future::pending::<()>().await).await;
    let (_, certificate) = crate::servers::tls_server("h2").await;
    let route = Route::new("p/m").base_url(format!("https://{}/v1", silent.address));
    let chain = FallbackLayer::new([route]).unwrap();
    let mut request = llm_mock::chat("Hi");
    request
        .extensions_mut()
        .insert(Deadline::after(Duration::from_secs(1)));
    let service = chain.layer(backend().trust(certificate).unwrap());
    let Ok(response) = service.oneshot(request).await;
    let report = response.report().unwrap();
    assert!(report.attempts()[0].called);
    assert_eq!(report.cost(), Some(0.0));
}
