use llm_core::Usage;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Answer, Api, Finish, RequestView,
    blocks::{self, Block, BlockKind, BlockWriter, Blocks, Call, Head, Naming},
    compose::{Member, NONE, NULL, data, erased, object},
    format::StreamWriter,
    json, signed,
};

const NAMING: Naming = Naming {
    answer_prefix: "chatcmpl-",
    call_prefix: "call_",
    accepts_call_id: |_| true,
};

pub(super) fn whole(request: &RequestView<'_>, answer: &Answer) -> Vec<u8> {
    let (head, blocks) = blocks::of_answer(request, answer, NAMING);
    let (mut seals, mut details, mut calls) = (Seals::default(), Vec::new(), Vec::new());
    for block in &blocks {
        details.extend(seals.detail(block));
        if let BlockKind::Call(call) = &block.kind {
            calls.push(erased(seals.call(call, &block.text)));
        }
    }
    let joined = |kind: BlockKind| {
        let text: String = blocks
            .iter()
            .filter(|block| block.kind == kind)
            .map(|block| &*block.text)
            .collect();
        Some(text).filter(|text| !text.is_empty())
    };
    let refusal = joined(BlockKind::Refusal);
    let message = object! {
        "role": "assistant",
        "content": joined(BlockKind::Text).or((calls.is_empty() && refusal.is_none()).then(String::new)),
        "refusal": &refusal,
        ..joined(BlockKind::Reasoning).map(|text| Member("reasoning_content", text)),
        ..(!details.is_empty()).then_some(Member("reasoning_details", &details)),
        ..(!calls.is_empty()).then_some(Member("tool_calls", &calls)),
    };
    json::to_bytes(&object! {
        ..envelope(&head, "chat.completion"),
        "choices": [object! { "index": 0, "message": message, "logprobs": NULL, "finish_reason": reason(&head) }],
        ..head.usage.map(usage),
    })
}

pub(super) fn stream(request: &RequestView<'_>, with_usage: bool) -> Box<dyn StreamWriter> {
    Box::new(Blocks::new(
        request,
        NAMING,
        Chunks {
            with_usage,
            seals: Seals::default(),
            opening: None,
        },
    ))
}

/// Hands signatures to the caller, as [`signed`] describes.
#[derive(Default)]
struct Seals {
    details: usize,
    for_next_call: Option<String>,
}

impl Seals {
    /// The entry of `reasoning_details` for a block that is signed.
    fn detail(&mut self, block: &Block) -> Option<Box<RawValue>> {
        let signature = block.signature.as_ref()?;
        // The SDK merges the entries of a stream by their index.
        let common =
            object! { "format": signed::format_of(signature.signer)?, "index": self.details };
        self.details += 1;
        if signature.signer == Api::Gemini {
            self.for_next_call = Some(signature.value.clone());
        }
        Some(if signature.redacted || signature.signer == Api::Gemini {
            erased(object! { "type": signed::ENCRYPTED_DETAIL, "data": &signature.value, ..common })
        } else {
            erased(
                object! { "type": signed::TEXT_DETAIL, "text": &block.text, "signature": &signature.value, ..common },
            )
        })
    }

    fn call<'a>(&mut self, call: &'a Call, text: &'a str) -> impl Serialize + use<'a> {
        let (kind, input) = members(call);
        let google = self
            .for_next_call
            .take()
            .map(|seal| Member("google", Member("thought_signature", seal)));
        object! {
            "id": &call.id,
            "type": kind,
            ..Member(kind, object! { "name": &call.name, ..Member(input, text) }),
            ..google.map(|google| Member("extra_content", google)),
        }
    }
}

/// The member that holds a call, and the one within it that holds the arguments.
fn members(call: &Call) -> (&'static str, &'static str) {
    if call.freeform {
        ("custom", "input")
    } else {
        ("function", "arguments")
    }
}

fn envelope<'a>(head: &'a Head, kind: &'a str) -> impl Serialize {
    object! { "id": &head.id, "object": kind, "created": head.created, "model": &head.model }
}

fn reason(head: &Head) -> &'static str {
    match head.finish {
        Finish::Stop => "stop",
        Finish::ToolCalls => "tool_calls",
        Finish::Truncated => "length",
        Finish::Refused => "content_filter",
    }
}

fn usage(usage: Usage) -> impl Serialize {
    let read =
        object! { "cached_tokens": usage.cached_input, "cache_write_tokens": usage.cache_write };
    let tokens = object! {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total(),
        "prompt_tokens_details": read,
        "completion_tokens_details": Member("reasoning_tokens", usage.reasoning),
    };
    Member("usage", tokens)
}

struct Chunks {
    with_usage: bool,
    seals: Seals,
    /// A model, and the text of its chunks up to the delta.
    opening: Option<(String, Vec<u8>)>,
}

const CHUNK: &str = "chat.completion.chunk";

impl Chunks {
    /// Most of a chunk is the same as the last one's, so that is written once for each model that the stream names.
    fn chunk(
        &mut self,
        out: &mut Vec<u8>,
        head: &Head,
        delta: impl Serialize,
        finish: Option<&str>,
    ) {
        self.opening.take_if(|(model, _)| *model != head.model);
        let (_, opening) = self.opening.get_or_insert_with(|| {
            let mut opening = b"data: ".to_vec();
            json::write(&mut opening, &envelope(head, CHUNK));
            opening.pop();
            opening.extend_from_slice(br#","choices":[{"index":0,"delta":"#);
            (head.model.clone(), opening)
        });
        out.reserve(opening.len() + 128);
        out.extend_from_slice(opening);
        json::write(out, &delta);
        out.extend_from_slice(br#","finish_reason":"#);
        json::write(out, &finish);
        out.extend_from_slice(b"}]}\n\n");
    }

    fn call_chunk(&mut self, out: &mut Vec<u8>, head: &Head, call: &Call, members: impl Serialize) {
        self.chunk(
            out,
            head,
            Member(
                "tool_calls",
                [object! { "index": call.position, ..members }],
            ),
            None,
        );
    }
}

impl BlockWriter for Chunks {
    fn start(&mut self, head: &Head, out: &mut Vec<u8>) {
        self.chunk(
            out,
            head,
            object! { "role": "assistant", "content": "" },
            None,
        );
    }

    fn open(&mut self, head: &Head, block: &Block, out: &mut Vec<u8>) {
        if let BlockKind::Call(call) = &block.kind {
            let members = self.seals.call(call, "");
            self.call_chunk(out, head, call, members);
        }
    }

    fn grow(&mut self, head: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        let name = match &block.kind {
            BlockKind::Text => "content",
            BlockKind::Refusal => "refusal",
            BlockKind::Reasoning => "reasoning_content",
            BlockKind::Call(call) => {
                let (kind, input) = members(call);
                return self.call_chunk(out, head, call, Member(kind, Member(input, more)));
            }
        };
        self.chunk(out, head, Member(name, more), None);
    }

    fn close(&mut self, head: &Head, block: Block, out: &mut Vec<u8>) {
        if let Some(detail) = self.seals.detail(&block) {
            self.chunk(out, head, Member("reasoning_details", [detail]), None);
        }
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        self.chunk(out, head, object! {}, Some(reason(head)));
        if let Some(tokens) = head.usage.filter(|_| self.with_usage) {
            data(
                out,
                object! { ..envelope(head, CHUNK), "choices": NONE, ..usage(tokens) },
            );
        }
        out.extend_from_slice(b"data: [DONE]\n\n");
    }

    fn hide_usage(&mut self) {
        self.with_usage = false;
    }
}
