//! Reads a growing answer in order, so that a stream can be written in another form while it arrives.

use llm_core::{Failure, Kind};

use super::{Answer, Choice, Part, Signature, ToolCall, choice::Position};

/// The next content of an answer.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a str),
    Commentary(&'a str),
    Refusal(&'a str),
    Reasoning(&'a str),
    Signature(&'a Signature),
    /// A call whose name is complete. Nothing but its arguments comes before its end.
    CallStart(&'a ToolCall),
    Arguments(&'a str),
    CallEnd(&'a ToolCall),
    /// In place of the end of a call that may be incomplete, because the answer was cut short there.
    CallCut,
    /// See [`Part::Other`].
    Other,
}

/// How much of an answer's first choice has been read.
///
/// Providers may interleave the fragments of parallel tool calls. A cursor gives the calls one after another,
/// so it holds back what follows a call until that call is complete.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Cursor {
    at: Position,
    /// Whether the call at this position has been started.
    in_call: bool,
    /// Whether that call was incomplete when later content arrived. It then ends only with the answer.
    is_interleaved: bool,
    /// The parts whose calls were given as complete while the answer could still add to them.
    ended_early: Vec<usize>,
    withdrawals_seen: usize,
    /// Set if the provider took back content that had been read: the position at which that content began.
    withdrawn_from: Option<Position>,
}

impl Cursor {
    /// The next piece, if it has arrived. `has_ended` says that the answer will not grow any more.
    ///
    /// Fails if the answer goes on after the provider took back a piece that was already read, or if the provider
    /// spoilt a call that had ended.
    pub fn next<'a>(
        &mut self,
        answer: &'a Answer,
        has_ended: bool,
    ) -> Result<Option<Piece<'a>>, Failure> {
        let Some(choice) = answer.choices.first() else {
            return Ok(None);
        };
        if self.is_overtaken(choice, has_ended)? {
            return Ok(None);
        }
        if has_ended {
            self.check_ended_calls(choice)?;
        }
        while let Some(part) = choice.parts.get(self.at.part) {
            let is_last = self.at.part + 1 == choice.parts.len();
            let (text, piece): (&str, fn(&'a str) -> Piece<'a>) = match part {
                Part::Text(text) => (text, Piece::Text),
                Part::Commentary(text) => (text, Piece::Commentary),
                Part::Refusal(text) => (text, Piece::Refusal),
                Part::Reasoning(text) => (text, Piece::Reasoning),
                Part::HostedTool => ("", Piece::Text),
                Part::Signature(signature) => return Ok(self.pass(Piece::Signature(signature))),
                Part::Other => return Ok(self.pass(Piece::Other)),
                Part::ToolCall(call) => {
                    let is_cut = is_last && choice.is_cut_short();
                    return Ok(self.next_of_call(call, is_last, is_cut, has_ended));
                }
            };
            if let Some(unread) = self.unread(text) {
                return Ok(Some(piece(unread)));
            }
            if is_last {
                break;
            }
            self.next_part();
        }
        Ok(None)
    }

    fn next_of_call<'a>(
        &mut self,
        call: &'a ToolCall,
        is_last: bool,
        is_cut: bool,
        has_ended: bool,
    ) -> Option<Piece<'a>> {
        if !self.in_call {
            self.in_call = has_ended || (!call.name.is_empty() && call.has_begun_arguments());
            return self.in_call.then_some(Piece::CallStart(call));
        }
        // With `{}` for arguments that the cut left out, the call would look complete.
        let arguments = if call.freeform || is_cut {
            &call.arguments
        } else {
            call.arguments_json()
        };
        if let Some(unread) = self.unread(arguments) {
            return Some(Piece::Arguments(unread));
        }
        if !has_ended {
            if is_last || self.is_interleaved {
                return None;
            }
            self.is_interleaved = !call.is_complete();
            if self.is_interleaved {
                return None;
            }
            self.ended_early.push(self.at.part);
        }
        if is_cut && !(call.has_arguments() && call.is_complete()) {
            return self.pass(Piece::CallCut);
        }
        self.pass(Piece::CallEnd(call))
    }

    fn check_ended_calls(&mut self, choice: &Choice) -> Result<(), Failure> {
        let is_spoilt = |part: usize| matches!(choice.parts.get(part), Some(Part::ToolCall(call)) if !call.is_complete());
        if self.ended_early.drain(..).any(is_spoilt) {
            let cause = "a tool call's arguments went on after their end";
            return Err(Failure::new(Kind::InvalidOutput, cause));
        }
        Ok(())
    }

    fn unread<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let unread = text.get(self.at.offset..).filter(|it| !it.is_empty())?;
        self.at.offset = text.len();
        Some(unread)
    }

    fn pass<'a>(&mut self, piece: Piece<'a>) -> Option<Piece<'a>> {
        self.next_part();
        Some(piece)
    }

    fn next_part(&mut self) {
        self.at = Position {
            part: self.at.part + 1,
            offset: 0,
        };
        self.in_call = false;
        self.is_interleaved = false;
    }

    /// Whether content that was read has been withdrawn. That is an error unless the answer is cut short there,
    /// in which case its finish reason tells the caller not to rely on the last part.
    fn is_overtaken(&mut self, choice: &Choice, has_ended: bool) -> Result<bool, Failure> {
        let recent = choice.withdrawals.iter().skip(self.withdrawals_seen);
        let overtaken = recent.copied().find(|start| *start < self.at);
        self.withdrawals_seen = choice.withdrawals.len();
        self.withdrawn_from = self.withdrawn_from.or(overtaken);
        let Some(start) = self.withdrawn_from else {
            return Ok(false);
        };
        if has_ended && !(choice.is_cut_short() && choice.block_start == start) {
            return Err(Failure::new(
                Kind::Interrupted,
                "the provider withdrew content that had already been passed on",
            ));
        }
        Ok(true)
    }
}
