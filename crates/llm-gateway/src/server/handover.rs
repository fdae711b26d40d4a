//! Passes a listening socket to the process that replaces this one.
//!
//! Both processes then accept from one queue, so no connection is refused or reset when the old one stops.
//! `SO_REUSEPORT` would give each its own queue, and lose what waits in the old one. It would also let a gateway with
//! another configuration take half of the traffic by accident.
//!
//! Beside each port, a gateway listens on an abstract Unix socket that is named after the port's address. A successor
//! sends the digest of its configuration file's path, and gets both listening sockets back. Each side talks only to
//! a process of its own user.

use std::{
    future::pending,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::SocketAddr,
    os::fd::{AsFd, OwnedFd},
    path::{self, Path},
    time::Duration,
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::{TcpListener, UnixListener, UnixStream},
    time::{sleep, timeout},
};

const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(5);

/// The digest of a configuration file's path.
type Identity = [u8; blake3::OUT_LEN];

/// The identity of a gateway that has no file. It matches no other.
const NO_FILE: Identity = [0; blake3::OUT_LEN];

/// Where a successor can ask for a port's socket.
pub(super) struct Offer {
    listener: Option<UnixListener>,
    identity: Identity,
    is_taken: bool,
}

/// A process of the same user that has asked for the socket.
pub(super) struct Successor(UnixStream);

impl Offer {
    pub(super) fn new(address: SocketAddr, config_file: Option<&Path>) -> Self {
        let listener = UnixListener::bind(socket_name(address)).inspect_err(|error| {
            tracing::warn!(%address, %error, "this port cannot be handed to a new process");
        });
        Self {
            listener: listener.ok(),
            identity: identity(config_file),
            is_taken: false,
        }
    }

    /// Whether a successor has yet to take the socket, and could.
    pub(super) fn is_pending(&self) -> bool {
        self.listener.is_some() && !self.is_taken
    }

    pub(super) async fn next_successor(&self) -> Successor {
        let Some(listener) = &self.listener else {
            return pending().await;
        };
        loop {
            match listener.accept().await {
                Ok((stream, _)) if is_same_user(&stream) => return Successor(stream),
                Ok(_) => {}
                // The port's own accept reports a lack of file descriptors.
                Err(_) => sleep(Duration::from_millis(250)).await,
            }
        }
    }

    pub(super) async fn give(&mut self, successor: Successor, socket: &TcpListener, to_any: bool) {
        let given = timeout(EXCHANGE_TIMEOUT, self.try_give(successor, socket, to_any)).await;
        self.is_taken |= matches!(given, Ok(Some(())));
    }

    async fn try_give(
        &self,
        successor: Successor,
        socket: &TcpListener,
        to_any: bool,
    ) -> Option<()> {
        let Successor(mut stream) = successor;
        let mut theirs = NO_FILE;
        stream.read_exact(&mut theirs).await.ok()?;
        let serves_same_file = theirs == self.identity && theirs != NO_FILE;
        if !serves_same_file && !to_any {
            return None;
        }
        let sockets = [socket.as_fd(), self.listener.as_ref()?.as_fd()];
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&sockets));
            // Descriptors travel only beside at least one byte of data.
            sendmsg(
                &stream,
                &[IoSlice::new(&[0])],
                &mut control,
                SendFlags::NOSIGNAL,
            )?;
            Ok(())
        };
        stream.async_io(Interest::WRITABLE, send).await.ok()
    }
}

/// Asks the gateway that listens on `address` for its socket; `None` if there is none, or it declines.
pub(super) async fn take(
    address: SocketAddr,
    config_file: Option<&Path>,
) -> Option<(TcpListener, Offer)> {
    let identity = identity(config_file);
    let received = timeout(EXCHANGE_TIMEOUT, receive(address, identity)).await;
    let [socket, listener] = received.ok()?.ok()?.try_into().ok()?;
    let socket = TcpListener::from_std(socket.into()).ok()?;
    let offer = Offer {
        listener: UnixListener::from_std(listener.into()).ok(),
        identity,
        is_taken: false,
    };
    Some((socket, offer))
}

async fn receive(address: SocketAddr, identity: Identity) -> io::Result<Vec<OwnedFd>> {
    let mut stream = UnixStream::connect(socket_name(address)).await?;
    if !is_same_user(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.write_all(&identity).await?;
    let read = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        let data = &mut [IoSliceMut::new(&mut byte)];
        recvmsg(&stream, data, &mut control, RecvFlags::CMSG_CLOEXEC)?;
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(sockets)) => Ok(sockets.collect()),
            _ => Ok(Vec::new()),
        }
    };
    stream.async_io(Interest::READABLE, read).await
}

/// Whether what listens on `address` is a gateway.
pub(super) async fn may_be_gateway(address: SocketAddr) -> bool {
    UnixStream::connect(socket_name(address)).await.is_ok()
}

/// The leading zero byte makes the name abstract: it needs no file, and like a port it belongs to a network namespace.
fn socket_name(address: SocketAddr) -> String {
    format!("\0llm-gateway/{address}")
}

/// Symbolic links are not followed, so that a link to the current release names the same gateway as it moves.
fn identity(config_file: Option<&Path>) -> Identity {
    match config_file.map(path::absolute) {
        Some(Ok(file)) => blake3::hash(file.as_os_str().as_encoded_bytes()).into(),
        _ => NO_FILE,
    }
}

fn is_same_user(stream: &UnixStream) -> bool {
    let user = rustix::process::geteuid().as_raw();
    stream.peer_cred().is_ok_and(|peer| peer.uid() == user)
}
