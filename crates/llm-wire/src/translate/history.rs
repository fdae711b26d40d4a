//! Brings the turns of a conversation into the form that a route takes.
//!
//! What a turn becomes never depends on later turns, so a conversation that only grows still only grows. Prompt
//! caches and Anthropic's signatures rely on that.

use super::pairing;
use crate::{
    conversation::{
        BILLING_LINE, Block, Content, Conversation, File, Role, Turn, format::RequestFormat,
        losses::identifier, target::Target,
    },
    json::{Raw, verbatim::Text},
};

pub(super) fn arrange(
    conversation: &mut Conversation<'_>,
    format: &dyn RequestFormat,
    target: &mut Target<'_>,
) {
    let layout = format.layout();
    let keeps_system_turns = !layout.alternates && target.facts.accepts("system_turns");
    let mut turns = std::mem::take(&mut conversation.turns);
    let last_answer = turns.iter().rposition(|turn| turn.role == Role::Assistant);
    let ends_with_user = turns.last().is_some_and(|turn| turn.role == Role::User);
    let mut models_name = None;
    let mut has_begun = false;
    for (at, turn) in turns.iter_mut().enumerate() {
        // The model needs no name for its own words.
        let is_model = turn.role == Role::Assistant
            && *models_name.get_or_insert_with(|| turn.speaker.clone()) == turn.speaker;
        let place = Place {
            role: turn.role,
            is_last: Some(at) > last_answer,
            is_result: false,
        };
        if turn.role == Role::Assistant {
            join_pieces(&mut turn.blocks);
        }
        fit_blocks(&mut turn.blocks, place, format, target);
        if let Some(speaker) = turn.speaker.take().filter(|_| !is_model) {
            name_speaker(turn, &speaker);
        }
        has_begun |= turn.role != Role::System;
        if turn.role == Role::System && has_begun && !keeps_system_turns {
            say_as_user(turn);
        }
    }
    turns = pairing::pair(turns, format, target);

    let opening = usize::from(turns.first().is_some_and(|turn| turn.role == Role::System));
    match turns.last().map(|turn| turn.role) {
        Some(Role::System) if turns.len() == 1 && !ends_with_user => turns[0].role = Role::User,
        Some(Role::User) => {}
        Some(Role::System) if turns.len() > 1 => {}
        // Providers reject a turn with nothing in it.
        _ if ends_with_user => turns.push(Turn::saying(Role::User, "(No content)")),
        // One API goes on with that text, another starts anew, and a third rejects it.
        Some(_) => target
            .losses
            .refuse("a conversation that ends with the assistant's turn"),
        None => target.losses.refuse("a conversation with no turns"),
    }
    if layout.alternates
        && turns
            .get(opening)
            .is_some_and(|it| it.role == Role::Assistant)
    {
        turns.insert(
            opening,
            Turn::saying(Role::User, "(The conversation begins.)"),
        );
    }
    conversation.turns = turns;

    let tool_marks = conversation.tools.iter().map(|tool| tool.cache_mark);
    let has_marks = tool_marks
        .chain([conversation.cache_mark])
        .any(|it| it.is_some());
    if has_marks && !layout.has_cache_marks {
        target.losses.leave_out("cache_control");
    }
}

#[derive(Clone, Copy)]
struct Place {
    role: Role,
    /// Whether it comes after the model's last turn.
    is_last: bool,
    /// Whether it is within a tool's result.
    is_result: bool,
}

impl Place {
    /// Whether the user asks about it now, so that a stand-in would change the question.
    fn is_question(self) -> bool {
        self.is_last && !self.is_result
    }
}

fn fit_blocks(
    blocks: &mut Vec<Block<'_>>,
    place: Place,
    format: &dyn RequestFormat,
    target: &mut Target<'_>,
) {
    // Reasoning beside a signature belongs to the signer, though Gemini's comes apart from it.
    let is_signed = |block: &Block<'_>| matches!(block.content, Content::Reasoning(_, Some(_)));
    let has_signature = blocks.iter().any(is_signed);
    blocks.retain_mut(|block| {
        if block.cache_mark.is_some() && !format.layout().has_cache_marks {
            target.losses.leave_out("cache_control");
        }
        match &mut block.content {
            Content::Text(text) if place.role == Role::System => remove_billing_line(text, target),
            Content::Text(_) => {}
            Content::File(file) => {
                if let Some(text) = file_as_text(file, place, format, target) {
                    block.content = Content::Text(text);
                }
            }
            Content::Reasoning(_, None) if has_signature => return false,
            Content::Reasoning(_, signature) => {
                let signer = signature.as_ref().map(|it| it.signer);
                let parameter = signer.map_or("reasoning_content", |_| "signature");
                let is_kept = place.role == Role::Assistant
                    && format.takes_reasoning(signer, target.facts)
                    && target.tries(parameter);
                if !is_kept {
                    target.losses.stand_in("reasoning");
                }
                return is_kept;
            }
            Content::Call(_) if place.role == Role::Assistant => {}
            Content::Result(result) if place.role == Role::User => {
                let place = Place {
                    is_result: true,
                    ..place
                };
                fit_blocks(&mut result.blocks, place, format, target);
            }
            Content::Call(_) | Content::Result(_) => {
                target
                    .losses
                    .refuse("a tool call or result in a turn of the other `role`");
            }
            Content::Unknown(kind, _) if place.is_question() => {
                target
                    .losses
                    .refuse(format_args!("content of the type `{kind}`"));
            }
            Content::Record(kind, json) | Content::Unknown(kind, json) => {
                target.losses.stand_in(kind);
                block.content = Content::Text(retell(*json));
            }
        }
        // Anthropic and Gemini reject a text with nothing in it.
        !block.text().is_some_and(Text::is_blank)
    });
}

/// An answer's text is split at citations and stream chunks, even within a word.
fn join_pieces(blocks: &mut Vec<Block<'_>>) {
    blocks.dedup_by(|next, earlier| match (&mut earlier.content, next.text()) {
        (Content::Text(text), Some(more)) => {
            text.push(more.escaped());
            earlier.cache_mark = next.cache_mark.or(earlier.cache_mark);
            true
        }
        _ => false,
    });
}

fn remove_billing_line(text: &mut Text<'_>, target: &Target<'_>) {
    if text.escaped().starts_with(BILLING_LINE) {
        let whole = text.decode();
        let rest = Text::new(whole.split_once('\n').map_or("", |(_, rest)| rest));
        *text = rest;
        target.losses.stand_in(BILLING_LINE);
    }
}

/// The text that stands for a file; `None` if the route takes the file itself.
fn file_as_text(
    file: &File<'_>,
    place: Place,
    format: &dyn RequestFormat,
    target: &Target<'_>,
) -> Option<Text<'static>> {
    if let Some(text) = file.text() {
        let title = file.name.as_ref().map_or("", Text::escaped);
        let gap = if title.is_empty() { "" } else { "\\n\\n" };
        return Some(Text::concat(&[title, gap, text.escaped()]));
    }
    let is_taken = file.is_portable() && format.takes_file(file) && !target.facts.rejects("files");
    if place.role == Role::User && is_taken {
        return None;
    }
    let kind = file.media_type.replace('/', ".").replace(".*", "");
    let kind = identifier(&kind);
    let origin = if file.is_inline() { "" } else { " at this URL" };
    if place.is_question() {
        target
            .losses
            .refuse(format_args!("a file of the type `{kind}`{origin}"));
    }
    target.losses.stand_in(format_args!("file:{kind}"));
    Some(Text::new(&format!(
        "[A file of the type {kind}, which cannot be shown here]"
    )))
}

/// JSON as text for the model, without the tokens and encoded files that only its maker can read.
fn retell(json: Raw<'_>) -> Text<'static> {
    Text::of_json(json, |text| {
        let is_opaque = text.len() > 256 && text.bytes().all(|byte| byte.is_ascii_graphic());
        if is_opaque && !text.starts_with(['{', '[']) {
            "…"
        } else {
            text
        }
    })
}

fn name_speaker(turn: &mut Turn<'_>, speaker: &Text<'_>) {
    match turn.blocks.first_mut().map(|block| &mut block.content) {
        Some(Content::Text(text)) => {
            *text = Text::concat(&[speaker.escaped(), ": ", text.escaped()])
        }
        _ => {
            let label = Text::concat(&[speaker.escaped(), ":"]);
            turn.blocks.insert(0, Content::Text(label).into());
        }
    }
}

/// Most routes take a system prompt only at the start. Moving a later one there would change the prefix.
fn say_as_user(turn: &mut Turn<'_>) {
    turn.role = Role::User;
    for block in &mut turn.blocks {
        if let Content::Text(text) = &mut block.content {
            *text = Text::concat(&["<system>\\n", text.escaped(), "\\n</system>"]);
        }
    }
}
