//! Stands in for `handover.rs` on systems other than Linux. There a new process starts once the old one has been told
//! to stop, which frees both of its ports at once.

use std::{future::pending, net::SocketAddr, path::Path};

use tokio::net::TcpListener;

pub(super) struct Offer;

pub(super) enum Successor {}

impl Offer {
    pub(super) fn new(_: SocketAddr, _: Option<&Path>) -> Self {
        Self
    }

    pub(super) fn is_pending(&self) -> bool {
        false
    }

    pub(super) async fn next_successor(&self) -> Successor {
        pending().await
    }

    pub(super) async fn give(&mut self, successor: Successor, _: &TcpListener, _: bool) {
        match successor {}
    }
}

pub(super) async fn take(_: SocketAddr, _: Option<&Path>) -> Option<(TcpListener, Offer)> {
    None
}

/// There is no way to ask, and checking a file while its gateway runs must work.
pub(super) async fn may_be_gateway(_: SocketAddr) -> bool {
    true
}
