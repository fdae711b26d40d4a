//! A port: accepts connections, serves HTTP/1.1 on each, and drains them.

mod activity;
mod chunked;
mod connections;
#[cfg_attr(not(target_os = "linux"), path = "no_handover.rs")]
mod handover;
mod listener;
mod peer;
mod short_reads;

use std::{convert::Infallible, io, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use llm_stack::Failure;
use tokio::{
    net::TcpStream,
    sync::watch,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tower::Service;

pub(crate) use self::listener::check_address;
use self::{
    connections::Connections,
    listener::{Arrival, Listener},
};
use crate::workers::Workers;

/// How often a full port looks for idle connections to close.
const FULL_PORT_INTERVAL: Duration = Duration::from_millis(50);

/// How long a retired port's requests may go on once a successor has the socket.
const RETIRED_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// How a port treats its connections. It is read again for each one, so that a reload takes effect.
#[derive(Clone)]
pub(crate) struct PortSettings {
    pub(crate) max_connections: usize,
    pub(crate) client_timeout: Duration,
    pub(crate) tls: Option<TlsAcceptor>,
}

/// A service that a port can serve.
pub(crate) trait PortService:
    Service<Request<Incoming>, Response = Response<Self::Body>, Error = Infallible, Future: Send>
    + Clone
    + Send
    + 'static
{
    type Body: http_body::Body<Data = Bytes, Error = Failure> + Send + Unpin + 'static;

    fn port_settings(&self) -> PortSettings;
}

/// A listening port. Dropping it closes the port and every connection.
pub(crate) struct Port {
    address: SocketAddr,
    phase: watch::Sender<Phase>,
    task: JoinHandle<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    /// Serves only until another process wants the address.
    Retired,
    Draining(Duration),
}

impl Port {
    /// Listens on `address`, or shares the socket of a running gateway that serves the same `config_file`.
    pub(crate) async fn open(
        address: SocketAddr,
        config_file: Option<&Path>,
        service: impl PortService,
        workers: Arc<Workers>,
    ) -> io::Result<Self> {
        let listener = Listener::open(address, config_file).await?;
        let (phase, phases) = watch::channel(Phase::Serving);
        Ok(Self {
            address: listener.address()?,
            phase,
            task: tokio::spawn(run(listener, Connections::new(workers), service, phases)),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Goes on serving, but gives way to any gateway that wants the address.
    pub(crate) fn retire(&self) {
        self.phase.send_replace(Phase::Retired);
    }

    /// Stops accepting, and gives the requests in flight up to `limit` to end.
    pub(crate) async fn drain(self, limit: Duration) {
        self.phase.send_replace(Phase::Draining(limit));
        drop(self.task.await);
    }
}

async fn run(
    mut listener: Listener,
    mut connections: Connections,
    service: impl PortService,
    mut phases: watch::Receiver<Phase>,
) {
    // A connection that has been accepted, and waits for the port to have room.
    let mut waiting: Option<TcpStream> = None;
    let limit = loop {
        let phase = *phases.borrow_and_update();
        match phase {
            Phase::Draining(limit) => break limit,
            Phase::Retired if listener.must_give_way() => break RETIRED_DRAIN_TIMEOUT,
            Phase::Serving | Phase::Retired => {}
        }
        let has_room = connections.len() < service.port_settings().max_connections;
        if let Some(stream) = waiting.take_if(|_| has_room) {
            connections.serve(stream, service.clone());
        }
        let is_full = waiting.is_some();
        if is_full {
            connections.make_room();
        }
        tokio::select! {
            changed = phases.changed() => if changed.is_err() {
                return;
            },
            () = connections.next_closed() => {}
            () = sleep(FULL_PORT_INTERVAL), if is_full => {}
            arrival = listener.next(!is_full) => match arrival {
                Arrival::Client(stream) => waiting = Some(stream),
                Arrival::Successor(successor) => {
                    listener.hand_over(successor, phase == Phase::Retired).await;
                }
            },
        }
    };

    for stream in waiting.into_iter().chain(listener.close()) {
        connections.serve(stream, service.clone());
    }
    tokio::select! {
        drained = timeout(limit, connections.drain()) => if drained.is_err() && !limit.is_zero() {
            tracing::warn!("drain_timeout has passed; closing the connections that are left");
        },
        () = async { while phases.changed().await.is_ok() {} } => return,
    }
    connections.close_all().await;
}
