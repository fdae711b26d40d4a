//! One HTTP connection, so that a caller who leaves really closes its socket.

use std::net::SocketAddr;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpSocket, task::AbortHandle};

use crate::{Result, config};

/// Small, so that the gateway soon feels a slow reader.
const RECEIVE_BUFFER: u32 = 64 << 10;

pub(crate) struct Connection {
    sender: http1::SendRequest<String>,
    task: AbortHandle,
}

impl Connection {
    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
        let stream = socket.connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            task: tokio::spawn(connection).abort_handle(),
        })
    }

    pub(crate) async fn send(&mut self, request: Request<String>) -> Result<Response<Incoming>> {
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) async fn get(address: SocketAddr, path: &str) -> Result<String> {
    let request = Request::get(path)
        .header("host", "localhost")
        .header("x-api-key", config::key(0));
    let mut connection = Connection::open(address).await?;
    let body = connection
        .send(request.body(String::new())?)
        .await?
        .collect()
        .await?;
    Ok(String::from_utf8(body.to_bytes().into())?)
}
