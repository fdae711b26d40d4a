//! A connection that is read in small pieces.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, Take};

/// One byte short of the buffer size at which hyper is to stop.
const MAX_READ_BYTES: u64 = (16 << 10) - 1;

/// hyper doubles its read buffer whenever a read fills it, and keeps that buffer for as long as the connection lasts.
/// With short reads, a large request leaves no large buffer behind while its answer streams.
pub(super) struct ShortReads<S>(Take<S>);

impl<S: AsyncRead> ShortReads<S> {
    pub(super) fn new(stream: S) -> Self {
        Self(stream.take(MAX_READ_BYTES))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ShortReads<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.set_limit(MAX_READ_BYTES);
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for ShortReads<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.0.get_mut()).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.0.get_mut()).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.0.get_mut()).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_byte_arrives_and_no_read_fills_16_kib() {
        let sent: Vec<u8> = (0..=u8::MAX).cycle().take(100_000).collect();
        let mut stream = ShortReads::new(&sent[..]);
        let mut received = Vec::with_capacity(1 << 20);
        while let size @ 1.. = stream.read_buf(&mut received).await.unwrap() {
            assert!(size < 16 << 10, "{size}");
        }
        assert_eq!(received, sent);
    }
}
