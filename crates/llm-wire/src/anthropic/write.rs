//! Writes Anthropic's messages, their events and their errors.

use std::borrow::Cow;

use llm_core::{Failure, Kind, Usage};

use crate::{
    Api, Finish,
    blocks::{Block, BlockKind, BlockWriter, Dialect, Head},
    json::{
        compose::{Member, WriteJson, WriteMembers, event, object},
        verbatim::Json,
    },
    overflow, signed,
};

pub(super) const DIALECT: Dialect = Dialect {
    answer_prefix: "msg_",
    call_prefix: "toolu_",
    accepts_call_id: |id| {
        id.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    },
    has_commentary: false,
    reads_last_block: true,
};

pub(super) fn whole(head: &Head, mut blocks: Vec<Block>) -> Option<Vec<u8>> {
    // An input must be an object. Anthropic gives an empty one for a call that was cut before its arguments, but in
    // place of broken arguments that would be another call. Such a call can be left out only where the stop reason
    // says that the turn was cut short.
    let count = blocks.len();
    let is_call = |block: &Block| matches!(block.kind, BlockKind::Call(_));
    blocks.retain(|it| !is_call(it) || it.text.is_empty() || it.arguments().is_some());
    if blocks.len() < count && head.finish == Finish::ToolCalls {
        return None;
    }
    let content: Vec<_> = blocks
        .iter()
        .map(|it| content(it, &signature(it)))
        .collect();
    Some(message(head, &content, true).to_json())
}

pub(super) fn error(failure: &Failure) -> impl WriteMembers {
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
    let error = object! {
        "type": kind,
        "message": overflow::message(failure, "prompt is too long"),
        "details": Member("error_code", failure.kind()),
    };
    Member("error", error)
}

fn message<'a>(head: &'a Head, content: &'a [Json<'static>], has_ended: bool) -> impl WriteJson {
    object! {
        "id": &head.id,
        "type": "message",
        "role": "assistant",
        "model": &head.model,
        "content": content,
        ..stop(head, has_ended),
        "usage": usage(head.usage.unwrap_or_default()),
    }
}

fn stop(head: &Head, has_ended: bool) -> impl WriteMembers {
    let reason = match head.finish {
        Finish::ToolCalls => "tool_use",
        Finish::Truncated => "max_tokens",
        _ if head.is_refusal => "refusal",
        _ if head.stop_sequence.is_some() => "stop_sequence",
        _ => "end_turn",
    };
    object! { "stop_reason": has_ended.then_some(reason), "stop_sequence": &head.stop_sequence }
}

fn content(block: &Block, signature: &str) -> Json<'static> {
    let text = &block.text;
    match &block.kind {
        BlockKind::Text | BlockKind::Commentary | BlockKind::Refusal => {
            Json::of(object! { "type": "text", "text": text })
        }
        BlockKind::Reasoning => match redacted(block) {
            Some(data) => Json::of(object! { "type": "redacted_thinking", "data": data }),
            None => {
                Json::of(object! { "type": "thinking", "thinking": text, "signature": signature })
            }
        },
        BlockKind::Call(call) => {
            // A stream starts every call with an empty input.
            let input = block.arguments().unwrap_or_else(|| Json::of(object! {}));
            Json::of(
                object! { "type": "tool_use", "id": &call.id, "name": &call.name, "input": input },
            )
        }
    }
}

fn redacted(block: &Block) -> Option<&str> {
    let signature = block.signature.as_ref()?;
    (signature.redacted && signature.signer == Api::Anthropic).then_some(&*signature.value)
}

fn signature(block: &Block) -> Cow<'_, str> {
    match &block.signature {
        Some(signature) => signed::seal(signature, Api::Anthropic),
        None => signed::UNSIGNED.into(),
    }
}

fn usage(usage: Usage) -> impl WriteJson {
    let cached = usage.cached_input.saturating_add(usage.cache_write);
    let writes = object! {
        "ephemeral_5m_input_tokens": usage.cache_write.saturating_sub(usage.cache_write_1h),
        "ephemeral_1h_input_tokens": usage.cache_write_1h,
    };
    let thinking = Member("thinking_tokens", usage.reasoning);
    object! {
        "input_tokens": usage.input.saturating_sub(cached),
        "cache_read_input_tokens": usage.cached_input,
        "cache_creation_input_tokens": usage.cache_write,
        ..(usage.cache_write_1h > 0).then_some(Member("cache_creation", writes)),
        "output_tokens": usage.output,
        ..(usage.reasoning > 0).then_some(Member("output_tokens_details", thinking)),
    }
}

pub(super) struct Events;

fn write_delta(out: &mut Vec<u8>, block: &Block, kind: &str, member: Member<&str>) {
    let members = object! { "index": block.index, "delta": object! { "type": kind, ..member } };
    event(out, "content_block_delta", members);
}

impl BlockWriter for Events {
    fn start(&mut self, head: &Head, out: &mut Vec<u8>) {
        event(
            out,
            "message_start",
            Member("message", message(head, &[], false)),
        );
    }

    fn open(&mut self, _: &Head, block: &Block, out: &mut Vec<u8>) {
        let members = object! { "index": block.index, "content_block": content(block, "") };
        event(out, "content_block_start", members);
    }

    fn grow(&mut self, _: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        let (kind, name) = match block.kind {
            BlockKind::Text | BlockKind::Commentary | BlockKind::Refusal => ("text_delta", "text"),
            BlockKind::Reasoning => ("thinking_delta", "thinking"),
            BlockKind::Call(_) => ("input_json_delta", "partial_json"),
        };
        write_delta(out, block, kind, Member(name, more));
    }

    fn close(&mut self, _: &Head, block: Block, out: &mut Vec<u8>) {
        if block.kind == BlockKind::Reasoning && redacted(&block).is_none() {
            let signature = signature(&block);
            write_delta(
                out,
                &block,
                "signature_delta",
                Member("signature", &signature),
            );
        }
        event(out, "content_block_stop", Member("index", block.index));
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        let usage = usage(head.usage.unwrap_or_default());
        event(
            out,
            "message_delta",
            object! { "delta": stop(head, true), "usage": usage },
        );
        event(out, "message_stop", object! {});
    }
}
