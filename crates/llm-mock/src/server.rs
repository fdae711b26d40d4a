use std::{io, net::SocketAddr};

use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::TcpSocket,
    task::{JoinHandle, JoinSet},
};

use crate::Mock;

/// A [`Mock`] listening on loopback. Dropping it closes the port and every connection, like a crash.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl Mock {
    /// Serves this mock over HTTP on a free port of 127.0.0.1. Call it inside a tokio runtime.
    pub fn serve(&self) -> io::Result<Server> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (listener, mock) = (socket.listen(4096)?, self.clone());
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                if stream.set_nodelay(true).is_ok() {
                    let service = TowerToHyperService::new(mock.clone());
                    connections.spawn(
                        http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                    );
                }
            }
        });
        Ok(Server { address, task })
    }
}

impl Server {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`. An OpenAI base URL is this and `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
