//! Questions about the conversation in a request, and edits to it. What an edit does not touch keeps its bytes.

use std::ops::Range;

use bytes::Bytes;

use super::{Block, Content, Conversation, Role, Turn, losses::Losses};
use crate::{
    answer::Answer,
    json::{
        Object, Raw,
        edits::Edits,
        verbatim::{Json, List, Text},
    },
    wire::Api,
    wire::Wire,
};

/// What the user says to get the rest of an answer.
pub const CONTINUE: &str =
    "Your answer was cut off. Continue from exactly where it stopped, repeating nothing.";

#[doc(hidden)]
impl Wire {
    /// The request's list of turns, unread.
    fn turn_list(self, request: &Object) -> Option<Raw<'_>> {
        Some(request.value(self.requests()?.layout().turns))
    }

    /// Gives `ask` the turns of `list`, unless there are none or too many.
    fn with_turns<T>(self, list: Raw<'_>, ask: impl FnOnce(&[Turn<'_>]) -> Option<T>) -> Option<T> {
        let losses = Losses::default();
        let mut conversation = Conversation::default();
        self.requests()?
            .read_turns(list, &mut conversation, &losses);
        if conversation.turns.is_empty() || !losses.is_all_read() {
            return None;
        }
        ask(&conversation.turns)
    }

    /// The conversation, then `answer` as the model's turn with its calls retold as text, then `user_text`.
    pub fn followed_by(self, request: &Object, answer: &Answer, user_text: &str) -> Option<Object> {
        let mut said = answer.text().into_owned();
        for call in answer.choices.iter().take(1).flat_map(|it| it.tool_calls()) {
            let arguments = call.arguments_json();
            said += &format!("\n(Called the tool `{}` with {arguments})", call.name);
        }
        // Providers reject an empty turn.
        let said = Some(said.trim()).filter(|said| !said.is_empty());
        self.with_exchange(request, said.unwrap_or("(No answer)"), user_text)
    }

    /// Asks for the rest of an answer.
    pub fn continuing(self, request: &Object, partial_text: &str) -> Option<Object> {
        if partial_text.trim_start().is_empty() {
            return self.turn_list(request)?.is_said().then(|| request.clone());
        }
        self.with_exchange(request, partial_text, CONTINUE)
    }

    fn with_exchange(self, request: &Object, models: &str, users: &str) -> Option<Object> {
        let format = self.requests()?;
        let earlier = self.turn_list(request).filter(|list| list.is_said())?;
        let mut turns = List::new();
        for turn in earlier.elements() {
            match Text::of(turn) {
                // Responses takes a bare string as the whole input, but not as one item of it.
                Some(text) => format.write_text_turn(Role::User, text, &mut turns),
                None => turns.push(Json::Read(turn)),
            }
        }
        format.write_text_turn(Role::Assistant, Text::new(models), &mut turns);
        format.write_text_turn(Role::User, Text::new(users), &mut turns);
        let mut longer = request.clone();
        longer.set_raw(format.layout().turns, turns.finish().into());
        Some(longer)
    }

    /// The request without about the older half of its turns; `None` if none can go.
    pub fn without_oldest_turns(self, request: &Object) -> Option<Object> {
        self.with_turns(self.turn_list(request)?, |turns| {
            let dropped = oldest(turns)?;
            let mut edits = Edits::default();
            for (at, turn) in turns.iter().enumerate() {
                let bound = || turn.blocks.iter().filter(|block| is_bound(block));
                let is_old = dropped.contains(&at) && turn.role != Role::System;
                let is_all_bound = !turn.blocks.is_empty() && bound().count() == turn.blocks.len();
                if is_old || is_all_bound {
                    edits.remove(turn.source);
                }
                for block in bound() {
                    edits.remove(block.source);
                }
            }
            Some(edits.apply_to_request(request))
        })
    }

    /// The text of the last turn, and the request with that text left blank.
    pub fn last_question(self, request: &Object) -> Option<(String, Object)> {
        self.with_turns(self.turn_list(request)?, |turns| {
            let last = turns.last().filter(|last| last.role == Role::User)?;
            let is_text = |content: &Content<'_>| match content {
                Content::Text(_) | Content::Reasoning(..) | Content::Call(_) => true,
                Content::File(_) | Content::Result(_) => false,
                Content::Record(..) | Content::Unknown(..) => false,
            };
            if last.blocks.is_empty() || !turns.iter().flat_map(Turn::contents).all(is_text) {
                return None;
            }
            let mut texts = Vec::new();
            let blanked = edit_texts(request, [last], |text| {
                texts.push(text.to_owned());
                String::new()
            })?;
            Some((texts.join("\n"), blanked))
        })
    }

    /// The request with each text of the user's turns replaced by what `edit` makes of it.
    pub fn map_user_text(
        self,
        request: &Object,
        edit: impl FnMut(&str) -> String,
    ) -> Option<Object> {
        self.with_turns(self.turn_list(request)?, |turns| {
            edit_texts(request, turns.iter().filter(|turn| is_question(turn)), edit)
        })
    }

    /// What tells one conversation from another as it grows: the content of the first turn that is not the system's.
    /// A text counts without its block, since clients move cache marks from turn to turn.
    pub fn prompt_prefix(self, request: &Object) -> Option<Bytes> {
        let content_of = |turn: &Turn<'_>| {
            let pieces = turn
                .blocks
                .iter()
                .map(|block| block.text().map_or(block.source, Text::raw));
            let content: String = pieces.map(Raw::json).collect();
            (turn.role != Role::System).then(|| content.into())
        };
        let mut turns = self.turn_list(request)?.elements().into_iter();
        turns.find_map(|turn| self.with_turns(turn, |read| content_of(&read[0])))
    }

    /// Whether the last turn is a tool result.
    pub fn follows_tool_result(self, request: &Object) -> bool {
        let last = self
            .turn_list(request)
            .and_then(|list| list.elements().pop());
        last.and_then(|last| self.with_turns(last, |turns| Some(turns[0].has_result())))
            .unwrap_or(false)
    }
}

fn edit_texts<'t, 'a: 't>(
    request: &Object,
    turns: impl IntoIterator<Item = &'t Turn<'a>>,
    mut edit: impl FnMut(&str) -> String,
) -> Option<Object> {
    let mut edits = Edits::default();
    let blocks = turns.into_iter().flat_map(|turn| &turn.blocks);
    for text in blocks.filter_map(Block::text) {
        edits.replace(text.raw(), edit(&text.raw().exact_text()?));
    }
    Some(edits.apply_to_request(request))
}

/// Whether it is reasoning that Anthropic signed, whose signature holds only after the same turns.
fn is_bound(block: &Block<'_>) -> bool {
    matches!(&block.content, Content::Reasoning(_, Some(it)) if it.signer == Api::Anthropic)
}

fn is_question(turn: &Turn<'_>) -> bool {
    turn.role == Role::User && !turn.has_result()
}

/// The turns to drop: whole exchanges before the last question, or else rounds of tool use after it.
fn oldest(turns: &[Turn<'_>]) -> Option<Range<usize>> {
    let first = turns.iter().position(|turn| turn.role != Role::System)?;
    // A conversation that opens with a result continues a stored one, which awaits that result.
    if turns[first].has_result() {
        return None;
    }
    let question = turns.iter().rposition(is_question)?;
    let starts_round = |at: &usize| {
        let before = turns[..*at].iter().rfind(|turn| turn.role != Role::System);
        before.is_some_and(Turn::has_result)
    };
    let (start, ends): (_, Vec<_>) = if question > first {
        let questions = (first + 1..=question).filter(|at| is_question(&turns[*at]));
        (first, questions.collect())
    } else {
        let answers = (question + 2..turns.len()).filter(|at| turns[*at].role == Role::Assistant);
        (question + 1, answers.filter(starts_round).collect())
    };

    let mut size_before = vec![0];
    let mut size = 0;
    for turn in turns {
        if turn.role != Role::System {
            size += turn.source.json().len();
        }
        size_before.push(size);
    }
    let distance_from_half = |end: &usize| size_before[*end].abs_diff(size / 2);
    Some(start..ends.into_iter().min_by_key(distance_from_half)?)
}
