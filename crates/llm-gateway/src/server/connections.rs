//! A port's open connections, and the closing of idle ones.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    io, net,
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
    PortService, PortSettings, activity::Activity, chunked::Chunked, peer::Peer,
    short_reads::ShortReads,
};
use crate::workers::Workers;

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
pub(super) struct Connections {
    workers: Arc<Workers>,
    tasks: JoinSet<()>,
    open: HashMap<Id, (AbortHandle, Activity)>,
    is_draining: Arc<AtomicBool>,
    last_search: Option<Instant>,
}

impl Connections {
    pub(super) fn new(workers: Arc<Workers>) -> Self {
        Self {
            workers,
            tasks: JoinSet::new(),
            open: HashMap::new(),
            is_draining: Arc::default(),
            last_search: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tasks.len()
    }

    pub(super) fn serve(&mut self, stream: TcpStream, service: impl PortService) {
        // The socket leaves this runtime's reactor, for that of the runtime which will serve it.
        let Ok(stream) = stream.into_std() else {
            return;
        };
        let activity = Activity::new();
        let connection = Connection {
            activity: activity.clone(),
            is_draining: self.is_draining.clone(),
            settings: service.port_settings(),
        };
        let worker = self.workers.assign();
        let serving = {
            let worker = worker.clone();
            async move {
                // A broken connection is the client's concern, and its request is logged as cancelled.
                drop(connection.serve(stream, service).await);
                drop(worker);
            }
        };
        let task = self.tasks.spawn_on(serving, &worker);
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
    settings: PortSettings,
}

impl Connection {
    async fn serve(self, stream: net::TcpStream, service: impl PortService) -> io::Result<()> {
        let stream = TcpStream::from_std(stream)?;
        stream.set_nodelay(true)?;
        let client_timeout = self.settings.client_timeout;
        let peer = Peer::new(stream, client_timeout, self.activity.clone());
        let Some(tls) = self.settings.tls.clone() else {
            return self.serve_http(peer, service).await;
        };
        // Boxed, so that a connection without TLS does not carry the room for it.
        Box::pin(async move {
            let stream = timeout(client_timeout, tls.accept(peer)).await??;
            self.serve_http(stream, service).await
        })
        .await
    }

    async fn serve_http(
        self,
        io: impl AsyncRead + AsyncWrite + Unpin,
        service: impl PortService,
    ) -> io::Result<()> {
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
            .header_read_timeout(self.settings.client_timeout)
            // Most writes are a few tokens, which are cheaper to copy than to gather.
            .writev(false)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(MAX_BUFFER_BYTES)
            .serve_connection(TokioIo::new(ShortReads::new(io)), respond);
        served.await.map_err(io::Error::other)
    }
}
