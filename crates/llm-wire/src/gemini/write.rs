use llm_core::{Failure, Usage};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Answer, Api, Finish, RequestView,
    blocks::{self, Block, BlockKind, BlockWriter, Blocks, Head, Naming},
    compose::{Member, data, erased, object},
    format::StreamWriter,
    json,
};

const NAMING: Naming = Naming {
    answer_prefix: "",
    call_prefix: "call_",
    accepts_call_id: |_| true,
};

pub(super) fn whole(request: &RequestView<'_>, answer: &Answer) -> Vec<u8> {
    let (head, blocks) = blocks::of_answer(request, answer, NAMING);
    let (mut writer, mut parts) = (Parts::default(), Vec::new());
    for block in blocks {
        parts.extend(writer.text(&block, &block.text).map(erased));
        parts.extend(writer.closing(block));
    }
    parts.extend(writer.leftover());
    json::to_bytes(&response(&head, parts, Some(writer.reason(&head))))
}

pub(super) fn stream(request: &RequestView<'_>) -> Box<dyn StreamWriter> {
    Box::new(Blocks::new(request, NAMING, Parts::default()))
}

/// The SDK raises on an event only if `error` is its first member.
pub(super) fn error(failure: &Failure) -> impl Serialize {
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
    let info = object! { "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": failure.kind(), "domain": "llm-stack" };
    Member(
        "error",
        object! { "code": code, "message": failure.message(), "status": status, "details": [info] },
    )
}

/// A whole response or a chunk. The usage goes with the finish reason.
fn response<'a, P: Serialize>(
    head: &'a Head,
    parts: P,
    reason: Option<&'a str>,
) -> impl Serialize + use<'a, P> {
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

fn usage(usage: Usage) -> impl Serialize {
    let tokens = object! {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output.saturating_sub(usage.reasoning),
        "totalTokenCount": usage.total(),
        ..(usage.cached_input > 0).then_some(Member("cachedContentTokenCount", usage.cached_input)),
        ..(usage.reasoning > 0).then_some(Member("thoughtsTokenCount", usage.reasoning)),
    };
    Member("usageMetadata", tokens)
}

#[derive(Default)]
struct Parts {
    /// Gemini puts a signature on the part after the reasoning that it seals.
    signature: Option<String>,
    has_broken_call: bool,
}

impl Parts {
    fn seal(&mut self) -> Option<Member<String>> {
        self.signature
            .take()
            .map(|signature| Member("thoughtSignature", signature))
    }

    fn text<'a>(&mut self, block: &Block, text: &'a str) -> Option<impl Serialize + use<'a>> {
        let is_thought = block.kind == BlockKind::Reasoning;
        let is_text = !text.is_empty() && !matches!(block.kind, BlockKind::Call(_));
        is_text
            .then(|| object! { "text": text, ..is_thought.then_some(Member("thought", true)), ..self.seal() })
    }

    /// The part that the end of `block` makes, if any: calls go whole.
    fn closing(&mut self, block: Block) -> Option<Box<RawValue>> {
        if let BlockKind::Call(call) = &block.kind {
            let arguments = block.arguments();
            self.has_broken_call |= arguments.is_none();
            let call = object! { "id": &call.id, "name": &call.name, "args": arguments? };
            // Line breaks between the arguments' tokens would split the event.
            let part = erased(object! { "functionCall": call, ..self.seal() })
                .get()
                .replace(['\r', '\n'], " ");
            return RawValue::from_string(part).ok();
        }
        let signature = block
            .signature
            .filter(|signature| signature.signer == Api::Gemini)?;
        let earlier = self.leftover();
        self.signature = Some(signature.value);
        earlier
    }

    /// An empty part for a signature that no part has taken.
    fn leftover(&mut self) -> Option<Box<RawValue>> {
        self.seal()
            .map(|seal| erased(object! { "text": "", ..seal }))
    }

    fn reason(&self, head: &Head) -> &'static str {
        match head.finish {
            Finish::Truncated => "MAX_TOKENS",
            _ if head.declines => "SAFETY",
            _ if self.has_broken_call => "MALFORMED_FUNCTION_CALL",
            _ => "STOP",
        }
    }
}

impl BlockWriter for Parts {
    fn grow(&mut self, head: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        if let Some(part) = self.text(block, more) {
            data(out, response(head, [part], None));
        }
    }

    fn close(&mut self, head: &Head, block: Block, out: &mut Vec<u8>) {
        if let Some(part) = self.closing(block) {
            data(out, response(head, [part], None));
        }
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        let part = self
            .leftover()
            .unwrap_or_else(|| erased(Member("text", "")));
        data(out, response(head, [part], Some(self.reason(head))));
    }
}
