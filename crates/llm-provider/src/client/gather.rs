//! Passes on together the chunks that arrived together.
//!
//! hyper hands over an HTTP/1 body one chunk at a time, with a turn of its connection's task in between. A reader
//! that has fallen behind would so send each token on in a write of its own, and fall further behind.

use std::{
    collections::VecDeque,
    mem::replace,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame};

const MOST_BYTES: usize = 16 << 10;
const MOST_FRAMES: usize = 64;
/// After a turn that brought nothing, so many chunks go on at once.
const REST: u8 = 32;

type Polled<E> = Option<Result<Frame<Bytes>, E>>;

/// Holds a chunk for one turn of the scheduler, and for as long as each turn brings another.
pub(super) struct Gather<B: Body> {
    body: B,
    held: VecDeque<Polled<B::Error>>,
    held_bytes: usize,
    has_yielded: bool,
    is_releasing: bool,
    rest: u8,
}

impl<B: Body> Gather<B> {
    pub(super) fn new(body: B) -> Self {
        Self { body, held: VecDeque::new(), held_bytes: 0, has_yielded: false, is_releasing: false, rest: 0 }
    }
}

impl<B: Body<Data = Bytes, Error: Unpin> + Unpin> Body for Gather<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B::Error>> {
        let this = self.get_mut();
        while !this.is_releasing {
            match Pin::new(&mut this.body).poll_frame(cx) {
                Poll::Pending if this.held.is_empty() => return Poll::Pending,
                Poll::Pending if !replace(&mut this.has_yielded, true) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Poll::Pending => {
                    this.rest = if this.held.len() == 1 { REST } else { 0 };
                    this.is_releasing = true;
                }
                polled @ Poll::Ready(_) if this.rest > 0 => {
                    this.rest -= 1;
                    return polled;
                }
                Poll::Ready(polled) => {
                    let data = polled.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
                    this.held_bytes += data.map_or(MOST_BYTES, Bytes::len);
                    this.held.push_back(polled);
                    this.has_yielded = false;
                    this.is_releasing = this.held_bytes >= MOST_BYTES || this.held.len() == MOST_FRAMES;
                }
            }
        }
        let polled = this.held.pop_front().flatten();
        if this.held.is_empty() {
            (this.is_releasing, this.held_bytes) = (false, 0);
        }
        Poll::Ready(polled)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    /// `.` is a wait, `!` an error, and any other character a chunk.
    struct Script(std::str::Bytes<'static>);

    impl Body for Script {
        type Data = Bytes;
        type Error = ();

        fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Polled<()>> {
            match self.0.next() {
                Some(b'.') => Poll::Pending,
                Some(b'!') => Poll::Ready(Some(Err(()))),
                chunk => Poll::Ready(chunk.map(|chunk| Ok(Frame::data(vec![chunk].into())))),
            }
        }
    }

    fn gathered(script: &'static str) -> String {
        let mut body = Gather::new(Script(script.bytes()));
        let next = || match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => Some('.'),
            Poll::Ready(polled) => Some(polled?.map_or('!', |frame| frame.into_data().unwrap()[0].into())),
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn chunks_a_turn_apart_go_on_together_and_before_an_error() {
        assert_eq!(gathered("a.b.c..d.e!"), "...abc.de!");
    }

    #[test]
    fn a_lone_chunk_waits_one_turn_and_the_next_ones_none() {
        assert_eq!(gathered("a..b.c."), ".ab.c.");
    }
}
