//! Writes a Responses object, and the events of its stream.

use llm_core::{Failure, Usage};

use crate::{
    Finish,
    blocks::{self, Block, BlockKind, BlockWriter, Dialect, Head},
    json::{
        compose::{Member, NONE, NULL, WriteJson, WriteMembers, event, object},
        verbatim::Json,
    },
    openai, signed,
};

pub(super) const DIALECT: Dialect = Dialect {
    answer_prefix: "resp_",
    call_prefix: "call_",
    accepts_call_id: |id| id.len() <= 64,
    has_commentary: true,
    reads_last_block: false,
};

const IN_PROGRESS: &str = "in_progress";
const COMPLETED: &str = "completed";
const INCOMPLETE: &str = "incomplete";

pub(super) fn whole(head: &Head, blocks: &[Block]) -> Vec<u8> {
    let output: Vec<_> = blocks
        .iter()
        .map(|it| item(it, &item_id(it), true))
        .collect();
    response(head, &output, status(head)).to_json()
}

/// Ends a stream in both ways that OpenAI does, since the SDKs read only the first and Codex only the second.
pub(super) fn error_events(failure: &Failure, out: &mut Vec<u8>) {
    let message = openai::error_message(failure);
    let error = || object! { "code": openai::error_code(failure), "message": &message };
    // The specification's event is flat, but the SDKs raise only on a nested `error`.
    let members =
        object! { ..error(), "param": NULL, "sequence_number": 0, ..openai::error(failure) };
    event(out, "error", members);
    let response = object! {
        "id": blocks::fresh_id(DIALECT.answer_prefix),
        "object": "response",
        "status": "failed",
        "output": NONE,
        "error": error(),
    };
    event(
        out,
        "response.failed",
        object! { "sequence_number": 1, "response": response },
    );
}

fn incomplete_reason(head: &Head) -> Option<&'static str> {
    match head.finish {
        Finish::Stop | Finish::ToolCalls => None,
        Finish::Truncated => Some("max_output_tokens"),
        Finish::Refused => Some("content_filter"),
    }
}

fn status(head: &Head) -> &'static str {
    incomplete_reason(head).map_or(COMPLETED, |_| INCOMPLETE)
}

fn response<'a>(head: &'a Head, output: &'a [Json<'static>], status: &'a str) -> impl WriteJson {
    let has_ended = status != IN_PROGRESS;
    let reason = incomplete_reason(head).filter(|_| has_ended);
    let settings = object! { "parallel_tool_calls": true, "tool_choice": "auto", "tools": NONE };
    object! {
        "id": &head.id,
        "object": "response",
        "created_at": head.created,
        "status": status,
        "model": &head.model,
        "output": output,
        "error": NULL,
        "incomplete_details": reason.map(|reason| Member("reason", reason)),
        // Clients count on the usage of a finished response, even where the route reported none.
        "usage": has_ended.then(|| usage(head.usage.unwrap_or_default())),
        ..settings,
    }
}

fn usage(usage: Usage) -> impl WriteJson {
    let input =
        object! { "cached_tokens": usage.cached_input, "cache_write_tokens": usage.cache_write };
    object! {
        "input_tokens": usage.input,
        "input_tokens_details": input,
        "output_tokens": usage.output,
        "output_tokens_details": Member("reasoning_tokens", usage.reasoning),
        "total_tokens": usage.total(),
    }
}

/// What Responses calls the things of one kind of block.
struct Names {
    id_prefix: &'static str,
    /// The stem of the events for its text, and the member that holds all of it.
    text: Option<(&'static str, &'static str)>,
    /// The stem of the events for the part that holds its text, and the member with that part's index.
    part: Option<(&'static str, &'static str)>,
}

fn names(block: &Block) -> Names {
    let content = Some(("response.content_part", "content_index"));
    let summary = Some(("response.reasoning_summary_part", "summary_index"));
    let (id_prefix, text, part) = match &block.kind {
        BlockKind::Text | BlockKind::Commentary => {
            ("msg_", Some(("response.output_text", "text")), content)
        }
        BlockKind::Refusal => ("msg_", Some(("response.refusal", "refusal")), content),
        BlockKind::Reasoning => (
            "rs_",
            Some(("response.reasoning_summary_text", "text")),
            summary,
        ),
        BlockKind::Call(call) if call.is_tool_search => ("tsc_", None, None),
        BlockKind::Call(call) if call.freeform => (
            "ctc_",
            Some(("response.custom_tool_call_input", "input")),
            None,
        ),
        BlockKind::Call(_) => (
            "fc_",
            Some(("response.function_call_arguments", "arguments")),
            None,
        ),
    };
    Names {
        id_prefix,
        text,
        part,
    }
}

fn item_id(block: &Block) -> String {
    blocks::fresh_id(&[names(block).id_prefix, signed::MADE_ID].concat())
}

fn part(kind: &BlockKind, text: &str) -> Json<'static> {
    match kind {
        BlockKind::Refusal => Json::of(object! { "type": "refusal", "refusal": text }),
        BlockKind::Reasoning => Json::of(object! { "type": "summary_text", "text": text }),
        _ => Json::of(object! { "type": "output_text", "text": text, "annotations": NONE }),
    }
}

fn item(block: &Block, id: &str, is_done: bool) -> Json<'static> {
    let status = match is_done {
        false => IN_PROGRESS,
        true if block.is_broken_call() => INCOMPLETE,
        true => COMPLETED,
    };
    let has_part = is_done && !block.text.is_empty();
    let parts = || Vec::from_iter(has_part.then(|| part(&block.kind, &block.text)));
    match &block.kind {
        BlockKind::Text | BlockKind::Commentary | BlockKind::Refusal => Json::of(object! {
            "id": id,
            "type": "message",
            "status": status,
            "role": "assistant",
            "content": parts(),
            ..(block.kind == BlockKind::Commentary).then_some(Member("phase", "commentary")),
        }),
        // Even OpenAI's own token goes in an envelope, since it is valid only under the id that it came with.
        BlockKind::Reasoning => Json::of(object! {
            "id": id,
            "type": "reasoning",
            "summary": parts(),
            ..is_done.then(|| Member("encrypted_content", signed::envelope(block.signature.as_ref()))),
        }),
        BlockKind::Call(call) if call.is_tool_search => Json::of(object! {
            "id": id,
            "type": "tool_search_call",
            "status": status,
            "call_id": &call.id,
            "execution": "client",
            "arguments": block.arguments().unwrap_or_else(|| Json::of(object! {})),
        }),
        BlockKind::Call(call) => Json::of(object! {
            "id": id,
            "type": if call.freeform { "custom_tool_call" } else { "function_call" },
            "status": status,
            "call_id": &call.id,
            "name": &call.name,
            ..call.namespace.as_ref().map(|name| Member("namespace", name)),
            ..Member(if call.freeform { "input" } else { "arguments" }, &block.text),
        }),
    }
}

#[derive(Default)]
pub(super) struct Events {
    sequence: usize,
    /// The id of the open item.
    item_id: String,
    /// Whether the open item's part has been announced.
    has_part: bool,
    output: Vec<Json<'static>>,
}

impl Events {
    fn send(&mut self, out: &mut Vec<u8>, name: &str, members: impl WriteMembers) {
        event(
            out,
            name,
            object! { "sequence_number": self.sequence, ..members },
        );
        self.sequence += 1;
    }

    /// Sends an event about what is inside the open item.
    fn send_inner(
        &mut self,
        out: &mut Vec<u8>,
        block: &Block,
        name: &str,
        members: impl WriteMembers,
    ) {
        let members = object! {
            "sequence_number": self.sequence,
            "item_id": &self.item_id,
            "output_index": block.index,
            ..names(block).part.map(|(_, index)| Member(index, 0)),
            ..members,
        };
        event(out, name, members);
        self.sequence += 1;
    }

    fn send_text(&mut self, out: &mut Vec<u8>, block: &Block, name: &str, text: Member<&str>) {
        let has_logprobs = matches!(block.kind, BlockKind::Text | BlockKind::Commentary);
        let logprobs = has_logprobs.then_some(Member("logprobs", NONE));
        self.send_inner(out, block, name, object! { ..text, ..logprobs });
    }

    fn send_part(&mut self, out: &mut Vec<u8>, block: &Block, ending: &str, text: &str) {
        if let Some((stem, _)) = names(block).part {
            let part = Member("part", part(&block.kind, text));
            self.send_inner(out, block, &[stem, ending].concat(), part);
        }
    }
}

impl BlockWriter for Events {
    fn start(&mut self, head: &Head, out: &mut Vec<u8>) {
        for name in ["response.created", "response.in_progress"] {
            self.send(
                out,
                name,
                Member("response", response(head, &[], IN_PROGRESS)),
            );
        }
    }

    fn open(&mut self, _: &Head, block: &Block, out: &mut Vec<u8>) {
        self.item_id = item_id(block);
        self.has_part = false;
        let members =
            object! { "output_index": block.index, "item": item(block, &self.item_id, false) };
        self.send(out, "response.output_item.added", members);
    }

    fn grow(&mut self, _: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_part, true) {
            self.send_part(out, block, ".added", "");
        }
        if let Some((stem, _)) = names(block).text {
            self.send_text(
                out,
                block,
                &[stem, ".delta"].concat(),
                Member("delta", more),
            );
        }
    }

    fn close(&mut self, _: &Head, block: Block, out: &mut Vec<u8>) {
        if let Some((stem, all)) = names(&block).text.filter(|_| self.has_part) {
            self.send_text(
                out,
                &block,
                &[stem, ".done"].concat(),
                Member(all, &block.text),
            );
            self.send_part(out, &block, ".done", &block.text);
        }
        let item = item(&block, &self.item_id, true);
        let members = object! { "output_index": block.index, "item": &item };
        self.send(out, "response.output_item.done", members);
        self.output.push(item);
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        let output = std::mem::take(&mut self.output);
        let status = status(head);
        let response = Member("response", response(head, &output, status));
        self.send(out, &["response.", status].concat(), response);
    }
}
