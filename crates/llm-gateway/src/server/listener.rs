//! A listening socket, either newly bound or shared with the gateway that this one replaces.

use std::{io, iter, net::SocketAddr, path::Path, time::Duration};

use futures_util::FutureExt;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::sleep,
};

use super::handover::{self, Offer, Successor};

const BACKLOG: u32 = 4096;

pub(super) struct Listener {
    // Declared first so that it closes first: a process that finds the address free must find this name free too.
    offer: Offer,
    socket: TcpListener,
}

pub(super) enum Arrival {
    Client(TcpStream),
    Successor(Successor),
}

impl Listener {
    pub(super) async fn open(address: SocketAddr, config_file: Option<&Path>) -> io::Result<Self> {
        let listen = || bind(address)?.listen(BACKLOG);
        let socket = match listen() {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                if let Some((socket, offer)) = handover::take(address, config_file).await {
                    tracing::info!(%address, "sharing the port of a running gateway");
                    return Ok(Self { offer, socket });
                }
                // The other gateway may have closed its port while we asked for it.
                listen()?
            }
            socket => socket?,
        };
        let offer = Offer::new(socket.local_addr()?, config_file);
        Ok(Self { offer, socket })
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The next process that asks for the socket or, if `accepts_clients`, the next connection.
    pub(super) async fn next(&self, accepts_clients: bool) -> Arrival {
        tokio::select! {
            stream = self.accept(), if accepts_clients => Arrival::Client(stream),
            successor = self.offer.next_successor() => Arrival::Successor(successor),
        }
    }

    /// Shares the socket with a successor that serves the same file, or with any if the port is retired.
    pub(super) async fn hand_over(&mut self, successor: Successor, is_retired: bool) {
        self.offer.give(successor, &self.socket, is_retired).await;
    }

    /// Whether a retired port should close now, because holding on would be in a successor's way.
    pub(super) fn must_give_way(&self) -> bool {
        !self.offer.is_pending()
    }

    /// Closes the socket. Returns the connections in its queue, which closing would otherwise reset.
    pub(super) fn close(self) -> Vec<TcpStream> {
        let queued = iter::from_fn(|| self.socket.accept().now_or_never()?.ok());
        queued
            .take(BACKLOG as usize)
            .map(|(stream, _)| stream)
            .collect()
    }

    async fn accept(&self) -> TcpStream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return stream,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    // The process is most likely out of file descriptors, which trying again at once would not cure.
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }
}

/// Fails if a gateway could not listen on `address`. One that is there already is taken for the gateway that will be
/// reloaded or replaced.
pub(crate) async fn check_address(address: SocketAddr) -> io::Result<()> {
    let Err(error) = bind(address) else {
        return Ok(());
    };
    if error.kind() == io::ErrorKind::AddrInUse && handover::may_be_gateway(address).await {
        return Ok(());
    }
    Err(error)
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    Ok(socket)
}
