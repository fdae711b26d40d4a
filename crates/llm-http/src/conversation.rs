//! Edits to the conversation in a request. What an edit does not touch keeps its bytes.

use std::{borrow::Cow, ops::Range};

use llm_wire::{
    Answer, Wire,
    json::{self, Raw},
    turn::{self, Role, Turn},
};

use crate::{Request, address::relocate};

pub(crate) const CONTINUE: &str =
    "Your answer was cut off. Continue from exactly where it stopped, repeating nothing.";

impl Request {
    /// This conversation, then `answer` as the model's turn, then `user_text` as the user's.
    ///
    /// Tool calls are retold as text. As calls, providers would demand their results, their signatures and
    /// well-formed arguments, which a faulty answer may lack.
    pub fn followed_by(&self, answer: &Answer, user_text: &str) -> Option<Self> {
        let calls = answer
            .choices
            .iter()
            .take(1)
            .flat_map(|choice| choice.tool_calls());
        let calls = calls.map(|call| {
            format!(
                "\n(Called the tool `{}` with {})",
                call.name,
                call.arguments_json()
            )
        });
        let said = answer.text().into_owned() + &calls.collect::<String>();
        // Providers turn an empty turn away.
        self.with_exchange(
            Some(said.trim())
                .filter(|said| !said.is_empty())
                .unwrap_or("(No answer)"),
            user_text,
        )
    }

    /// Asks for the rest of an answer that broke off after `partial_text`.
    ///
    /// It ends with a user turn, since new Anthropic models refuse a final assistant turn.
    pub fn continuing(&self, partial_text: &str) -> Option<Self> {
        match partial_text.trim_start().is_empty() {
            true => self.turns().map(|_| self.clone()),
            false => self.with_exchange(partial_text, CONTINUE),
        }
    }

    /// This request without about the older half of its turns; `None` if none can go.
    ///
    /// System prompts and the last user turn stay, and a tool call stays or goes with its result. Reasoning
    /// that Anthropic signed goes too, since its signature holds only after the same turns.
    pub fn without_oldest_turns(&self) -> Option<Self> {
        let turns = self.turns()?;
        let dropped = oldest(&turns)?;
        let kept = turns
            .iter()
            .enumerate()
            .filter(|(at, turn)| turn.role == Role::System || !dropped.contains(at));
        self.with_turns(kept.filter_map(|(_, turn)| turn.without_bound_reasoning()))
    }

    /// The text of the last turn, and this request with that text left blank.
    ///
    /// `None` unless that turn is the user's and the whole conversation is text, with no image, file or tool
    /// result.
    pub fn last_question(&self) -> Option<(String, Self)> {
        let turns = self.turns()?;
        let last = turns
            .last()
            .filter(|last| last.role == Role::User && !last.texts.is_empty())?;
        if turns
            .iter()
            .any(|turn| turn.has_more || turn.role == Role::ToolResult)
        {
            return None;
        }
        let mut texts = Vec::new();
        let blanked = self.with_texts(&last.texts, |text| {
            texts.push(text.to_owned());
            String::new()
        })?;
        Some((texts.join("\n"), blanked))
    }

    /// This request with each text of the user's turns replaced by what `edit` makes of it.
    pub fn map_user_text(&self, edit: impl FnMut(&str) -> String) -> Option<Self> {
        let users = self
            .turns()?
            .into_iter()
            .filter(|turn| turn.role == Role::User);
        self.with_texts(&users.flat_map(|turn| turn.texts).collect::<Vec<_>>(), edit)
    }

    /// The same request, asking for a whole answer and saying nothing about streams.
    pub fn without_stream_flags(&self) -> Self {
        const FLAGS: [&str; 2] = ["stream", "stream_options"];
        match self.wire() {
            Some(Wire::Gemini) => self.at_whole_answer_path(),
            Some(_) => {
                let has_flag =
                    |(name, _): (&[u8], _)| FLAGS.iter().any(|flag| flag.as_bytes() == name);
                self.json()
                    .ok()
                    .filter(|json| json.members().any(has_flag))
                    .cloned()
                    .map(|mut json| {
                        FLAGS.iter().for_each(|flag| json.remove(flag));
                        self.with_json(json)
                    })
            }
            _ => None,
        }
        .unwrap_or_else(|| self.clone())
    }

    fn at_whole_answer_path(&self) -> Option<Self> {
        let target = llm_wire::whole_answer_target(self.uri())?;
        let mut request = self.clone();
        request.parts_mut().uri = relocate(self.uri(), &target).ok()?;
        Some(request)
    }

    fn turns(&self) -> Option<Vec<Turn<'_>>> {
        let turns = self.wire()?.turns(self.json().ok()?);
        (!turns.is_empty()).then(|| turns.into_iter().map(Turn::of).collect())
    }

    fn with_exchange(&self, models: &str, users: &str) -> Option<Self> {
        let wire = self.wire()?;
        let earlier = self
            .turns()?
            .into_iter()
            .map(|turn| match turn.json.starts_with('"') {
                // Responses takes a bare string as the whole input, but not as one item of it.
                true => format!(r#"{{"role":"user","content":{}}}"#, turn.json).into(),
                false => turn.json.into(),
            });
        let added = [
            wire.write_turn(Role::Assistant, models),
            wire.write_turn(Role::User, users),
        ];
        self.with_turns(earlier.chain(added.map(Cow::Owned)))
    }

    fn with_turns<'a>(&self, turns: impl Iterator<Item = Cow<'a, str>>) -> Option<Self> {
        self.with_turns_json(turn::list(turns).into())
    }

    /// Replaces `texts`, which are strings within the turns' own bytes, in order.
    fn with_texts(&self, texts: &[Raw<'_>], mut edit: impl FnMut(&str) -> String) -> Option<Self> {
        let all = self.json().ok()?.raw(self.wire()?.turns_member()?)?;
        let (mut out, mut copied) = (Vec::with_capacity(all.len()), 0);
        for text in texts {
            let start = text.json().as_ptr().addr() - all.as_ptr().addr();
            out.extend_from_slice(&all[copied..start]);
            json::write_string(&mut out, edit(&text.exact_text()?));
            copied = start + text.json().len();
        }
        out.extend_from_slice(&all[copied..]);
        self.with_turns_json(out)
    }

    fn with_turns_json(&self, turns: Vec<u8>) -> Option<Self> {
        let mut json = self.json().ok()?.clone();
        json.set_raw(self.wire()?.turns_member()?, turns.into());
        Some(self.with_json(json))
    }
}

/// The turns to drop: whole exchanges before the last user turn, or else rounds of tool use after it.
fn oldest(turns: &[Turn<'_>]) -> Option<Range<usize>> {
    let role = |at: usize| turns[at].role;
    // A conversation that opens with a result continues a stored one, which awaits that result.
    let first = turns
        .iter()
        .position(|turn| turn.role != Role::System)
        .filter(|at| role(*at) != Role::ToolResult)?;
    let question = turns.iter().rposition(|turn| turn.role == Role::User)?;
    let (start, ends): (_, Vec<_>) = if question > first {
        (
            first,
            (first + 1..=question)
                .filter(|at| role(*at) == Role::User)
                .collect(),
        )
    } else {
        let starts_round =
            |at: &usize| role(*at) == Role::Assistant && role(at - 1) == Role::ToolResult;
        (
            question + 1,
            (question + 2..turns.len()).filter(starts_round).collect(),
        )
    };
    let sizes = turns.iter().scan(0, |sum, turn| {
        *sum += if turn.role == Role::System {
            0
        } else {
            turn.json.len()
        };
        Some(*sum)
    });
    let size_through: Vec<_> = sizes.collect();
    let half = size_through.last()? / 2;
    Some(
        start
            ..ends
                .into_iter()
                .min_by_key(|end| size_through[end - 1].abs_diff(half))?,
    )
}
