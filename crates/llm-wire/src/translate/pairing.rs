//! Puts each tool result right after its call, as every API demands, and joins the turns of one role.

use std::collections::{HashMap, HashSet, VecDeque};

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
    let mut paired = Vec::new();
    let mut turns = join(turns).into_iter().peekable();
    loop {
        let mut replies = Vec::new();
        while let Some(turn) = turns.next_if(|turn| turn.role != Role::Assistant) {
            replies.push(calls.take_results(turn, target.losses));
        }
        paired.push(Turn::new(Role::User, calls.into_results(target.losses)));
        paired.extend(replies);
        let Some(mut answer) = turns.next() else {
            return join(paired);
        };
        calls = OpenCalls::of(&mut answer, &mut ids);
        paired.push(answer);
    }
}

/// Joins neighbours of one role, and drops turns that say nothing.
fn join(turns: Vec<Turn<'_>>) -> Vec<Turn<'_>> {
    let says_nothing = |turn: &mut Turn<'_>| {
        turn.contents()
            .all(|content| matches!(content, Content::Reasoning(..)))
    };
    let mut joined: Vec<Turn<'_>> = Vec::new();
    for turn in turns.into_iter().filter(|turn| !turn.blocks.is_empty()) {
        joined.pop_if(|last| last.role != turn.role && says_nothing(last));
        match joined.last_mut() {
            Some(last) if last.role == turn.role => last.blocks.extend(turn.blocks),
            _ => joined.push(turn),
        }
    }
    joined.pop_if(says_nothing);
    joined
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
    /// Positions in `calls` by the caller's id, which may be empty or repeated.
    by_id: HashMap<Text<'a>, VecDeque<usize>>,
    by_name: HashMap<Text<'a>, VecDeque<usize>>,
}

struct OpenCall<'a> {
    id: Text<'a>,
    name: Text<'a>,
    result: Option<Block<'a>>,
}

impl<'a> OpenCalls<'a> {
    fn of(turn: &mut Turn<'a>, ids: &mut CallIds<'_>) -> Self {
        let mut open = Self::default();
        for block in &mut turn.blocks {
            let Content::Call(call) = &mut block.content else {
                continue;
            };
            let at = open.calls.len();
            open.by_id.entry(call.id.clone()).or_default().push_back(at);
            open.by_name
                .entry(call.name.clone())
                .or_default()
                .push_back(at);
            call.id = ids.assign(&call.id);
            open.calls.push(OpenCall {
                id: call.id.clone(),
                name: call.name.clone(),
                result: None,
            });
        }
        open
    }

    /// The call that `result` answers. Gemini and the older `functions` tell it by name.
    fn find(&mut self, result: &ToolResult<'a>) -> Option<usize> {
        let calls = &self.calls;
        let first_open = |queue: Option<&mut VecDeque<usize>>| {
            let queue = queue?;
            std::iter::from_fn(|| queue.pop_front()).find(|at| calls[*at].result.is_none())
        };
        let has_only_name = result.id.is_empty() && !result.name.is_empty();
        let by_id = self.by_id.get_mut(&result.id).filter(|_| !has_only_name);
        first_open(by_id).or_else(|| first_open(self.by_name.get_mut(&result.name)))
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
