//! A port: accepts connections, serves HTTP/1 on each, and drains them.

use std::{convert::Infallible, io, net::SocketAddr, pin::pin, time::Duration};

use futures_util::FutureExt;
use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use llm_http::Body;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::oneshot,
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};

use crate::{peer::Peer, sliced::Sliced};

const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// A connection keeps its read buffer for as long as its stream lasts. Most requests still fit in one read.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// What a port allows its connections. It is asked again for each, so that a reload counts.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) max_connections: usize,
    pub(crate) client_timeout: Duration,
}

/// Answers a port's requests.
pub(crate) trait Handler: Clone + Send + Sync + 'static {
    fn terms(&self) -> Terms;

    fn handle(self, request: Request<Incoming>) -> impl Future<Output = Response<Body>> + Send;
}

/// A listening port. Dropping it closes the port and every connection.
pub(crate) struct Port {
    address: SocketAddr,
    drain: oneshot::Sender<Duration>,
    task: JoinHandle<()>,
}

impl Port {
    pub(crate) fn open(address: SocketAddr, handler: impl Handler) -> io::Result<Self> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        // On Windows this would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let (drain, drained) = oneshot::channel();
        Ok(Self {
            address: listener.local_addr()?,
            drain,
            task: tokio::spawn(serve(listener, handler, drained)),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, and gives the requests in flight up to `limit` to end.
    pub(crate) async fn drain(self, limit: Duration) {
        if self.drain.send(limit).is_ok() {
            drop(self.task.await);
        }
    }
}

async fn serve(
    listener: TcpListener,
    handler: impl Handler,
    mut drain: oneshot::Receiver<Duration>,
) {
    let (mut connections, graceful) = (JoinSet::new(), GracefulShutdown::new());
    let limit = loop {
        let has_room = connections.len() < handler.terms().max_connections;
        let accepted = tokio::select! {
            limit = &mut drain => break limit.unwrap_or_default(),
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if has_room => accepted,
        };
        match accepted {
            Ok((stream, _)) => {
                let (handler, watcher) = (handler.clone(), graceful.watcher());
                let patience = handler.terms().client_timeout;
                let service = service_fn(move |request| {
                    handler
                        .clone()
                        .handle(request)
                        .map(|it| Ok::<_, Infallible>(it.map(Sliced::from)))
                });
                drop(stream.set_nodelay(true));
                let connection = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(patience)
                    // Most writes are a few tokens, which are cheaper to copy than to gather.
                    .writev(false)
                    .max_header_size(MAX_HEAD_BYTES)
                    .max_buf_size(MAX_BUFFER_BYTES)
                    .serve_connection(TokioIo::new(Peer::new(stream, patience)), service);
                connections.spawn(watcher.watch(connection));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Out of file descriptors, most likely, which trying again at once would not cure.
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(Duration::from_millis(250)).await;
            }
        }
    };
    drop(listener);
    if timeout(limit, pin!(graceful.shutdown())).await.is_err() && !limit.is_zero() {
        tracing::warn!("drain_timeout has passed; closing the connections that are left");
    }
    connections.shutdown().await;
}
