//! An answer as a `Stream` of typed events.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use llm_core::Failure;
use llm_wire::{Answer, Cursor, Piece, ToolCall};

use super::{Body, unread};

/// One step of an answer, the same on every wire.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum AnswerEvent {
    /// More text for the user.
    Text(String),
    /// More of what the model says about its work on the way to the answer.
    Commentary(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// More of the model's words in declining.
    Refusal(String),
    /// A complete call to one of your tools.
    ToolCall(ToolCall),
    /// The last event: the whole answer, with its finish reason and usage.
    End(Box<Answer>),
}

/// The events of an answer, made by [`Body::into_events`].
///
/// The last item is either [`AnswerEvent::End`] or an error. Dropping the stream stops the provider's call.
pub struct AnswerEvents {
    /// `None` after the last item.
    body: Option<Body>,
    cursor: Cursor,
    /// How the body ended, once it has.
    ending: Option<Result<(), Failure>>,
}

impl Body {
    /// The answer as typed events: as they arrive from a stream, or all at once for a whole or cached answer.
    ///
    /// ```
    /// use futures_util::TryStreamExt;
    /// use llm_http::{AnswerEvent, Body};
    ///
    /// async fn print(body: Body) -> Result<(), llm_core::Failure> {
    ///     let mut events = body.into_events();
    ///     while let Some(event) = events.try_next().await? {
    ///         match event {
    ///             AnswerEvent::Text(text) => print!("{text}"),
    ///             AnswerEvent::ToolCall(call) => println!("{}({})", call.name, call.arguments_json()),
    ///             AnswerEvent::End(answer) => println!("\n{:?}", answer.usage),
    ///             _ => {}
    ///         }
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn into_events(self) -> AnswerEvents {
        AnswerEvents {
            body: Some(self),
            cursor: Cursor::default(),
            ending: None,
        }
    }

    /// Reads on. Returns how the answer ended, once it has.
    pub(super) fn poll_answer(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<(), Failure>>> {
        match self.events_mut() {
            Some(events) => events.poll_answer(cx),
            None => Poll::Ready(Some(Ok(()))),
        }
    }
}

impl AnswerEvents {
    fn poll_event(
        &mut self,
        body: &mut Body,
        cx: &mut Context<'_>,
    ) -> Poll<Result<AnswerEvent, Failure>> {
        loop {
            let answer = body.answer().ok_or_else(unread)?;
            if let Some(event) = self.next_in(answer)? {
                return Poll::Ready(Ok(event));
            }
            if let Some(ending) = self.ending.take() {
                return Poll::Ready(ending.map(|()| AnswerEvent::End(answer.clone().into())));
            }
            self.ending = ready!(body.poll_answer(cx));
        }
    }

    /// The next event for what has arrived of `answer`.
    fn next_in(&mut self, answer: &Answer) -> Result<Option<AnswerEvent>, Failure> {
        let has_ended = matches!(self.ending, Some(Ok(())));
        if has_ended {
            answer.check_calls()?;
        }
        while let Some(piece) = self.cursor.next(answer, has_ended)? {
            return Ok(Some(match piece {
                Piece::Text(text) => AnswerEvent::Text(text.into()),
                Piece::Commentary(text) => AnswerEvent::Commentary(text.into()),
                Piece::Reasoning(text) => AnswerEvent::Reasoning(text.into()),
                Piece::Refusal(text) => AnswerEvent::Refusal(text.into()),
                Piece::CallEnd(call) if call.is_well_formed() => {
                    AnswerEvent::ToolCall(call.clone())
                }
                _ => continue,
            }));
        }
        Ok(None)
    }
}

impl Stream for AnswerEvents {
    type Item = Result<AnswerEvent, Failure>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(mut body) = self.body.take() else {
            return Poll::Ready(None);
        };
        let event = self.poll_event(&mut body, cx);
        if !matches!(event, Poll::Ready(Ok(AnswerEvent::End(_)) | Err(_))) {
            self.body = Some(body);
        }
        event.map(Some)
    }
}

/// Prints only the kind of event, since what a model wrote must not reach a log.
impl fmt::Debug for AnswerEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Text(_) => "Text",
            Self::Commentary(_) => "Commentary",
            Self::Reasoning(_) => "Reasoning",
            Self::Refusal(_) => "Refusal",
            Self::ToolCall(_) => "ToolCall",
            Self::End(_) => "End",
        };
        f.debug_tuple(name).finish_non_exhaustive()
    }
}

impl fmt::Debug for AnswerEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnswerEvents").finish_non_exhaustive()
    }
}
