//! A response body in small frames.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::activity::Busy;

const MAX_FRAME_BYTES: usize = 32 << 10;

/// hyper copies each frame into a buffer that the connection then keeps. In small frames, a large answer leaves no
/// large buffer behind, and counts against its memory budget until it has been sent.
pub(super) struct Chunked<B> {
    body: B,
    rest: Bytes,
    _busy: Busy,
}

impl<B> Chunked<B> {
    pub(super) fn new(body: B, busy: Busy) -> Self {
        Self {
            body,
            rest: Bytes::new(),
            _busy: busy,
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Chunked<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.rest.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(cx)?) else {
                return Poll::Ready(None);
            };
            match frame.into_data() {
                Ok(data) => self.rest = data,
                Err(trailers) => return Poll::Ready(Some(Ok(trailers))),
            }
        }
        let size = self.rest.len().min(MAX_FRAME_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(size)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.body.size_hint().exact() {
            Some(size) => SizeHint::with_exact(size + self.rest.len() as u64),
            None => SizeHint::new(),
        }
    }
}
