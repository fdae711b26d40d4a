//! Puts each tool result right after its call, as every API demands, and joins the turns of one role.

use std::collections::{BTreeSet, HashSet};

use crate::{
    conversation::{
        Block, Content, Role, ToolResult, Turn, format::RequestFormat, losses::Losses,
        target::Target,
    },
    json::verbatim::Text,
    models::facts::Facts,
};

pub(super) fn pair<'a>(
    turns: Vec<Turn<'a>>,
    format: &dyn RequestFormat,
    target: &Target<'_>,
) -> Vec<Turn<'a>> {
    let mut ids = CallIds::new(format, target.facts);
    let mut calls = OpenCalls::default();
    let mut paired = Vec::with_capacity(turns.len() + 1);
    let mut replies = Vec::new();
    for mut turn in join(turns) {
        if turn.role == Role::Assistant {
            calls.close(&mut replies, &mut paired, target.losses);
            calls.open(&mut turn, &mut ids);
            paired.push(turn);
        } else {
            replies.push(calls.take_results(turn, target.losses));
        }
    }
    calls.close(&mut replies, &mut paired, target.losses);
    join(paired)
}

/// Joins neighbours of one role, and drops turns that say nothing.
fn join(mut turns: Vec<Turn<'_>>) -> Vec<Turn<'_>> {
    let is_reasoning = |content: &Content<'_>| matches!(content, Content::Reasoning(..));
    turns.retain(|turn| !turn.blocks.is_empty());
    join_neighbours(&mut turns);
    turns.retain(|turn| !turn.contents().all(is_reasoning));
    join_neighbours(&mut turns);
    turns
}

fn join_neighbours(turns: &mut Vec<Turn<'_>>) {
    turns.dedup_by(|next, earlier| {
        let is_same_role = next.role == earlier.role;
        if is_same_role {
            earlier.blocks.append(&mut next.blocks);
        }
        is_same_role
    });
}

/// Gives each call an id that the route takes: its own if that is new and fit, or else nine letters and digits.
pub(super) struct CallIds<'f> {
    format: &'f dyn RequestFormat,
    needs_nine: bool,
    taken: HashSet<String>,
    made: u32,
}

impl<'f> CallIds<'f> {
    pub(super) fn new(format: &'f dyn RequestFormat, facts: &Facts<'_>) -> Self {
        Self {
            format,
            needs_nine: facts.rejects("any_call_id"),
            taken: HashSet::new(),
            made: 0,
        }
    }

    pub(super) fn assign<'a>(&mut self, own: &Text<'a>) -> Text<'a> {
        let id = own.escaped();
        let is_nine = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_fit =
            !id.is_empty() && self.format.takes_call_id(id) && (is_nine || !self.needs_nine);
        if is_fit && self.taken.insert(id.into()) {
            return own.clone();
        }
        loop {
            self.made += 1;
            let made = format!("c{:08}", self.made);
            if self.taken.insert(made.clone()) {
                return Text::new(&made);
            }
        }
    }
}

/// The calls of the model's latest turn, each with the result that it has got so far.
#[derive(Default)]
struct OpenCalls<'a> {
    calls: Vec<OpenCall<'a>>,
    /// The caller's id, which may be empty or repeated, and the position in `calls`.
    by_id: BTreeSet<(Text<'a>, usize)>,
    by_name: BTreeSet<(Text<'a>, usize)>,
}

struct OpenCall<'a> {
    id: Text<'a>,
    name: Text<'a>,
    result: Option<Block<'a>>,
}

impl<'a> OpenCalls<'a> {
    fn open(&mut self, turn: &mut Turn<'a>, ids: &mut CallIds<'_>) {
        for block in &mut turn.blocks {
            let Content::Call(call) = &mut block.content else {
                continue;
            };
            self.by_id.insert((call.id.clone(), self.calls.len()));
            self.by_name.insert((call.name.clone(), self.calls.len()));
            call.id = ids.assign(&call.id);
            self.calls.push(OpenCall {
                id: call.id.clone(),
                name: call.name.clone(),
                result: None,
            });
        }
    }

    /// The call that `result` answers. Gemini and the older `functions` tell it by name.
    fn find(&mut self, result: &ToolResult<'a>) -> Option<usize> {
        let first_open = |index: &mut BTreeSet<(Text<'a>, usize)>, key: &Text<'a>| loop {
            let all = (key.clone(), 0)..(key.clone(), usize::MAX);
            let first = index.range(all).next()?.clone();
            index.remove(&first);
            if self.calls[first.1].result.is_none() {
                return Some(first.1);
            }
        };
        let has_only_name = result.id.is_empty() && !result.name.is_empty();
        if !has_only_name && let Some(at) = first_open(&mut self.by_id, &result.id) {
            return Some(at);
        }
        first_open(&mut self.by_name, &result.name)
    }

    /// `turn` without the results of these calls. A result of any other call stays, as text.
    fn take_results(&mut self, turn: Turn<'a>, losses: &Losses) -> Turn<'a> {
        if !turn.has_result() {
            return turn;
        }
        let mut rest = Vec::new();
        for mut block in turn.blocks {
            let Content::Result(result) = &mut block.content else {
                rest.push(block);
                continue;
            };
            if let Some(at) = self.find(result) {
                let call = &mut self.calls[at];
                result.id = call.id.clone();
                result.name = call.name.clone();
                call.result = Some(block);
            } else {
                losses.stand_in("result_without_call");
                let outcome = if result.is_error { "error" } else { "result" };
                let label = format!("The {outcome} of an earlier tool call:");
                rest.push(Content::Text(Text::new(&label)).into());
                rest.append(&mut result.blocks);
            }
        }
        Turn::new(turn.role, rest)
    }

    /// Ends a round: adds the results of its calls to `paired`, and then the other `replies`.
    fn close(&mut self, replies: &mut Vec<Turn<'a>>, paired: &mut Vec<Turn<'a>>, losses: &Losses) {
        if !self.calls.is_empty() {
            let results = std::mem::take(self).into_results(losses);
            paired.push(Turn::new(Role::User, results));
        }
        paired.append(replies);
    }

    /// A result for each call, in the order of the calls.
    fn into_results(self, losses: &Losses) -> Vec<Block<'a>> {
        let result_of = |OpenCall { id, name, result }| {
            result.unwrap_or_else(|| {
                losses.stand_in("call_without_result");
                let text = Text::new("No result was recorded for this call.");
                let stand_in = ToolResult {
                    id,
                    name,
                    blocks: vec![Content::Text(text).into()],
                    is_error: true,
                };
                Content::Result(stand_in).into()
            })
        };
        self.calls.into_iter().map(result_of).collect()
    }
}
