//! Splits bytes into server-sent events, and writes events back.

use std::num::NonZeroUsize;

use bytes::Bytes;
use llm_core::Failure;
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use super::ReadError;

const MAX_EVENT_BYTES: usize = 32 << 20;
const MAX_TRAILING_BYTES: usize = 64 << 10;

/// Splits bytes into server-sent events, up to a total size.
pub(super) struct Splitter {
    decoder: SseDecoder,
    chunk: Bytes,
    /// The bytes since the last event, where a provider may report an error as bare JSON.
    trailing: Vec<u8>,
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
            trailing: Vec::new(),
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
                let room = MAX_TRAILING_BYTES - self.trailing.len();
                self.trailing
                    .extend_from_slice(&self.chunk[..read.min(room)]);
            }
            // An emptied chunk is let go, so that the connection can reuse its buffer.
            self.chunk = self.chunk.slice(read..);
            match event {
                Some(Ok(SseEvent::Message(event))) => {
                    self.trailing.clear();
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
            _ => Err(std::mem::take(&mut self.trailing)),
        }
    }
}

/// Appends an event as it goes on the wire.
pub(super) fn write(out: &mut Vec<u8>, event: &MessageEvent) {
    out.reserve(event.event.len() + event.data.len() + 16);
    if event.event != "message" {
        write_line(out, "event: ", &event.event);
    }
    for line in event.data.split('\n') {
        write_line(out, "data: ", line);
    }
    out.push(b'\n');
}

fn write_line(out: &mut Vec<u8>, field: &str, value: &str) {
    out.extend_from_slice(field.as_bytes());
    out.extend_from_slice(value.as_bytes());
    out.push(b'\n');
}
