//! A client's socket, with a timeout on writes and coalescing of bursts.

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

use super::activity::{Activity, Busy};

/// A response that is written to again within this time is in a burst.
const BURST_GAP: Duration = Duration::from_millis(1);
const MAX_COALESCED_BYTES: usize = 16 << 10;

/// Gives up on a client who stops reading, since an open stream holds a route's permits, and sends a burst of events
/// in few writes.
pub(super) struct Peer<S> {
    stream: S,
    write_timeout: Duration,
    activity: Activity,
    /// Set while the socket takes no more bytes.
    stalled: Option<Pin<Box<Sleep>>>,
    /// Set while a write is pending. The response's body may have ended by then, but the connection is not idle.
    writing: Option<Busy>,
    /// When the current response was last written to.
    written_at: Option<Instant>,
    /// The size of the write that was last deferred, or zero.
    deferred: usize,
}

impl<S> Peer<S> {
    pub(super) fn new(stream: S, write_timeout: Duration, activity: Activity) -> Self {
        Self {
            stream,
            write_timeout,
            activity,
            stalled: None,
            writing: None,
            written_at: None,
            deferred: 0,
        }
    }

    /// A write costs several times what an event does, and the provider's connection hands events over one at a
    /// time. So in a burst, a write that is still growing lets the other tasks run first. It waits for no timer.
    fn poll_coalesce(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<()> {
        let now = Instant::now();
        let is_in_burst =
            self.deferred > 0 || self.written_at.is_some_and(|at| now - at < BURST_GAP);
        if is_in_burst && size > self.deferred && size < MAX_COALESCED_BYTES {
            self.deferred = size;
            return pin!(tokio::task::yield_now()).poll(cx);
        }
        self.written_at = Some(now);
        self.deferred = 0;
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
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if this.stalled.is_none() {
            ready!(this.poll_coalesce(cx, buf.len()));
        }
        if let Poll::Ready(written) = Pin::new(&mut this.stream).poll_write(cx, buf) {
            this.stalled = None;
            this.writing = None;
            return Poll::Ready(written);
        }
        this.writing.get_or_insert_with(|| this.activity.busy());
        let timer = this
            .stalled
            .get_or_insert_with(|| Box::pin(sleep(this.write_timeout)));
        ready!(timer.as_mut().poll(cx));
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

    fn try_write(peer: &mut Peer<impl AsyncWrite + Unpin>, size: usize) -> bool {
        Pin::new(peer)
            .poll_write(&mut Context::from_waker(Waker::noop()), &vec![0; size])
            .is_ready()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_growing_write_in_a_burst_is_deferred() {
        let mut peer = Peer::new(Vec::new(), Duration::from_secs(1), Activity::new());
        let mut is_written = |size| try_write(&mut peer, size);
        assert_eq!(
            [10, 10, 20, 20].map(&mut is_written),
            [true, false, false, true]
        );
        assert_eq!(
            [10, MAX_COALESCED_BYTES].map(&mut is_written),
            [false, true]
        );
        tokio::time::advance(BURST_GAP).await;
        assert!(is_written(10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_with_unsent_bytes_is_not_idle() {
        let (socket, _reader) = tokio::io::duplex(1);
        let activity = Activity::new();
        let mut peer = Peer::new(socket, Duration::from_secs(1), activity.clone());
        assert!(try_write(&mut peer, MAX_COALESCED_BYTES));
        assert!(activity.idle_since().is_some());
        assert!(!try_write(&mut peer, MAX_COALESCED_BYTES));
        assert!(activity.idle_since().is_none());
    }
}
