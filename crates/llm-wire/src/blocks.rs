//! Turns an answer into blocks that open, grow and close one after another.
//!
//! Every wire's writer works from these, whole or streamed, so that a stream adds up to the whole answer.

use std::{collections::HashSet, time::SystemTime};

use llm_core::{Failure, Usage};
use serde_json::value::RawValue;

use crate::{
    Answer, Api, Finish, Signature, ToolCall,
    answer::{Cursor, Piece, untranslatable},
    json::verbatim::Json,
};

/// What is said about an answer as a whole.
pub(crate) struct Head {
    /// Never empty, once the first block has opened.
    pub(crate) id: String,
    pub(crate) model: String,
    pub(crate) created: u64,
    pub(crate) usage: Option<Usage>,
    pub(crate) finish: Finish,
    pub(crate) stop_sequence: Option<String>,
    /// Whether the model declined, by its finish reason or only in words.
    pub(crate) is_refusal: bool,
}

pub(crate) struct Block {
    /// Its position among the answer's blocks.
    pub(crate) index: usize,
    pub(crate) kind: BlockKind,
    /// The text or the arguments so far.
    pub(crate) text: String,
    /// The signature on reasoning. One that is not `redacted` may come only just before the block closes.
    pub(crate) signature: Option<Signature>,
}

#[derive(PartialEq)]
pub(crate) enum BlockKind {
    Text,
    Commentary,
    Refusal,
    Reasoning,
    /// A call whose id is unique and acceptable to the wire, and whose `index` counts the answer's calls.
    Call(ToolCall),
}

impl Block {
    /// A call's arguments, if they are a whole JSON object.
    pub(crate) fn arguments(&self) -> Option<Json<'static>> {
        let text = self.text.trim();
        let object: &RawValue = serde_json::from_str(text)
            .ok()
            .filter(|_| text.starts_with('{'))?;
        // A line break between two tokens would split the event that holds them.
        let one_line = object.get().replace(['\r', '\n'], " ");
        Some(Json::Written(one_line.into()))
    }

    /// Whether it is a call whose JSON arguments are incomplete.
    pub(crate) fn is_broken_call(&self) -> bool {
        matches!(&self.kind, BlockKind::Call(call) if !call.freeform) && self.arguments().is_none()
    }
}

/// The rules of a wire that are the same for whole answers and streams.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub(crate) answer_prefix: &'static str,
    pub(crate) call_prefix: &'static str,
    pub(crate) accepts_call_id: fn(&str) -> bool,
    /// Whether commentary has a form of its own.
    pub(crate) has_commentary: bool,
    /// Whether clients take the last block for the answer, so that an empty one must not follow the text.
    pub(crate) reads_last_block: bool,
}

/// Writes one wire's form of the blocks.
pub(crate) trait BlockWriter: Send + Sync {
    fn start(&mut self, _head: &Head, _out: &mut Vec<u8>) {}

    fn open(&mut self, _head: &Head, _block: &Block, _out: &mut Vec<u8>) {}

    fn grow(&mut self, _head: &Head, _block: &Block, _more: &str, _out: &mut Vec<u8>) {}

    fn close(&mut self, head: &Head, block: Block, out: &mut Vec<u8>);

    fn finish(&mut self, _head: &Head, _out: &mut Vec<u8>) {}
}

/// Collects the blocks for a whole body.
impl BlockWriter for Vec<Block> {
    fn close(&mut self, _: &Head, block: Block, _: &mut Vec<u8>) {
        self.push(block);
    }
}

/// Feeds a growing answer to a [`BlockWriter`].
pub(crate) struct Blocks<W: ?Sized> {
    pub(crate) writer: Box<W>,
    pub(crate) head: Head,
    dialect: Dialect,
    /// Whether the caller will parse the text, so that commentary must stay out of it.
    wants_json: bool,
    cursor: Cursor,
    has_started: bool,
    open: Option<Block>,
    /// Gemini's signature after text, which is written only if more content follows it.
    trailing_signature: Option<Signature>,
    blocks: usize,
    call_ids: HashSet<String>,
}

impl<W: BlockWriter + ?Sized> Blocks<W> {
    /// `model` is the one that was asked for, which stands in if the answer names none.
    pub(crate) fn new(writer: Box<W>, dialect: Dialect, model: String, wants_json: bool) -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let head = Head {
            id: String::new(),
            model,
            created: since_epoch.as_secs(),
            usage: None,
            finish: Finish::Stop,
            stop_sequence: None,
            is_refusal: false,
        };
        Self {
            writer,
            head,
            dialect,
            wants_json,
            cursor: Cursor::default(),
            has_started: false,
            open: None,
            trailing_signature: None,
            blocks: 0,
            call_ids: HashSet::new(),
        }
    }

    /// Writes the next piece of `answer`. Returns whether there was one.
    pub(crate) fn write_next(
        &mut self,
        answer: &Answer,
        has_ended: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool, Failure> {
        if answer.choices.len() > 1 {
            return Err(untranslatable());
        }
        let Some(piece) = self.cursor.next(answer, has_ended)? else {
            return Ok(false);
        };
        self.start(answer, out);
        if let Some(signature) = self.trailing_signature.take() {
            self.sign(signature, out);
        }
        match piece {
            Piece::Text(text) => self.write_text(BlockKind::Text, text, out),
            Piece::Commentary(text) => self.write_text(self.commentary_kind(), text, out),
            Piece::Refusal(text) => self.write_text(BlockKind::Refusal, text, out),
            Piece::Reasoning(text) => self.write_text(BlockKind::Reasoning, text, out),
            Piece::Signature(signature) if self.may_hide_text(signature) => {
                self.trailing_signature = Some(signature.clone());
            }
            Piece::Signature(signature) => self.sign(signature.clone(), out),
            Piece::CallStart(call) => self.open_call(call, out),
            Piece::Arguments(more) => self.grow(more, out),
            Piece::CallEnd(_) | Piece::CallCut => self.close(out),
            Piece::Other => return Err(untranslatable()),
        }
        Ok(true)
    }

    /// Writes the ending of `answer`, once all its pieces are written.
    pub(crate) fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        if let Some(choice) = answer.choices.first() {
            self.head.is_refusal = choice.is_refusal();
            self.head.stop_sequence.clone_from(&choice.stop_sequence);
            self.head.finish = match choice.finish.unwrap_or(Finish::Stop) {
                Finish::Stop if choice.calls_tool() => Finish::ToolCalls,
                finish => finish,
            };
        }
        self.start(answer, out);
        self.close(out);
        self.writer.finish(&self.head, out);
    }

    /// Brings the head up to date, and writes the opening if that is still to do.
    fn start(&mut self, answer: &Answer, out: &mut Vec<u8>) {
        self.head.usage = answer.usage;
        if !answer.model.is_empty() && answer.model != self.head.model {
            self.head.model.clone_from(&answer.model);
        }
        if std::mem::replace(&mut self.has_started, true) {
            return;
        }
        self.head.id = match &*answer.id {
            "" => fresh_id(self.dialect.answer_prefix),
            id => id.into(),
        };
        self.writer.start(&self.head, out);
    }

    fn commentary_kind(&self) -> BlockKind {
        if self.dialect.has_commentary {
            BlockKind::Commentary
        } else if self.wants_json {
            BlockKind::Reasoning
        } else {
            BlockKind::Text
        }
    }

    /// Whether a block for `signature` could become the last one and so hide the text. Gemini does not ask for a
    /// signature back unless a call follows it.
    fn may_hide_text(&self, signature: &Signature) -> bool {
        self.dialect.reads_last_block
            && signature.signer == Api::Gemini
            && self
                .open
                .as_ref()
                .is_some_and(|it| it.kind == BlockKind::Text)
    }

    fn open(&mut self, kind: BlockKind, signature: Option<Signature>, out: &mut Vec<u8>) {
        self.close(out);
        let block = Block {
            index: self.blocks,
            kind,
            text: String::new(),
            signature,
        };
        self.blocks += 1;
        self.writer.open(&self.head, self.open.insert(block), out);
    }

    fn grow(&mut self, more: &str, out: &mut Vec<u8>) {
        if let Some(block) = &mut self.open {
            block.text.push_str(more);
            self.writer.grow(&self.head, block, more, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        if let Some(block) = self.open.take() {
            self.writer.close(&self.head, block, out);
        }
    }

    fn write_text(&mut self, kind: BlockKind, text: &str, out: &mut Vec<u8>) {
        if self.open.as_ref().is_none_or(|block| block.kind != kind) {
            self.open(kind, None, out);
        }
        self.grow(text, out);
    }

    fn sign(&mut self, signature: Signature, out: &mut Vec<u8>) {
        match &mut self.open {
            Some(block) if block.kind == BlockKind::Reasoning && !signature.redacted => {
                block.signature = Some(signature);
            }
            _ => self.open(BlockKind::Reasoning, Some(signature), out),
        }
        self.close(out);
    }

    fn open_call(&mut self, call: &ToolCall, out: &mut Vec<u8>) {
        let keeps_id = !call.id.is_empty()
            && (self.dialect.accepts_call_id)(&call.id)
            && !self.call_ids.contains(&call.id);
        let id = if keeps_id {
            call.id.clone()
        } else {
            fresh_id(self.dialect.call_prefix)
        };
        let index = Some(self.call_ids.len());
        self.call_ids.insert(id.clone());
        let call = ToolCall {
            id,
            index,
            ..call.clone()
        };
        self.open(BlockKind::Call(call), None, out);
    }
}

pub(crate) fn fresh_id(prefix: &str) -> String {
    let random = std::iter::repeat_with(fastrand::alphanumeric).take(24);
    prefix.chars().chain(random).collect()
}
