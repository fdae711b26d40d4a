//! Connections, kept for reuse.
//!
//! hyper's client opens one HTTP/2 connection to a host, and calls past the server's limit of streams (often
//! 100) wait for an earlier answer to end. So TLS calls fill one client after another.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{Uri, uri::Scheme};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use llm_http::Body;

use super::connect::Connector;

type Client = hyper_util::client::legacy::Client<Connector, Body>;

const CALLS_PER_LANE: usize = 90;
const LANES: usize = 256;
const STREAM_WINDOW: u32 = 256 << 10;

/// A client whose count of references is one more than its open calls.
type Lane = Arc<Client>;

pub(super) struct Pool {
    connector: Connector,
    plain: Client,
    lanes: [OnceLock<Lane>; LANES],
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Self {
        Self {
            plain: client(&connector),
            connector,
            lanes: [const { OnceLock::new() }; LANES],
        }
    }

    pub(super) fn connector(&self) -> &Connector {
        &self.connector
    }

    /// The client for a call, and a seat to hold until the call is over.
    pub(super) fn client_for(&self, uri: &Uri) -> (&Client, Option<Lane>) {
        if uri.scheme() != Some(&Scheme::HTTPS) {
            return (&self.plain, None);
        }
        let lanes = || {
            self.lanes
                .iter()
                .map(|lane| lane.get_or_init(|| Arc::new(client(&self.connector))))
        };
        let lane = lanes().find(|lane| Arc::strong_count(lane) <= CALLS_PER_LANE);
        let lane = lane.or_else(|| lanes().min_by_key(|lane| Arc::strong_count(lane)));
        (lane.map_or(&self.plain, |lane| lane), lane.cloned())
    }
}

fn client(connector: &Connector) -> Client {
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(Duration::from_secs(90))
        .pool_max_idle_per_host(4096)
        // With room for every stream's window, slow readers cannot stall the other calls.
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(STREAM_WINDOW * 128)
        .http2_keep_alive_interval(Duration::from_secs(30))
        .build(connector.clone())
}
