//! Reads a provider's answer on any wire, whole or one event at a time.

use std::sync::Arc;

use http::HeaderMap;
use llm_core::{Failure, Kind};

use crate::{
    Answer, Finish, Restore, Signals, Wire,
    answer::Delta,
    classify,
    format::{EventReader, Flow},
    read_error::ReadError,
    restore::Restorer,
};

impl Wire {
    /// Reads a whole answer.
    pub fn read(self, body: &[u8]) -> Result<Answer, Failure> {
        self.read_with(body, &HeaderMap::new(), None)
    }

    /// Reads a whole answer, with all that the classifier can use if it turns out to be an error.
    #[doc(hidden)]
    pub fn read_with(
        self,
        body: &[u8],
        headers: &HeaderMap,
        signals: Option<&Signals>,
    ) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let mut sink = |choice, delta: Delta<'_>| answer.apply(choice, delta).map(drop);
        let read = match simdutf8::basic::from_utf8(body) {
            Ok(text) => {
                let text = text.strip_prefix('\u{feff}').unwrap_or(text);
                self.answer_format().read_whole(text, &mut sink)
            }
            Err(_) => Err(ReadError::Malformed),
        };
        let failure = match read {
            Ok(()) if answer.choices.is_empty() || answer.is_finished() => return Ok(answer),
            Ok(()) => unfinished(),
            Err(error) => into_failure(error, Kind::ServerError, headers, signals),
        };
        // A generation that failed is billed all the same.
        Err(failure.with_usage(answer.usage))
    }
}

/// Gathers an answer from the events of a stream.
pub struct StreamReader {
    events: Option<Box<dyn EventReader>>,
    signals: Option<Signals>,
    answer: Arc<Answer>,
    /// The answer as the caller is to see it, where that differs from the route's.
    restored: Option<Box<(Restorer, Arc<Answer>)>>,
    bytes: usize,
}

/// What one event meant for its stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventSummary {
    /// The provider is at work, which a keep-alive does not show.
    pub is_progress: bool,
    /// It commits the stream to its route.
    pub is_content: bool,
    /// It reports the usage, and nothing about any choice.
    pub is_only_usage: bool,
    /// It is the wire's mark for the end of a stream.
    pub is_last: bool,
}

impl StreamReader {
    /// A reader for `wire`, whose errors are classified with the user's `signals`.
    pub fn new(wire: Wire, signals: Option<Signals>) -> Self {
        Self {
            events: wire.answer_format().event_reader(),
            signals,
            answer: Arc::default(),
            restored: None,
            bytes: 0,
        }
    }

    /// The answer so far.
    pub fn answer(&self) -> &Arc<Answer> {
        self.restored.as_ref().map_or(&self.answer, |it| &it.1)
    }

    /// Whether the finish reason has arrived. The usage may still follow.
    pub fn has_finish_reason(&self) -> bool {
        self.answer.is_finished()
    }

    /// About how much memory the answer takes.
    pub fn bytes(&self) -> usize {
        self.bytes * (1 + usize::from(self.restored.is_some()))
    }

    /// Applies `restore` to the answer so far and to all that follows.
    pub fn restore(&mut self, restore: &Restore) -> Result<(), Failure> {
        if !restore.is_empty() {
            self.restored = Some(Box::new((Restorer::new(restore.clone()), Arc::default())));
        }
        self.advance_restored(false)
    }

    /// Reads the event with this `name` and `data`.
    pub fn read(&mut self, name: &str, data: &str) -> Result<EventSummary, Failure> {
        let answer = Arc::make_mut(&mut self.answer);
        let mut summary = EventSummary::default();
        let mut has_usage = false;
        let mut is_about_choice = false;
        let mut sink = |choice: usize, delta: Delta<'_>| {
            match delta {
                Delta::Usage(_) => has_usage = true,
                Delta::Id(_) | Delta::Model(_) | Delta::Extra | Delta::Annotation => {}
                _ => is_about_choice = true,
            }
            self.bytes += delta.size();
            summary.is_content |= delta.is_content();
            summary.is_progress |= answer.apply(choice, delta)?;
            Ok(())
        };
        let flow = match (name, data.trim_ascii(), &mut self.events) {
            ("error", ..) => Err(ReadError::Reported(data)),
            ("ping" | "keepalive" | "keep-alive", ..) | (_, "", _) => Ok(Flow::More),
            (_, "[DONE]", _) => Ok(Flow::Done),
            (.., Some(events)) => events.read(data, &mut sink),
            (.., None) => Err(ReadError::Malformed),
        };
        let signals = self.signals.as_ref();
        let flow = flow
            .map_err(|error| into_failure(error, Kind::Interrupted, &HeaderMap::new(), signals))?;
        summary.is_only_usage = has_usage && !is_about_choice;
        summary.is_last = flow == Flow::Done;
        if summary.is_last && self.events.as_ref().is_some_and(|it| it.is_complete()) {
            for choice in answer.choices.iter_mut().filter(|it| it.finish.is_none()) {
                choice.apply(Delta::Finish(Finish::Stop));
            }
        }
        self.advance_restored(false)?;
        Ok(summary)
    }

    /// Reads the bytes that follow the last event, where Gemini reports an error.
    pub fn read_trailing(&self, bytes: &[u8]) -> Result<(), Failure> {
        classify::trailing_error(bytes, self.signals.as_ref()).map_or(Ok(()), Err)
    }

    /// Completes the answer once the stream has ended. Fails if the stream merely stopped.
    pub fn finish(&mut self) -> Result<(), Failure> {
        if !self.has_finish_reason() {
            return Err(unfinished());
        }
        self.advance_restored(true)
    }

    fn advance_restored(&mut self, has_ended: bool) -> Result<(), Failure> {
        match self.restored.as_deref_mut() {
            Some((restorer, restored)) => {
                restorer.advance(&self.answer, has_ended, Arc::make_mut(restored))
            }
            None => Ok(()),
        }
    }
}

fn into_failure(
    error: ReadError<'_>,
    if_malformed: Kind,
    headers: &HeaderMap,
    signals: Option<&Signals>,
) -> Failure {
    match error {
        ReadError::Malformed => Failure::new(
            if_malformed,
            "the provider sent something that is not an answer",
        ),
        ReadError::Reported(json) => classify::error_in_answer(json, headers, signals),
        ReadError::Failed(failure) => failure,
    }
}

fn unfinished() -> Failure {
    Failure::new(
        Kind::Interrupted,
        "the stream ended without a finish reason",
    )
}
