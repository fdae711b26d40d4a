use std::{
    mem::take,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use llm_core::{Ending, Failure, Kind};
use llm_wire::{
    Answer, Delta, Flow, Signals, StreamWriter, Wire, classify, unfinished, untranslatable,
};
use sse_core::MessageEvent;

use super::{
    ReadError,
    hooks::Hooks,
    raw::Source,
    sse::{self, Splitter},
};
use crate::{BodyEnd, MemoryPermit, Request, Route, redact};

/// How much is gathered into one frame when events arrive faster than they are read.
const FRAME_BYTES: usize = 16 << 10;

/// An event stream, decoded once: each event adds to the answer and is passed on, as it came or translated.
pub(crate) struct Events {
    pub(super) source: Source,
    pub(super) hooks: Hooks,
    hides_usage: bool,
    splitter: Splitter,
    wire: Wire,
    signals: Option<Signals>,
    /// Whose keys an error must not show.
    route: Option<Route>,
    translation: Option<(Wire, Box<dyn StreamWriter>)>,
    answer: Arc<Answer>,
    answer_bytes: usize,
    share: MemoryPermit,
    /// Kept until the first content, to judge a stream that ends without any.
    request: Option<Request>,
    may_be_empty: bool,
    /// Bytes for the caller.
    ready: Vec<u8>,
    /// The finish reason and what follows it, which a check may yet replace with an error.
    held: Vec<u8>,
    transcript: Option<(Vec<u8>, usize)>,
    /// How the provider's stream ended, once it has.
    result: Option<Result<(), Failure>>,
    /// Whether the hooks have run and the ending is in `ready`.
    closed: bool,
    text_read: usize,
}

impl Events {
    pub(crate) fn new(source: Source, wire: Wire, request: &Request) -> Self {
        Self {
            source,
            hooks: Hooks::default(),
            hides_usage: request.before_asking().is_some(),
            splitter: Splitter::new(request.limits().answer_bytes),
            wire,
            signals: request.extensions().get().cloned(),
            route: None,
            translation: None,
            answer: Arc::default(),
            answer_bytes: 0,
            share: request.answer_share(),
            request: Some(request.clone()),
            may_be_empty: false,
            ready: Vec::new(),
            held: Vec::new(),
            transcript: None,
            result: None,
            closed: false,
            text_read: 0,
        }
    }

    pub(super) fn answer(&self) -> &Arc<Answer> {
        &self.answer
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
            redact::in_failure(failure, route);
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        self.closed && self.ready.is_empty() && self.hooks.is_empty()
    }

    /// The gate: reads up to the first content. A stream that ends before it is judged as a whole.
    pub(crate) fn poll_first_content(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        while self.request.is_some() && self.result.is_none() {
            ready!(self.poll_event(cx));
        }
        let failed_before_content = self.result.clone().filter(|_| self.request.is_some());
        Poll::Ready(failed_before_content.unwrap_or(Ok(())))
    }

    /// From now on, and for what nobody has read yet, speaks `wire` through `writer`.
    pub(crate) fn translate(&mut self, wire: Wire, mut writer: Box<dyn StreamWriter>) {
        self.ready.clear();
        self.held.clear();
        self.answer
            .replay(|delta| writer.write(delta, &mut self.ready));
        if self.result.as_ref().is_some_and(stands) {
            writer.finish(&self.answer, &mut self.held);
        }
        self.translation = Some((wire, writer));
    }

    pub(super) fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while self.result.is_none()
            && self.ready.len() < FRAME_BYTES
            && self.poll_event(cx).is_ready()
        {}
        if self.result.is_none() && !self.hooks.has_check() {
            self.ready.append(&mut self.held);
        } else if self.result.is_some() && self.poll_hooks(cx).is_ready() && !self.closed {
            self.close();
        }
        if self.ready.is_empty() {
            return if self.is_drained() {
                Poll::Ready(None)
            } else {
                Poll::Pending
            };
        }
        self.transcript
            .take_if(|(kept, limit)| kept.len() + self.ready.len() > *limit);
        if let Some((kept, _)) = &mut self.transcript {
            kept.extend_from_slice(&self.ready);
        }
        Poll::Ready(Some(take(&mut self.ready).into()))
    }

    pub(super) fn poll_buffer(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        while self.result.is_none() {
            ready!(self.poll_event(cx));
        }
        ready!(self.poll_hooks(cx));
        Poll::Ready(self.result.clone().unwrap_or(Ok(())))
    }

    pub(super) fn poll_text(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<String, Failure>>> {
        loop {
            let more = ready!(self.poll_bytes(cx)).is_some();
            let text = self
                .answer
                .choices
                .first()
                .map(|choice| choice.text_from(self.text_read));
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                self.text_read += text.len();
                return Poll::Ready(Some(Ok(text)));
            }
            if !more {
                let result = self.result.replace(Ok(())).filter(|result| !stands(result));
                return Poll::Ready(result.and_then(Result::err).map(Err));
            }
        }
    }

    /// Takes in one event, or the end.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match ready!(self.poll_flow(cx)) {
            Ok(Flow::More) => {}
            Ok(Flow::Done) => self.end(None),
            Err(failure) => self.end(Some(failure)),
        }
        Poll::Ready(())
    }

    fn poll_flow(&mut self, cx: &mut Context<'_>) -> Poll<Result<Flow, Failure>> {
        loop {
            if let Some(event) = self.splitter.next()? {
                return Poll::Ready(self.read(&event));
            }
            match ready!(self.source.poll_frame(cx)) {
                Some(Ok(frame)) => {
                    self.splitter.feed(frame.into_data().unwrap_or_default())?;
                    if !self.share.resize(self.held_bytes()) {
                        return Poll::Ready(Err(ReadError::NoRoom.in_answer()));
                    }
                }
                // Once the finish reason is in, a lost connection loses at most the usage.
                Some(Err(_)) if self.answer.is_finished() => return Poll::Ready(Ok(Flow::Done)),
                Some(Err(failure)) => {
                    return Poll::Ready(Err(self.read_remains().err().unwrap_or(failure)));
                }
                None => return Poll::Ready(self.read_remains().map(|()| Flow::Done)),
            }
        }
    }

    /// What the stream holds in memory. Events that have been passed on are no part of it.
    fn held_bytes(&self) -> usize {
        self.answer_bytes + self.ready.len() + self.held.len() + self.splitter.held_bytes()
    }

    fn read_remains(&mut self) -> Result<(), Failure> {
        match self.splitter.finish() {
            Ok(event) => match self.read(&event) {
                // Half an event is just the cut; what came before it decides.
                Err(failure) if failure.kind() != Kind::Interrupted => Err(failure),
                _ => Ok(()),
            },
            Err(stray) => classify::stray_error(&stray, self.signals.as_ref()).map_or(Ok(()), Err),
        }
    }

    fn read(&mut self, event: &MessageEvent) -> Result<Flow, Failure> {
        let answer = Arc::make_mut(&mut self.answer);
        let (mut progress, mut content, mut usage, mut about_choice) = (false, false, false, false);
        let mut sink = |choice: usize, delta: Delta<'_>| {
            usage |= matches!(delta, Delta::Usage(_));
            about_choice |= !matches!(
                delta,
                Delta::Id(_) | Delta::Model(_) | Delta::Usage(_) | Delta::Extra
            );
            let Some(news) = answer.apply(choice, delta)? else {
                return Ok(());
            };
            self.answer_bytes += news.size();
            progress |= !matches!(news, Delta::Id(_) | Delta::Model(_) | Delta::Usage(_));
            content |= self.request.is_some() && news.is_content();
            match &mut self.translation {
                Some(_) if choice > 0 || matches!(news, Delta::Other) => {
                    return Err(untranslatable());
                }
                Some((_, writer)) => writer.write(&news, &mut self.ready),
                None => {}
            }
            Ok(())
        };
        let flow =
            self.wire
                .read_event(&event.event, &event.data, self.signals.as_ref(), &mut sink)?;
        if progress {
            self.source.note_progress();
            if let Some(request) = self.request.take_if(|_| content) {
                // Reasoning can still turn out to be all there is.
                self.may_be_empty =
                    answer.choices.iter().any(|it| it.is_empty()) && request.follows_tool_result();
            }
        }
        if self.translation.is_none() && !(self.hides_usage && usage && !about_choice) {
            if answer.is_finished() {
                sse::write(&mut self.held, event);
            } else if flow == Flow::More {
                self.ready.append(&mut self.held);
                sse::write(&mut self.ready, event);
            }
        }
        Ok(flow)
    }

    fn end(&mut self, failure: Option<Failure>) {
        let may_be_empty = || {
            self.request
                .as_ref()
                .map_or(self.may_be_empty, Request::follows_tool_result)
        };
        let failure = failure.or_else(|| match self.answer.is_finished() {
            true => self.answer.flaw(may_be_empty),
            false => Some(unfinished()),
        });
        let result = failure.map_or(Ok(()), |failure| {
            Err(failure.with_partial_text(self.answer.text()))
        });
        if stands(&result) {
            self.source.release();
            if let Some((_, writer)) = &mut self.translation {
                if self.hides_usage {
                    writer.hide_usage();
                }
                writer.finish(&self.answer, &mut self.held);
            }
        } else {
            self.source.abort();
        }
        self.result = Some(result);
        self.hide_keys();
    }

    fn poll_hooks(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(result) = &mut self.result else {
            return Poll::Ready(());
        };
        let transcript = self
            .transcript
            .as_ref()
            .filter(|_| !self.hooks.is_empty())
            .and_then(|(kept, limit)| {
                let parts = [&kept[..], &self.ready, &self.held];
                (parts.iter().map(|part| part.len()).sum::<usize>() <= *limit)
                    .then(|| parts.concat())
            });
        self.hooks
            .poll_run(cx, result, &self.answer, transcript.as_deref())
    }

    /// Lets the ending through. The hooks run first, since clients stop reading at the last event.
    fn close(&mut self) {
        self.closed = true;
        match &self.result {
            Some(Err(failure)) if !failure.is_answer() => {
                let wire = self
                    .translation
                    .as_ref()
                    .map_or(self.wire, |(wire, _)| *wire);
                wire.format().write_error_event(failure, &mut self.ready);
            }
            _ => self.ready.append(&mut self.held),
        }
    }
}

/// Whether the caller gets the stream's own ending, rather than an error event.
fn stands(result: &Result<(), Failure>) -> bool {
    result.as_ref().err().is_none_or(Failure::is_answer)
}

impl Drop for Events {
    fn drop(&mut self) {
        let ending = match &self.result {
            Some(Err(failure)) => Ending::Failed(failure),
            _ => Ending::Dropped,
        };
        self.hooks.notify(&BodyEnd::new(ending, Some(&self.answer)));
    }
}
