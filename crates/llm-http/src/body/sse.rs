use std::num::NonZeroUsize;

use bytes::Bytes;
use llm_core::Failure;
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use super::ReadError;

const MAX_EVENT_BYTES: usize = 32 << 20;
const MAX_STRAY_BYTES: usize = 64 << 10;

/// Splits bytes into server-sent events, up to a total size.
pub(super) struct Splitter {
    decoder: SseDecoder,
    chunk: Bytes,
    /// The bytes since the last event. Gemini reports an error there, as bare JSON.
    stray: Vec<u8>,
    received: usize,
    /// The bytes of the event that has not ended yet.
    unfinished: usize,
    limit: usize,
}

impl Splitter {
    pub(super) fn new(limit: usize) -> Self {
        let per_event = NonZeroUsize::new(limit.min(MAX_EVENT_BYTES)).unwrap_or(NonZeroUsize::MIN);
        Self {
            decoder: SseDecoder::with_limit(per_event),
            chunk: Bytes::new(),
            stray: Vec::new(),
            received: 0,
            unfinished: 0,
            limit,
        }
    }

    /// Takes more bytes, once [`next`](Self::next) has no more events.
    pub(super) fn feed(&mut self, chunk: Bytes) -> Result<(), Failure> {
        self.received = self.received.saturating_add(chunk.len());
        self.chunk = chunk;
        if self.received > self.limit {
            Err(ReadError::TooLarge(self.limit).in_answer())
        } else {
            Ok(())
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.unfinished + self.chunk.len()
    }

    pub(super) fn next(&mut self) -> Result<Option<MessageEvent>, Failure> {
        while !self.chunk.is_empty() {
            let mut unread = &self.chunk[..];
            let event = self.decoder.next(&mut unread);
            let read = self.chunk.len() - unread.len();
            self.unfinished += read;
            if event.is_none() {
                let room = MAX_STRAY_BYTES - self.stray.len();
                self.stray.extend_from_slice(&self.chunk[..read.min(room)]);
            }
            // An emptied chunk is let go, so that the connection can reuse its buffer.
            self.chunk = self.chunk.slice(read..);
            match event {
                Some(Ok(SseEvent::Message(event))) => {
                    self.stray.clear();
                    self.unfinished = 0;
                    return Ok(Some(event));
                }
                Some(Err(_)) => {
                    return Err(ReadError::TooLarge(self.limit.min(MAX_EVENT_BYTES)).in_answer());
                }
                Some(Ok(SseEvent::Retry(_))) | None => {}
            }
        }
        Ok(None)
    }

    /// At the end of the bytes: a last event that lacks its blank line, or else what followed the last one.
    pub(super) fn finish(&mut self) -> Result<MessageEvent, Vec<u8>> {
        match self.decoder.next(&mut &b"\n\n"[..]) {
            Some(Ok(SseEvent::Message(event))) => Ok(event),
            _ => Err(std::mem::take(&mut self.stray)),
        }
    }
}

/// Appends an event as it goes on the wire.
pub(super) fn write(out: &mut Vec<u8>, event: &MessageEvent) {
    out.reserve(event.event.len() + event.data.len() + 16);
    if event.event != "message" {
        [b"event: ", event.event.as_bytes(), b"\n"]
            .iter()
            .for_each(|part| out.extend_from_slice(part));
    }
    for line in event.data.split('\n') {
        [b"data: ", line.as_bytes(), b"\n"]
            .iter()
            .for_each(|part| out.extend_from_slice(part));
    }
    out.push(b'\n');
}
