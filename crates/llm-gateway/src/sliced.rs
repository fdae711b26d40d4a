//! A response body in small frames.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use llm_core::Failure;
use llm_http::Body;

const MAX_FRAME_BYTES: usize = 32 << 10;

/// hyper copies each frame into a buffer that the connection then keeps. In slices, a large answer leaves no large
/// buffer behind, and counts against its room until it has been sent.
pub(crate) struct Sliced {
    body: Body,
    rest: Bytes,
}

impl From<Body> for Sliced {
    fn from(body: Body) -> Self {
        Self {
            body,
            rest: Bytes::new(),
        }
    }
}

impl http_body::Body for Sliced {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => self.rest = data,
                trailers => return Poll::Ready(trailers.and_then(Result::err).map(Ok)),
            }
        }
        let size = self.rest.len().min(MAX_FRAME_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(size)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map_or_else(SizeHint::new, |size| {
            SizeHint::with_exact(size + self.rest.len() as u64)
        })
    }
}
