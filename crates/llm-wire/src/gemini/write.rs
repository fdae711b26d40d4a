//! Writes Gemini's responses, their chunks and their errors.

use llm_core::{Failure, Usage};

use crate::{
    Api, Finish, Signature,
    blocks::{Block, BlockKind, BlockWriter, Dialect, Head},
    json::{
        compose::{Member, WriteJson, WriteMembers, data, object},
        verbatim::Json,
    },
    overflow, signed,
};

pub(super) const DIALECT: Dialect = Dialect {
    answer_prefix: "",
    call_prefix: "call_",
    accepts_call_id: |_| true,
    has_commentary: false,
    reads_last_block: false,
};

/// The SDK raises on an event only if `error` is its first member.
pub(super) fn error(failure: &Failure) -> impl WriteJson {
    const OVERFLOW: &str = "The input token count exceeds the maximum number of tokens allowed";
    let code = failure.status().as_u16();
    let status = match code {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        499 => "CANCELLED",
        400..499 => "INVALID_ARGUMENT",
        503 => "UNAVAILABLE",
        504 => "DEADLINE_EXCEEDED",
        _ => "INTERNAL",
    };
    let info = object! {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": failure.kind(),
        "domain": "llm-stack",
    };
    let error = object! {
        "code": code,
        "message": overflow::message(failure, OVERFLOW),
        "status": status,
        "details": [info],
    };
    Member("error", error)
}

/// A whole response or a chunk. The usage goes with the finish reason.
fn response<'a, P: WriteJson>(
    head: &'a Head,
    parts: P,
    reason: Option<&'a str>,
) -> impl WriteJson + use<'a, P> {
    let candidate = object! {
        "content": object! { "role": "model", "parts": parts },
        ..reason.map(|reason| Member("finishReason", reason)),
        "index": 0,
    };
    object! {
        "candidates": [candidate],
        ..reason.and(head.usage).map(usage),
        "modelVersion": &head.model,
        "responseId": &head.id,
    }
}

fn usage(usage: Usage) -> impl WriteMembers {
    let tokens = object! {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output.saturating_sub(usage.reasoning),
        "totalTokenCount": usage.total(),
        ..(usage.cached_input > 0).then_some(Member("cachedContentTokenCount", usage.cached_input)),
        ..(usage.reasoning > 0).then_some(Member("thoughtsTokenCount", usage.reasoning)),
    };
    Member("usageMetadata", tokens)
}

/// Writes one answer, whole or as chunks.
pub(super) struct Writer {
    /// Gemini sends thought parts only to a caller who asked for them.
    shows_thoughts: bool,
    /// Whether the next call is the first of another vendor's turn. It always gets a signature, by which a later
    /// request to Gemini knows that the call is not Gemini's own.
    marks_next_call: bool,
    /// The reasoning that no part has carried yet. Gemini puts a signature on the part after what it signs.
    reasoning: Vec<(Option<Signature>, String)>,
    has_broken_call: bool,
}

impl Writer {
    pub(super) fn new(shows_thoughts: bool, is_translated: bool) -> Self {
        Self {
            shows_thoughts,
            marks_next_call: is_translated,
            reasoning: Vec::new(),
            has_broken_call: false,
        }
    }

    pub(super) fn whole(mut self, head: &Head, blocks: Vec<Block>) -> Vec<u8> {
        let mut parts = Vec::new();
        for block in blocks {
            parts.extend(self.text_part(&block, &block.text).map(Json::of));
            parts.extend(self.closing_part(block));
        }
        parts.extend(self.signature_part());
        response(head, parts, Some(self.finish_reason(head))).to_json()
    }

    /// The `thoughtSignature` for the next part. Unsigned reasoning is carried only if `is_required`.
    fn take_signature(&mut self, is_required: bool) -> Option<Member<String>> {
        let mut signatures = self.reasoning.iter().filter_map(|(it, _)| it.as_ref());
        let slot = match (signatures.next(), signatures.next()) {
            (None, _) if !is_required => return None,
            (Some(only), None) if only.signer == Api::Gemini => only.value.clone(),
            _ => signed::seal_thought_signature(&self.reasoning),
        };
        self.reasoning.clear();
        Some(Member("thoughtSignature", slot))
    }

    fn text_part<'a>(&mut self, block: &Block, text: &'a str) -> Option<impl WriteJson + use<'a>> {
        let is_thought = block.kind == BlockKind::Reasoning;
        let is_hidden =
            matches!(block.kind, BlockKind::Call(_)) || (is_thought && !self.shows_thoughts);
        if is_hidden || text.is_empty() {
            return None;
        }
        // Clients drop thought parts from their history, so a signature on one would be lost.
        let signature = if is_thought {
            None
        } else {
            self.take_signature(false)
        };
        Some(object! { "text": text, ..is_thought.then_some(Member("thought", true)), ..signature })
    }

    /// The part that the end of `block` makes, if any. A call goes whole.
    fn closing_part(&mut self, block: Block) -> Option<Json<'static>> {
        match &block.kind {
            BlockKind::Call(call) => {
                let arguments = block.arguments();
                self.has_broken_call |= arguments.is_none();
                // A call that was cut before its arguments goes without `args`, and then the SDK does not run it.
                if arguments.is_none() && !block.text.is_empty() {
                    return None;
                }
                let arguments = arguments.map(|arguments| Member("args", arguments));
                let call = object! { "id": &call.id, "name": &call.name, ..arguments };
                let is_first = std::mem::take(&mut self.marks_next_call);
                Some(Json::of(
                    object! { "functionCall": call, ..self.take_signature(is_first) },
                ))
            }
            BlockKind::Reasoning => {
                // A part holds only one of Gemini's own signatures.
                let is_geminis = block
                    .signature
                    .as_ref()
                    .is_some_and(|it| it.signer == Api::Gemini);
                let earlier = if is_geminis {
                    self.signature_part()
                } else {
                    None
                };
                self.reasoning.push((block.signature, block.text));
                earlier
            }
            _ => None,
        }
    }

    /// An empty part for a signature that no other part has taken.
    fn signature_part(&mut self) -> Option<Json<'static>> {
        let signature = self.take_signature(false)?;
        Some(Json::of(object! { "text": "", ..signature }))
    }

    fn finish_reason(&self, head: &Head) -> &'static str {
        match head.finish {
            Finish::Truncated => "MAX_TOKENS",
            _ if head.is_refusal => "SAFETY",
            _ if self.has_broken_call => "MALFORMED_FUNCTION_CALL",
            _ => "STOP",
        }
    }
}

impl BlockWriter for Writer {
    fn grow(&mut self, head: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        if let Some(part) = self.text_part(block, more) {
            data(out, response(head, [part], None));
        }
    }

    fn close(&mut self, head: &Head, block: Block, out: &mut Vec<u8>) {
        if let Some(part) = self.closing_part(block) {
            data(out, response(head, [part], None));
        }
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        let part = self.signature_part();
        let part = part.unwrap_or_else(|| Json::of(Member("text", "")));
        data(out, response(head, [part], Some(self.finish_reason(head))));
    }
}
