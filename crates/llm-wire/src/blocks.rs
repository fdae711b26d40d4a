//! Turns the pieces of an answer into blocks that open, grow and close one after another. Every writer, whole
//! or streamed, works from these, so that a stream adds up to the whole answer.

use std::{collections::HashSet, time::SystemTime};

use llm_core::Usage;
use serde_json::value::RawValue;

use crate::{
    Answer, Choice, Finish, Part, RequestView, Signature, answer::Delta, format::StreamWriter,
};

/// What is said about an answer as a whole.
pub(crate) struct Head {
    /// Never empty.
    pub(crate) id: String,
    pub(crate) model: String,
    pub(crate) created: u64,
    pub(crate) usage: Option<Usage>,
    pub(crate) finish: Finish,
    /// Whether the model declined in words, whatever the finish reason.
    pub(crate) declines: bool,
}

#[derive(Clone)]
pub(crate) struct Block {
    /// Its position among the answer's blocks.
    pub(crate) index: usize,
    pub(crate) kind: BlockKind,
    /// The text or the arguments so far.
    pub(crate) text: String,
    /// The seal on reasoning. One that is not `redacted` may come only just before the block closes.
    pub(crate) signature: Option<Signature>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum BlockKind {
    Text,
    Refusal,
    Reasoning,
    Call(Call),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Call {
    /// Its position among the answer's calls.
    pub(crate) position: usize,
    /// Unique in the answer, and acceptable to the wire.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) freeform: bool,
}

impl Block {
    /// A call's arguments, if they are a whole JSON object.
    pub(crate) fn arguments(&self) -> Option<&RawValue> {
        let text = self.text.trim();
        (text.starts_with('{') && text.ends_with('}')).then(|| serde_json::from_str(text).ok())?
    }
}

/// How a wire names things.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    pub(crate) answer_prefix: &'static str,
    pub(crate) call_prefix: &'static str,
    pub(crate) accepts_call_id: fn(&str) -> bool,
}

/// One wire's events.
pub(crate) trait BlockWriter: Send + Sync {
    fn start(&mut self, _head: &Head, _out: &mut Vec<u8>) {}

    fn open(&mut self, _head: &Head, _block: &Block, _out: &mut Vec<u8>) {}

    fn grow(&mut self, _head: &Head, _block: &Block, _more: &str, _out: &mut Vec<u8>) {}

    fn close(&mut self, head: &Head, block: Block, out: &mut Vec<u8>);

    fn finish(&mut self, _head: &Head, _out: &mut Vec<u8>) {}

    /// Leaves out an event that carries only usage.
    fn hide_usage(&mut self) {}
}

impl BlockWriter for Vec<Block> {
    fn close(&mut self, _: &Head, block: Block, _: &mut Vec<u8>) {
        self.push(block);
    }
}

/// All of `answer`, for a whole body.
pub(crate) fn of_answer(
    request: &RequestView<'_>,
    answer: &Answer,
    naming: Naming,
) -> (Head, Vec<Block>) {
    let (mut blocks, nowhere) = (Blocks::new(request, naming, Vec::new()), &mut Vec::new());
    answer.replay(|delta| blocks.write(delta, nowhere));
    blocks.finish(answer, nowhere);
    (blocks.head, blocks.writer)
}

pub(crate) struct Blocks<W> {
    writer: W,
    naming: Naming,
    head: Head,
    started: bool,
    open: Option<Block>,
    count: usize,
    call_ids: HashSet<String>,
    /// Set when other content arrives while a call's arguments are unfinished. That call stays open to the
    /// end, and the rest follows it then.
    interleaved: bool,
}

impl<W: BlockWriter> Blocks<W> {
    pub(crate) fn new(request: &RequestView<'_>, naming: Naming, writer: W) -> Self {
        let head = Head {
            id: String::new(),
            model: request.model().unwrap_or_default(),
            created: SystemTime::UNIX_EPOCH
                .elapsed()
                .map_or(0, |since| since.as_secs()),
            usage: None,
            finish: Finish::Stop,
            declines: false,
        };
        Self {
            writer,
            naming,
            head,
            started: false,
            open: None,
            count: 0,
            call_ids: HashSet::new(),
            interleaved: false,
        }
    }

    fn start(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.started, true) {
            if self.head.id.is_empty() {
                self.head.id = fresh_id(self.naming.answer_prefix);
            }
            self.writer.start(&self.head, out);
        }
    }

    fn open_call(&self) -> Option<&Call> {
        if let BlockKind::Call(call) = &self.open.as_ref()?.kind {
            Some(call)
        } else {
            None
        }
    }

    fn begin(&mut self, kind: BlockKind, signature: Option<Signature>, out: &mut Vec<u8>) {
        self.start(out);
        self.close(out);
        let block = Block {
            index: self.count,
            kind,
            text: String::new(),
            signature,
        };
        self.count += 1;
        self.writer.open(&self.head, self.open.insert(block), out);
    }

    fn grow(&mut self, more: &str, out: &mut Vec<u8>) {
        if let Some(block) = &mut self.open {
            block.text.push_str(more);
            self.writer.grow(&self.head, block, more, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        let is_blank = self
            .open
            .as_ref()
            .is_some_and(|block| block.text.trim_start().is_empty());
        if is_blank && self.open_call().is_some_and(|call| !call.freeform) {
            self.grow("{}", out);
        }
        if let Some(block) = self.open.take() {
            self.writer.close(&self.head, block, out);
        }
    }

    fn say(&mut self, kind: BlockKind, text: &str, out: &mut Vec<u8>) {
        if self.open.as_ref().is_none_or(|block| block.kind != kind) {
            self.begin(kind, None, out);
        }
        self.grow(text, out);
    }

    fn sign(&mut self, signature: &Signature, out: &mut Vec<u8>) {
        match &mut self.open {
            Some(block) if block.kind == BlockKind::Reasoning && !signature.redacted => {
                block.signature = Some(signature.clone());
            }
            _ => self.begin(BlockKind::Reasoning, Some(signature.clone()), out),
        }
        self.close(out);
    }

    fn call(&mut self, position: usize, id: &str, name: &str, freeform: bool, out: &mut Vec<u8>) {
        let keeps_id =
            !id.is_empty() && (self.naming.accepts_call_id)(id) && self.call_ids.insert(id.into());
        let id = if keeps_id {
            id.into()
        } else {
            fresh_id(self.naming.call_prefix)
        };
        self.begin(
            BlockKind::Call(Call {
                position,
                id,
                name: name.into(),
                freeform,
            }),
            None,
            out,
        );
    }

    fn put(&mut self, delta: &Delta<'_>, out: &mut Vec<u8>) {
        match *delta {
            Delta::Text(text) if !text.is_empty() => self.say(BlockKind::Text, text, out),
            Delta::Refusal(text) if !text.is_empty() => self.say(BlockKind::Refusal, text, out),
            Delta::Reasoning(text) if !text.is_empty() => self.say(BlockKind::Reasoning, text, out),
            Delta::Signature(ref signature) => self.sign(signature, out),
            Delta::ToolCall {
                key,
                id,
                name,
                freeform,
            } => self.call(key.unwrap_or(0), id, name, freeform, out),
            Delta::Arguments { key, text } if key == self.open_call().map(|call| call.position) => {
                self.grow(text, out);
            }
            _ => {}
        }
    }
}

impl<W: BlockWriter> StreamWriter for Blocks<W> {
    fn write(&mut self, delta: &Delta<'_>, out: &mut Vec<u8>) {
        match *delta {
            Delta::Id(id) if !self.started => id.clone_into(&mut self.head.id),
            Delta::Model(model) if !model.is_empty() => model.clone_into(&mut self.head.model),
            Delta::Usage(usage) => self.head.usage = Some(usage),
            Delta::Arguments { .. } => self.put(delta, out),
            Delta::Text(_)
            | Delta::Refusal(_)
            | Delta::Reasoning(_)
            | Delta::Signature(_)
            | Delta::ToolCall { .. } => {
                let unfinished = |block: &Block| {
                    matches!(block.kind, BlockKind::Call(_)) && block.arguments().is_none()
                };
                self.interleaved = self.interleaved || self.open.as_ref().is_some_and(unfinished);
                if !self.interleaved {
                    self.put(delta, out);
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        let choice = answer.choices.first();
        let parts = choice.map_or(&[][..], |choice| &choice.parts);
        if let Some(position) = self
            .open_call()
            .filter(|_| self.interleaved)
            .map(|call| call.position)
        {
            let is_open =
                |part: &Part| matches!(part, Part::ToolCall(call) if call.position == position);
            for part in parts.iter().skip_while(|part| !is_open(part)).skip(1) {
                part.replay(|delta| self.put(delta, out));
            }
        }
        self.head.usage = answer.usage;
        self.head.declines = choice.is_some_and(Choice::is_refusal);
        self.head.finish = match choice
            .and_then(|choice| choice.finish)
            .unwrap_or(Finish::Stop)
        {
            Finish::Stop if parts.iter().any(|part| matches!(part, Part::ToolCall(_))) => {
                Finish::ToolCalls
            }
            finish => finish,
        };
        self.start(out);
        self.close(out);
        self.writer.finish(&self.head, out);
    }

    fn hide_usage(&mut self) {
        self.writer.hide_usage();
    }
}

pub(crate) fn fresh_id(prefix: &str) -> String {
    prefix
        .chars()
        .chain(std::iter::repeat_with(fastrand::alphanumeric).take(24))
        .collect()
}
