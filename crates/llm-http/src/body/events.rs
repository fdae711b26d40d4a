//! An event stream from a provider: the first-content gate, the idle limit's progress, and the stream's ending.

use std::{
    future::poll_fn,
    mem::{replace, take},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use llm_core::{Ending, Failure, Kind};
use llm_wire::{Answer, Cursor, Piece, Restore, Signals, StreamReader, StreamWriter, Wire};
use sse_core::MessageEvent;

use super::{
    BodyEnd, ReadError,
    hooks::Hooks,
    raw::Source,
    sse::{self, Splitter},
};
use crate::{MemoryPermit, Route, secrets};

/// How much is gathered into one frame when events arrive faster than they are read.
const FRAME_BYTES: usize = 16 << 10;

/// How long a stream is read on for its usage, if the caller leaves at the finish reason.
const USAGE_WAIT: Duration = Duration::from_secs(2);

/// An event stream, decoded once: each event adds to the answer and is passed on, as it came or translated.
pub(crate) struct Events {
    pub(super) source: Source,
    pub(super) hooks: Hooks,
    wire: Wire,
    splitter: Splitter,
    reader: StreamReader,
    /// Set if the caller gets the stream written anew.
    writer: Option<StreamWriter>,
    /// Whether we asked for the usage, so that the caller does not expect an event for it.
    hides_usage: bool,
    /// Whose keys an error must not show.
    route: Option<Route>,
    memory: MemoryPermit,
    /// Kept until the first content, to judge a stream that ends without any.
    may_be_empty_check: Option<EmptinessCheck>,
    may_be_empty: bool,
    /// Bytes for the caller.
    ready: Vec<u8>,
    /// The finish reason and what follows it, which a check may yet replace with an error.
    held: Vec<u8>,
    /// What the caller has been sent, and the size at which to stop keeping it.
    transcript: Option<(Vec<u8>, usize)>,
    /// How the provider's stream ended, once it has.
    result: Option<Result<(), Failure>>,
    /// Whether the hooks have run and the ending is in `ready`.
    is_closed: bool,
    /// Whether the caller has left.
    is_abandoned: bool,
    /// How far `poll_text` has read; `None` once it has told of the end.
    text_cursor: Option<Cursor>,
}

/// Whether the request allows an empty answer. It reads the request, so it is asked only when that matters.
type EmptinessCheck = Box<dyn Fn() -> bool + Send + Sync>;

/// What a request says about how its answer is to be read.
pub(crate) struct StreamOptions {
    pub(crate) max_bytes: usize,
    pub(crate) signals: Option<Signals>,
    pub(crate) hides_usage: bool,
    pub(crate) memory: MemoryPermit,
    pub(crate) may_be_empty: EmptinessCheck,
}

impl Events {
    pub(crate) fn new(source: Source, wire: Wire, options: StreamOptions) -> Self {
        let mut events = Self::empty(wire);
        events.source = source;
        events.splitter = Splitter::new(options.max_bytes);
        events.reader = StreamReader::new(wire, options.signals);
        events.hides_usage = options.hides_usage;
        events.memory = options.memory;
        events.may_be_empty_check = Some(options.may_be_empty);
        events
    }

    fn empty(wire: Wire) -> Self {
        Self {
            source: Source::default(),
            hooks: Hooks::default(),
            wire,
            splitter: Splitter::new(0),
            reader: StreamReader::new(wire, None),
            writer: None,
            hides_usage: false,
            route: None,
            memory: MemoryPermit::default(),
            may_be_empty_check: None,
            may_be_empty: false,
            ready: Vec::new(),
            held: Vec::new(),
            transcript: None,
            result: None,
            is_closed: false,
            is_abandoned: false,
            text_cursor: Some(Cursor::default()),
        }
    }

    fn is_before_content(&self) -> bool {
        self.may_be_empty_check.is_some()
    }

    pub(super) fn answer(&self) -> &Arc<Answer> {
        self.reader.answer()
    }

    pub(super) fn keep_transcript(&mut self, limit: usize) {
        self.transcript = Some((Vec::new(), limit));
    }

    pub(crate) fn hide_keys_of(&mut self, route: &Route) {
        self.route = Some(route.clone());
        self.hide_keys();
    }

    fn hide_keys(&mut self) {
        if let (Some(Err(failure)), Some(route)) = (&mut self.result, &self.route) {
            secrets::hide_in(failure, route);
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        self.is_closed && self.ready.is_empty() && self.hooks.is_empty()
    }

    /// The gate: reads up to the first content. A stream that ends before it is judged as a whole.
    pub(crate) fn poll_first_content(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        while self.is_before_content() && self.result.is_none() {
            ready!(self.poll_event(cx));
        }
        let ended_before_content = self.result.clone().filter(|_| self.is_before_content());
        Poll::Ready(ended_before_content.unwrap_or(Ok(())))
    }

    /// Has `writer` write the stream anew, from its start. Nothing may have been passed on yet.
    pub(crate) fn translate(
        &mut self,
        mut writer: StreamWriter,
        restore: &Restore,
    ) -> Result<(), Failure> {
        self.ready.clear();
        self.held.clear();
        self.reader.restore(restore)?;
        writer.write(self.reader.answer(), &mut self.ready)?;
        self.writer = Some(writer);
        if self.result.as_ref().is_some_and(has_own_ending) {
            self.finish_answer()?;
        }
        Ok(())
    }

    pub(super) fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while self.result.is_none() && self.ready.len() < FRAME_BYTES {
            if self.poll_event(cx).is_pending() {
                break;
            }
        }
        if self.result.is_none() && !self.hooks.has_check() {
            self.ready.append(&mut self.held);
        } else if self.result.is_some() && self.poll_hooks(cx).is_ready() && !self.is_closed {
            self.close();
        }
        if self.is_drained() {
            return Poll::Ready(None);
        }
        if self.ready.is_empty() {
            return Poll::Pending;
        }
        self.transcript
            .take_if(|(kept, limit)| kept.len() + self.ready.len() > *limit);
        if let Some((kept, _)) = &mut self.transcript {
            kept.extend_from_slice(&self.ready);
        }
        Poll::Ready(Some(self.hooks.edit(take(&mut self.ready)).into()))
    }

    /// Reads to the end and runs the hooks, but keeps every event for the caller.
    pub(super) fn poll_buffer(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        while self.result.is_none() {
            ready!(self.poll_event(cx));
        }
        ready!(self.poll_hooks(cx));
        Poll::Ready(self.result.clone().unwrap_or(Ok(())))
    }

    /// Reads on, for a caller who wants the answer and not the bytes. Returns how the stream ended, once it has.
    pub(super) fn poll_answer(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<(), Failure>>> {
        if ready!(self.poll_bytes(cx)).is_some() {
            return Poll::Ready(None);
        }
        let broken = self.result.clone().filter(|it| !has_own_ending(it));
        Poll::Ready(Some(broken.unwrap_or(Ok(()))))
    }

    pub(super) fn poll_text(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<String, Failure>>> {
        while self.text_cursor.is_some() {
            let ending = ready!(self.poll_answer(cx));
            match (self.unread_text(matches!(ending, Some(Ok(())))), ending) {
                (Ok(text), _) if !text.is_empty() => return Poll::Ready(Some(Ok(text))),
                (Ok(_), None) => {}
                (Ok(_), Some(Ok(()))) => self.text_cursor = None,
                (Err(failure), _) | (_, Some(Err(failure))) => {
                    self.text_cursor = None;
                    return Poll::Ready(Some(Err(failure)));
                }
            }
        }
        Poll::Ready(None)
    }

    fn unread_text(&mut self, has_ended: bool) -> Result<String, Failure> {
        let mut text = String::new();
        if let Some(cursor) = &mut self.text_cursor {
            while let Some(piece) = cursor.next(self.reader.answer(), has_ended)? {
                if let Piece::Text(more) = piece {
                    text.push_str(more);
                }
            }
        }
        Ok(text)
    }

    /// Takes in one event, or the end of the stream.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match ready!(self.poll_is_last(cx)) {
            Ok(false) => {}
            Ok(true) => self.end(Ok(())),
            Err(failure) => self.end(Err(failure)),
        }
        Poll::Ready(())
    }

    /// Reads one event, and returns whether the stream ends with it.
    fn poll_is_last(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Failure>> {
        loop {
            if let Some(event) = self.splitter.next()? {
                return Poll::Ready(self.read(&event));
            }
            match ready!(self.source.poll_frame(cx)) {
                Some(Ok(frame)) => {
                    self.splitter.feed(frame.into_data().unwrap_or_default())?;
                    if !self.memory.resize(self.held_bytes()) {
                        return Poll::Ready(Err(ReadError::NoRoom.in_answer()));
                    }
                }
                // Once the finish reason is in, a lost connection loses at most the usage.
                Some(Err(_)) if self.reader.has_finish_reason() => return Poll::Ready(Ok(true)),
                Some(Err(failure)) => return Poll::Ready(self.read_remains().and(Err(failure))),
                None => return Poll::Ready(self.read_remains().and(Ok(true))),
            }
        }
    }

    /// What the stream holds in memory. Events that have been passed on are no part of it.
    fn held_bytes(&self) -> usize {
        self.reader.bytes() + self.ready.len() + self.held.len() + self.splitter.held_bytes()
    }

    /// Reads what follows the last complete event.
    fn read_remains(&mut self) -> Result<(), Failure> {
        let event = match self.splitter.finish() {
            Ok(event) => event,
            Err(trailing) => return self.reader.read_trailing(&trailing),
        };
        match self.read(&event) {
            Err(failure) if failure.kind() != Kind::Interrupted => Err(failure),
            // Half an event is just where the stream was cut; what came before it decides.
            _ => Ok(()),
        }
    }

    fn read(&mut self, event: &MessageEvent) -> Result<bool, Failure> {
        let summary = self.reader.read(&event.event, &event.data)?;
        if summary.is_progress {
            self.source.note_progress();
        }
        if let Some(check) = self.may_be_empty_check.take_if(|_| summary.is_content) {
            // Reasoning can still turn out to be all there is.
            let is_empty = self.answer().choices.iter().any(|it| it.is_empty());
            self.may_be_empty = is_empty && check();
        }
        if let Some(writer) = &mut self.writer {
            writer.write(self.reader.answer(), &mut self.ready)?;
        } else if !(self.hides_usage && summary.is_only_usage) {
            self.pass_on(event, summary.is_last);
        }
        Ok(summary.is_last)
    }

    fn pass_on(&mut self, event: &MessageEvent, is_last: bool) {
        if self.reader.has_finish_reason() {
            sse::write(&mut self.held, event);
        } else if !is_last {
            // The mark for the end of an unfinished stream is left out, or clients would stop before our error.
            self.ready.append(&mut self.held);
            sse::write(&mut self.ready, event);
        }
    }

    /// Judges the stream, given how reading it went.
    fn end(&mut self, read: Result<(), Failure>) {
        let finished = read.and_then(|()| self.finish_answer());
        let answer = self.reader.answer();
        let may_be_empty = || {
            self.may_be_empty_check
                .as_ref()
                .map_or(self.may_be_empty, |check| check())
        };
        let result = match finished.err().or_else(|| answer.flaw(may_be_empty)) {
            Some(failure) => Err(failure
                .with_partial_text(answer.text())
                .with_usage(answer.usage)),
            None => Ok(()),
        };
        if has_own_ending(&result) {
            self.source.release();
        } else {
            self.source.abort();
        }
        self.result = Some(result);
        self.hide_keys();
    }

    fn finish_answer(&mut self) -> Result<(), Failure> {
        self.reader.finish()?;
        if let Some(writer) = &mut self.writer {
            self.held = writer.finish(self.reader.answer())?.concat();
        }
        Ok(())
    }

    fn poll_hooks(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(result) = &mut self.result else {
            return Poll::Ready(());
        };
        let transcript = self.transcript.as_ref().filter(|_| !self.hooks.is_empty());
        let transcript = transcript.and_then(|(kept, limit)| {
            let size = kept.len() + self.ready.len() + self.held.len();
            (size <= *limit).then(|| [&kept[..], &self.ready, &self.held].concat())
        });
        self.hooks
            .poll_run(cx, result, self.reader.answer(), transcript.as_deref())
    }

    /// Lets the ending through. The hooks run first, since clients stop reading at the last event.
    fn close(&mut self) {
        self.is_closed = true;
        match &self.result {
            Some(Err(failure)) if !failure.is_answer() => {
                let wire = self.writer.as_ref().map_or(self.wire, StreamWriter::wire);
                self.ready.extend(wire.error_event(failure));
            }
            _ => self.ready.append(&mut self.held),
        }
    }

    /// Reads the rest of a finished answer for the hooks, which charge for the usage that follows the finish reason.
    async fn read_on(mut self) {
        let rest = poll_fn(|cx| self.poll_buffer(cx));
        if tokio::time::timeout(USAGE_WAIT, rest).await.is_err() && self.result.is_none() {
            self.end(Ok(()));
            poll_fn(|cx| self.poll_hooks(cx)).await;
        }
    }
}

/// Whether the caller gets the stream's own ending, rather than an error event.
fn has_own_ending(result: &Result<(), Failure>) -> bool {
    result.as_ref().err().is_none_or(Failure::is_answer)
}

impl Drop for Events {
    fn drop(&mut self) {
        if self.hooks.is_empty() {
            return;
        }
        let awaits_usage = self.result.is_none() && self.reader.has_finish_reason();
        if awaits_usage
            && !replace(&mut self.is_abandoned, true)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(replace(self, Self::empty(self.wire)).read_on());
            return;
        }
        let ending = match &self.result {
            Some(Err(failure)) => Ending::Failed(failure),
            _ => Ending::Dropped,
        };
        self.hooks
            .notify(&BodyEnd::new(ending, Some(self.reader.answer())));
    }
}
