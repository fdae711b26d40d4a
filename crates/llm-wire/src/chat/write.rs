//! Writes chat completions and their chunks.

use llm_core::Usage;

use crate::{
    Api, Finish, ToolCall,
    blocks::{Block, BlockKind, BlockWriter, Dialect, Head},
    json::{
        compose::{Member, NONE, NULL, WriteJson, WriteMembers, data, object},
        verbatim::Json,
    },
    signed,
};

const CHUNK: &str = "chat.completion.chunk";

pub(super) const DIALECT: Dialect = Dialect {
    answer_prefix: "chatcmpl-",
    call_prefix: "call_",
    accepts_call_id: |_| true,
    has_commentary: false,
    reads_last_block: false,
};

/// Writes one answer, whole or as chunks.
#[derive(Default)]
pub(super) struct Writer {
    /// Whether a stream ends with a chunk for the usage.
    includes_usage: bool,
    /// Whether the caller declared its tools as the older `functions`, and so reads `function_call`.
    uses_functions: bool,
    /// How many entries of `reasoning_details` have been written.
    details: usize,
    /// Gemini's signature, which its own compatible endpoint takes back on the next call.
    thought_signature: Option<String>,
    /// A model, and the text of its chunks up to the delta.
    opening: Option<(String, Vec<u8>)>,
}

impl Writer {
    pub(super) fn new(includes_usage: bool, uses_functions: bool) -> Self {
        Self {
            includes_usage,
            uses_functions,
            ..Self::default()
        }
    }

    pub(super) fn whole(mut self, head: &Head, blocks: &[Block]) -> Vec<u8> {
        let mut details = Vec::new();
        let mut calls = Vec::new();
        for block in blocks {
            details.extend(self.detail(block));
            if let BlockKind::Call(call) = &block.kind {
                calls.push(self.call(call, &block.text, object! {}));
            }
        }
        let joined = |kind: BlockKind| {
            let of_kind = blocks.iter().filter(|block| block.kind == kind);
            let text: String = of_kind.map(|block| &*block.text).collect();
            Some(text).filter(|text| !text.is_empty())
        };
        let refusal = joined(BlockKind::Refusal);
        let needs_content = calls.is_empty() && refusal.is_none();
        let function_call = calls.first().filter(|_| self.uses_functions);
        let has_tool_calls = !calls.is_empty() && !self.uses_functions;
        let message = object! {
            "role": "assistant",
            "content": joined(BlockKind::Text).or(needs_content.then(String::new)),
            "refusal": &refusal,
            ..joined(BlockKind::Reasoning).map(|text| Member("reasoning_content", text)),
            ..(!details.is_empty()).then_some(Member("reasoning_details", &details)),
            ..has_tool_calls.then_some(Member("tool_calls", &calls)),
            ..function_call.map(|call| Member("function_call", call)),
        };
        let choice = object! {
            "index": 0,
            "message": message,
            "logprobs": NULL,
            "finish_reason": self.finish_reason(head),
        };
        let completion = object! {
            ..envelope(head, "chat.completion"),
            "choices": [choice],
            ..head.usage.map(usage),
        };
        completion.to_json()
    }

    /// The entry of `reasoning_details` for a block that is signed.
    fn detail(&mut self, block: &Block) -> Option<Json<'static>> {
        let signature = block.signature.as_ref()?;
        // The SDK merges the entries of a stream by their index.
        let common =
            object! { "format": signed::format_of(signature.signer), "index": self.details };
        self.details += 1;
        if signature.signer == Api::Gemini {
            self.thought_signature = Some(signature.value.clone());
        }
        let value = &signature.value;
        Some(match signature.signer {
            Api::Anthropic if !signature.redacted => Json::of(object! {
                "type": signed::TEXT_DETAIL,
                "text": &block.text,
                "signature": value,
                ..common,
            }),
            Api::OpenAi => {
                let (id, data) = signed::openai_parts(signature);
                Json::of(
                    object! { "type": signed::ENCRYPTED_DETAIL, "id": id, "data": data, ..common },
                )
            }
            _ => Json::of(object! { "type": signed::ENCRYPTED_DETAIL, "data": value, ..common }),
        })
    }

    /// An entry of `tool_calls` that starts with the members `more`, or a `function_call`.
    fn call(&mut self, call: &ToolCall, text: &str, more: impl WriteMembers) -> Json<'static> {
        let (kind, input) = call_members(call);
        let function = object! { "name": &call.name, ..Member(input, text) };
        if self.uses_functions {
            return Json::of(function);
        }
        let google = |signature| Member("google", Member("thought_signature", signature));
        let extra_content = self.thought_signature.take().map(google);
        Json::of(object! {
            ..more,
            "id": &call.id,
            "type": kind,
            ..Member(kind, function),
            ..extra_content.map(|google| Member("extra_content", google)),
        })
    }

    fn finish_reason(&self, head: &Head) -> &'static str {
        match head.finish {
            Finish::Stop => "stop",
            Finish::ToolCalls if self.uses_functions => "function_call",
            Finish::ToolCalls => "tool_calls",
            Finish::Truncated => "length",
            Finish::Refused => "content_filter",
        }
    }

    /// Most of a chunk is the same as the last one's, so that is written once for each model that the stream names.
    fn chunk(
        &mut self,
        out: &mut Vec<u8>,
        head: &Head,
        delta: impl WriteJson,
        finish: Option<&str>,
    ) {
        self.opening.take_if(|(model, _)| *model != head.model);
        let (_, opening) = self.opening.get_or_insert_with(|| {
            let mut opening = b"data: ".to_vec();
            envelope(head, CHUNK).write(&mut opening);
            opening.pop();
            opening.extend_from_slice(br#","choices":[{"index":0,"delta":"#);
            (head.model.clone(), opening)
        });
        out.reserve(opening.len() + 128);
        out.extend_from_slice(opening);
        delta.write(out);
        out.extend_from_slice(br#","finish_reason":"#);
        finish.write(out);
        out.extend_from_slice(b"}]}\n\n");
    }

    fn call_chunk(&mut self, out: &mut Vec<u8>, head: &Head, call: impl WriteJson) {
        if self.uses_functions {
            self.chunk(out, head, Member("function_call", call), None);
        } else {
            self.chunk(out, head, Member("tool_calls", [call]), None);
        }
    }
}

impl BlockWriter for Writer {
    fn start(&mut self, head: &Head, out: &mut Vec<u8>) {
        let delta = object! { "role": "assistant", "content": "" };
        self.chunk(out, head, delta, None);
    }

    fn open(&mut self, head: &Head, block: &Block, out: &mut Vec<u8>) {
        if let BlockKind::Call(call) = &block.kind {
            let call = self.call(call, "", Member("index", call.index));
            self.call_chunk(out, head, call);
        }
    }

    fn grow(&mut self, head: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        let name = match &block.kind {
            BlockKind::Text | BlockKind::Commentary => "content",
            BlockKind::Refusal => "refusal",
            BlockKind::Reasoning => "reasoning_content",
            BlockKind::Call(_) if self.uses_functions => {
                return self.call_chunk(out, head, Member("arguments", more));
            }
            BlockKind::Call(call) => {
                let (kind, input) = call_members(call);
                let call = object! { "index": call.index, ..Member(kind, Member(input, more)) };
                return self.call_chunk(out, head, call);
            }
        };
        self.chunk(out, head, Member(name, more), None);
    }

    fn close(&mut self, head: &Head, block: Block, out: &mut Vec<u8>) {
        if let Some(detail) = self.detail(&block) {
            self.chunk(out, head, Member("reasoning_details", [detail]), None);
        }
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        self.chunk(out, head, object! {}, Some(self.finish_reason(head)));
        if let Some(tokens) = head.usage.filter(|_| self.includes_usage) {
            let chunk = object! { ..envelope(head, CHUNK), "choices": NONE, ..usage(tokens) };
            data(out, chunk);
        }
        out.extend_from_slice(b"data: [DONE]\n\n");
    }
}

/// The member that holds a call, and the one within it that holds the arguments.
fn call_members(call: &ToolCall) -> (&'static str, &'static str) {
    if call.freeform {
        ("custom", "input")
    } else {
        ("function", "arguments")
    }
}

fn envelope<'a>(head: &'a Head, kind: &'a str) -> impl WriteMembers {
    object! { "id": &head.id, "object": kind, "created": head.created, "model": &head.model }
}

fn usage(usage: Usage) -> impl WriteMembers {
    let prompt =
        object! { "cached_tokens": usage.cached_input, "cache_write_tokens": usage.cache_write };
    let tokens = object! {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total(),
        "prompt_tokens_details": prompt,
        "completion_tokens_details": Member("reasoning_tokens", usage.reasoning),
    };
    Member("usage", tokens)
}
