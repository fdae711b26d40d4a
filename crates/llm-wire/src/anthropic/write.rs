use std::borrow::Cow;

use llm_core::{Failure, Kind, Usage};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Answer, Api, Finish, RequestView,
    blocks::{self, Block, BlockKind, BlockWriter, Blocks, Head, Naming},
    compose::{Member, NULL, erased, event, object},
    format::StreamWriter,
    json, signed,
};

const NAMING: Naming = Naming {
    answer_prefix: "msg_",
    call_prefix: "toolu_",
    accepts_call_id: |id| {
        id.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    },
};

pub(super) fn whole(request: &RequestView<'_>, answer: &Answer) -> Option<Vec<u8>> {
    let (head, blocks) = blocks::of_answer(request, answer, NAMING);
    // An input must be an object. An empty one in place of broken arguments would be another call, which is
    // harmless only where the stop reason tells the caller not to run it.
    let is_broken =
        |block: &Block| matches!(block.kind, BlockKind::Call(_)) && block.arguments().is_none();
    if head.finish == Finish::ToolCalls && blocks.iter().any(is_broken) {
        return None;
    }
    let content: Vec<_> = blocks
        .iter()
        .map(|block| content(block, &signature(block)))
        .collect();
    Some(json::to_bytes(&message(
        &head,
        &content,
        Some(reason(&head)),
    )))
}

pub(super) fn stream(request: &RequestView<'_>) -> Box<dyn StreamWriter> {
    Box::new(Blocks::new(request, NAMING, Events))
}

pub(super) fn error(failure: &Failure) -> impl Serialize {
    let kind = match (failure.kind(), failure.status().as_u16()) {
        (Kind::QuotaExhausted | Kind::OverBudget, _) => "billing_error",
        (_, 401) => "authentication_error",
        (_, 403) => "permission_error",
        (_, 404) => "not_found_error",
        (_, 413) => "request_too_large",
        (_, 429) => "rate_limit_error",
        (_, 400..499) => "invalid_request_error",
        (_, 503 | 529) => "overloaded_error",
        (_, 504) => "timeout_error",
        _ => "api_error",
    };
    let details = Member("error_code", failure.kind());
    object! { "error": object! { "type": kind, "message": failure.message(), "details": details } }
}

fn message<'a>(
    head: &'a Head,
    content: &'a [Box<RawValue>],
    reason: Option<&'a str>,
) -> impl Serialize {
    object! {
        "id": &head.id,
        "type": "message",
        "role": "assistant",
        "model": &head.model,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": NULL,
        "usage": usage(head.usage.unwrap_or_default()),
    }
}

fn content(block: &Block, signature: &str) -> Box<RawValue> {
    match &block.kind {
        BlockKind::Text | BlockKind::Refusal => {
            erased(object! { "type": "text", "text": &block.text })
        }
        BlockKind::Reasoning => match redacted(block) {
            Some(data) => erased(object! { "type": "redacted_thinking", "data": data }),
            None => erased(
                object! { "type": "thinking", "thinking": &block.text, "signature": signature },
            ),
        },
        BlockKind::Call(call) => {
            let input = block
                .arguments()
                .map_or_else(|| erased(object! {}), RawValue::to_owned);
            erased(
                object! { "type": "tool_use", "id": &call.id, "name": &call.name, "input": input },
            )
        }
    }
}

fn redacted(block: &Block) -> Option<&str> {
    block
        .signature
        .as_ref()
        .filter(|it| it.redacted && it.signer == Api::Anthropic)
        .map(|it| &*it.value)
}

fn signature(block: &Block) -> Cow<'_, str> {
    block
        .signature
        .as_ref()
        .map_or(signed::UNSIGNED.into(), signed::thinking_signature)
}

fn reason(head: &Head) -> &'static str {
    match head.finish {
        Finish::Stop if !head.declines => "end_turn",
        Finish::ToolCalls => "tool_use",
        Finish::Truncated => "max_tokens",
        Finish::Stop | Finish::Refused => "refusal",
    }
}

fn usage(usage: Usage) -> impl Serialize {
    let thinking = Member(
        "output_tokens_details",
        Member("thinking_tokens", usage.reasoning),
    );
    object! {
        "input_tokens": usage.input.saturating_sub(usage.cached_input).saturating_sub(usage.cache_write),
        "cache_read_input_tokens": usage.cached_input,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
        ..(usage.reasoning > 0).then_some(thinking),
    }
}

struct Events;

fn delta(out: &mut Vec<u8>, block: &Block, kind: &str, member: Member<&str>) {
    event(
        out,
        "content_block_delta",
        object! { "index": block.index, "delta": object! { "type": kind, ..member } },
    );
}

impl BlockWriter for Events {
    fn start(&mut self, head: &Head, out: &mut Vec<u8>) {
        event(
            out,
            "message_start",
            Member("message", message(head, &[], None)),
        );
    }

    fn open(&mut self, _: &Head, block: &Block, out: &mut Vec<u8>) {
        event(
            out,
            "content_block_start",
            object! { "index": block.index, "content_block": content(block, "") },
        );
    }

    fn grow(&mut self, _: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        let (kind, name) = match block.kind {
            BlockKind::Text | BlockKind::Refusal => ("text_delta", "text"),
            BlockKind::Reasoning => ("thinking_delta", "thinking"),
            BlockKind::Call(_) => ("input_json_delta", "partial_json"),
        };
        delta(out, block, kind, Member(name, more));
    }

    fn close(&mut self, _: &Head, block: Block, out: &mut Vec<u8>) {
        if block.kind == BlockKind::Reasoning && redacted(&block).is_none() {
            delta(
                out,
                &block,
                "signature_delta",
                Member("signature", &signature(&block)),
            );
        }
        event(out, "content_block_stop", Member("index", block.index));
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        let stop = object! { "stop_reason": reason(head), "stop_sequence": NULL };
        event(
            out,
            "message_delta",
            object! { "delta": stop, "usage": usage(head.usage.unwrap_or_default()) },
        );
        event(out, "message_stop", object! {});
    }
}
