//! A client's connection, and when to write to it.

use std::{
    io,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};

/// A response that is written to again within this time is in a burst.
const BURST_GAP: Duration = Duration::from_millis(1);
const MAX_GATHERED_BYTES: usize = 16 << 10;

/// It gives up on a client who stops reading, since an open stream holds a route's permits, and sends a burst of
/// events in few writes.
pub(crate) struct Peer<S> {
    stream: S,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    /// When the current response was last written to.
    written_at: Option<Instant>,
    /// The size of the write that was last put off.
    gathered: usize,
}

impl<S> Peer<S> {
    pub(crate) fn new(stream: S, patience: Duration) -> Self {
        Self {
            stream,
            patience,
            stalled: None,
            written_at: None,
            gathered: 0,
        }
    }

    /// A write costs several times what an event does, and the provider's connection hands events over one at a
    /// time. So in a burst, a write that is still growing lets the other tasks run first. It waits for no timer.
    fn poll_gathered(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<()> {
        let now = Instant::now();
        let is_in_burst =
            self.gathered > 0 || self.written_at.is_some_and(|at| now - at < BURST_GAP);
        if is_in_burst && (self.gathered + 1..MAX_GATHERED_BYTES).contains(&size) {
            self.gathered = size;
            return pin!(tokio::task::yield_now()).poll(cx);
        }
        (self.written_at, self.gathered) = (Some(now), 0);
        Poll::Ready(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Peer<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buf));
        self.written_at = None;
        Poll::Ready(read)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Peer<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.stalled.is_none() {
            ready!(self.poll_gathered(cx, buf.len()));
        }
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(cx, buf) {
            self.stalled = None;
            return Poll::Ready(written);
        }
        let patience = self.patience;
        ready!(
            self.stalled
                .get_or_insert_with(|| Box::pin(sleep(patience)))
                .as_mut()
                .poll(cx)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_growing_write_in_a_burst_is_put_off() {
        let mut peer = Peer::new(Vec::new(), Duration::from_secs(1));
        let mut is_written = |size: usize| {
            Pin::new(&mut peer)
                .poll_write(&mut Context::from_waker(Waker::noop()), &vec![0; size])
                .is_ready()
        };
        assert_eq!(
            [10, 10, 20, 20].map(&mut is_written),
            [true, false, false, true]
        );
        assert_eq!([10, MAX_GATHERED_BYTES].map(&mut is_written), [false, true]);
        tokio::time::advance(BURST_GAP).await;
        assert!(is_written(10));
    }
}
