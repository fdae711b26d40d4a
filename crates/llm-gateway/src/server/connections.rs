//! A port's open connections, and the closing of idle ones.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderValue, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::{AbortHandle, Id, JoinSet},
    time::{Instant, interval, timeout},
};
use tower::ServiceExt;

use super::{
    PortService, activity::Activity, chunked::Chunked, peer::Peer, short_reads::ShortReads,
};

const MAX_HEAD_BYTES: usize = 64 << 10;

/// How much of a response a connection gathers for a client who reads slowly.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// A full port spares connections that have been idle for less than this, since their request may be on its way.
const MIN_IDLE_WHEN_FULL: Duration = Duration::from_millis(250);

/// A draining port waits this long for an idle connection's next request. Closing a connection just as its client
/// reuses it would lose that request, whereas a response can say `connection: close`.
const MIN_IDLE_WHEN_DRAINING: Duration = Duration::from_secs(1);

/// The shortest time between two searches for idle connections, each of which visits them all.
const SEARCH_INTERVAL: Duration = Duration::from_millis(25);

/// Dropping it closes them all.
#[derive(Default)]
pub(super) struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (AbortHandle, Activity)>,
    is_draining: Arc<AtomicBool>,
    last_search: Option<Instant>,
}

impl Connections {
    pub(super) fn len(&self) -> usize {
        self.tasks.len()
    }

    pub(super) fn serve(&mut self, stream: TcpStream, service: impl PortService) {
        let settings = service.port_settings();
        let activity = Activity::new();
        let connection = Connection {
            activity: activity.clone(),
            is_draining: self.is_draining.clone(),
            client_timeout: settings.client_timeout,
        };
        drop(stream.set_nodelay(true));
        let peer = Peer::new(stream, settings.client_timeout, activity.clone());
        let task = match settings.tls {
            None => self.tasks.spawn(connection.serve(peer, service)),
            Some(tls) => self.tasks.spawn(async move {
                if let Ok(Ok(stream)) = timeout(settings.client_timeout, tls.accept(peer)).await {
                    connection.serve(stream, service).await;
                }
            }),
        };
        self.open.insert(task.id(), (task, activity));
    }

    /// Waits until a connection has closed, which is for ever if there is none.
    pub(super) async fn next_closed(&mut self) {
        let id = match self.tasks.join_next_with_id().await {
            Some(Ok((id, ()))) => id,
            Some(Err(error)) => error.id(),
            None => pending().await,
        };
        self.open.remove(&id);
    }

    /// Closes the connections that have been idle longest, so that nobody can fill the port by holding them open.
    pub(super) fn make_room(&mut self) {
        if self
            .last_search
            .is_some_and(|at| at.elapsed() < SEARCH_INTERVAL)
        {
            return;
        }
        self.last_search = Some(Instant::now());
        self.close_idle(MIN_IDLE_WHEN_FULL, self.len().div_ceil(8));
    }

    /// Waits for every request to end, and closes each connection once it is no longer used.
    pub(super) async fn drain(&mut self) {
        self.is_draining.store(true, Relaxed);
        let mut searches = interval(SEARCH_INTERVAL);
        while !self.tasks.is_empty() {
            tokio::select! {
                () = self.next_closed() => {}
                _ = searches.tick() => self.close_idle(MIN_IDLE_WHEN_DRAINING, usize::MAX),
            }
        }
    }

    pub(super) async fn close_all(mut self) {
        self.tasks.shutdown().await;
    }

    fn close_idle(&self, min_idle: Duration, at_most: usize) {
        let now = Instant::now();
        let mut idle: Vec<_> = self
            .open
            .values()
            .filter_map(|(task, activity)| Some((activity.idle_since()?, task)))
            .filter(|(since, _)| now.duration_since(*since) >= min_idle)
            .collect();
        idle.sort_unstable_by_key(|(since, _)| *since);
        for (_, task) in idle.into_iter().take(at_most) {
            task.abort();
        }
    }
}

struct Connection {
    activity: Activity,
    is_draining: Arc<AtomicBool>,
    client_timeout: Duration,
}

impl Connection {
    async fn serve(self, io: impl AsyncRead + AsyncWrite + Unpin, service: impl PortService) {
        let respond = service_fn(move |request| {
            let busy = self.activity.busy();
            let is_draining = self.is_draining.clone();
            let response = service.clone().oneshot(request);
            async move {
                let Ok(mut response) = response.await;
                if is_draining.load(Relaxed) {
                    let close = HeaderValue::from_static("close");
                    response.headers_mut().insert(header::CONNECTION, close);
                }
                Ok::<_, Infallible>(response.map(|body| Chunked::new(body, busy)))
            }
        });
        let served = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.client_timeout)
            // Most writes are a few tokens, which are cheaper to copy than to gather.
            .writev(false)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(MAX_BUFFER_BYTES)
            .serve_connection(TokioIo::new(ShortReads::new(io)), respond);
        // A broken connection is the client's concern, and its request is logged as cancelled.
        drop(served.await);
    }
}
