use llm_core::Usage;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Answer, Finish, RequestView,
    blocks::{self, Block, BlockKind, BlockWriter, Blocks, Head, Naming},
    compose::{Member, NONE, NULL, erased, event, object},
    format::StreamWriter,
    json,
};

const NAMING: Naming = Naming {
    answer_prefix: "resp_",
    call_prefix: "call_",
    accepts_call_id: |_| true,
};

const IN_PROGRESS: &str = "in_progress";
const COMPLETED: &str = "completed";

pub(super) fn whole(request: &RequestView<'_>, answer: &Answer) -> Vec<u8> {
    let (head, blocks) = blocks::of_answer(request, answer, NAMING);
    let output: Vec<_> = blocks
        .iter()
        .map(|block| item(block, &item_id(block), COMPLETED))
        .collect();
    json::to_bytes(&response(&head, &output, status(&head)))
}

pub(super) fn stream(request: &RequestView<'_>) -> Box<dyn StreamWriter> {
    Box::new(Blocks::new(request, NAMING, Events::default()))
}

fn incomplete_reason(head: &Head) -> Option<&'static str> {
    match head.finish {
        Finish::Stop | Finish::ToolCalls => None,
        Finish::Truncated => Some("max_output_tokens"),
        Finish::Refused => Some("content_filter"),
    }
}

fn status(head: &Head) -> &'static str {
    incomplete_reason(head).map_or(COMPLETED, |_| "incomplete")
}

fn response<'a>(head: &'a Head, output: &'a [Box<RawValue>], status: &'a str) -> impl Serialize {
    let is_over = status != IN_PROGRESS;
    let reason = incomplete_reason(head).filter(|_| is_over);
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
        "usage": head.usage.filter(|_| is_over).map(usage),
        ..settings,
    }
}

fn usage(usage: Usage) -> impl Serialize {
    object! {
        "input_tokens": usage.input,
        "input_tokens_details": object! { "cached_tokens": usage.cached_input, "cache_write_tokens": usage.cache_write },
        "output_tokens": usage.output,
        "output_tokens_details": Member("reasoning_tokens", usage.reasoning),
        "total_tokens": usage.total(),
    }
}

/// What Responses calls the things of one kind of block.
struct Names {
    id_prefix: &'static str,
    /// The stem of the events for its text, and the member that holds all of it.
    text: (&'static str, &'static str),
    /// The stem of the events for the part that holds its text, and the member with that part's index.
    part: Option<(&'static str, &'static str)>,
}

fn names(block: &Block) -> Names {
    let content = Some(("response.content_part", "content_index"));
    let (id_prefix, text, part) = match &block.kind {
        BlockKind::Text => ("msg_", ("response.output_text", "text"), content),
        BlockKind::Refusal => ("msg_", ("response.refusal", "refusal"), content),
        BlockKind::Reasoning => {
            let summary = Some(("response.reasoning_summary_part", "summary_index"));
            ("rs_", ("response.reasoning_summary_text", "text"), summary)
        }
        BlockKind::Call(call) if call.freeform => {
            ("ctc_", ("response.custom_tool_call_input", "input"), None)
        }
        BlockKind::Call(_) => (
            "fc_",
            ("response.function_call_arguments", "arguments"),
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
    blocks::fresh_id(names(block).id_prefix)
}

fn part(block: &Block) -> Box<RawValue> {
    match block.kind {
        BlockKind::Refusal => erased(object! { "type": "refusal", "refusal": &block.text }),
        BlockKind::Reasoning => erased(object! { "type": "summary_text", "text": &block.text }),
        _ => erased(object! { "type": "output_text", "text": &block.text, "annotations": NONE }),
    }
}

fn item(block: &Block, id: &str, status: &str) -> Box<RawValue> {
    let parts = || Vec::from_iter((status != IN_PROGRESS).then(|| part(block)));
    match &block.kind {
        BlockKind::Text | BlockKind::Refusal => erased(
            object! { "id": id, "type": "message", "status": status, "role": "assistant", "content": parts() },
        ),
        BlockKind::Reasoning => {
            erased(object! { "id": id, "type": "reasoning", "summary": parts() })
        }
        BlockKind::Call(call) => erased(object! {
            "id": id,
            "type": if call.freeform { "custom_tool_call" } else { "function_call" },
            "status": status,
            "call_id": &call.id,
            "name": &call.name,
            ..Member(names(block).text.1, &block.text),
        }),
    }
}

#[derive(Default)]
struct Events {
    sequence: usize,
    item_id: String,
    output: Vec<Box<RawValue>>,
}

impl Events {
    fn send(&mut self, out: &mut Vec<u8>, name: &str, members: impl Serialize) {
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
        name: [&str; 2],
        members: impl Serialize,
    ) {
        let id = std::mem::take(&mut self.item_id);
        let part = names(block).part.map(|(_, index)| Member(index, 0));
        self.send(
            out,
            &name.concat(),
            object! { "item_id": &id, "output_index": block.index, ..part, ..members },
        );
        self.item_id = id;
    }

    fn send_text(&mut self, out: &mut Vec<u8>, block: &Block, ending: &str, text: Member<&str>) {
        let logprobs = (block.kind == BlockKind::Text).then_some(Member("logprobs", NONE));
        self.send_inner(
            out,
            block,
            [names(block).text.0, ending],
            object! { ..text, ..logprobs },
        );
    }

    fn send_part(&mut self, out: &mut Vec<u8>, block: &Block, ending: &str) {
        if let Some((stem, _)) = names(block).part {
            self.send_inner(out, block, [stem, ending], Member("part", part(block)));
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
        let item = item(block, &self.item_id, IN_PROGRESS);
        self.send(
            out,
            "response.output_item.added",
            object! { "output_index": block.index, "item": item },
        );
        self.send_part(out, block, ".added");
    }

    fn grow(&mut self, _: &Head, block: &Block, more: &str, out: &mut Vec<u8>) {
        self.send_text(out, block, ".delta", Member("delta", more));
    }

    fn close(&mut self, _: &Head, block: Block, out: &mut Vec<u8>) {
        self.send_text(
            out,
            &block,
            ".done",
            Member(names(&block).text.1, &block.text),
        );
        self.send_part(out, &block, ".done");
        let item = item(&block, &self.item_id, COMPLETED);
        self.send(
            out,
            "response.output_item.done",
            object! { "output_index": block.index, "item": &item },
        );
        self.output.push(item);
    }

    fn finish(&mut self, head: &Head, out: &mut Vec<u8>) {
        let (output, status) = (std::mem::take(&mut self.output), status(head));
        self.send(
            out,
            &["response.", status].concat(),
            Member("response", response(head, &output, status)),
        );
    }
}
