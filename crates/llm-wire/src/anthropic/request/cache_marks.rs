//! Marks the part of an Anthropic request that the next one will repeat.

use memchr::memmem;

use crate::json::{
    Object, Raw,
    compose::object,
    edits::Edits,
    verbatim::{Json, Text, some},
};

const MARK: &str = "cache_control";
/// About 1,000 tokens, near the least that a model caches.
const LONG_BYTES: usize = 4096;

/// The request with marks on its tools, its system prompt and its history; `None` if it needs none.
pub fn with_cache_marks(request: &Object, for_an_hour: bool) -> Option<Object> {
    // A mark of ours could be one too many, or break the order that lifetimes must keep.
    let has_own = request.may_nest(MARK) && request.members().any(|(_, json)| has_marks(json));
    if has_own || request.raw(MARK).is_some() {
        return None;
    }
    let mark =
        Json::of(object! { "type": "ephemeral", ..some("ttl", for_an_hour.then_some("1h")) });
    let blocks = [
        last_block(request.value("tools")),
        last_block(request.value("system")),
        end_of_context(request.value("messages")),
    ];
    let mut edits = Edits::default();
    for block in blocks.into_iter().flatten() {
        match Text::of(block) {
            Some(text) => {
                let marked = object! { "type": "text", "text": text, "cache_control": &mark };
                edits.replace(block, [marked]);
            }
            None => {
                let members = block.members().unwrap_or_default();
                let null = members.iter().find(|(name, _)| name == MARK);
                edits.set(block, MARK, null.map(|it| it.1).unwrap_or_default(), &mark);
            }
        }
    }
    (!edits.is_empty()).then(|| edits.apply_to_request(request))
}

/// Inside a JSON string the closing quote would be escaped, so a prompt that mentions marks does not count.
fn has_marks(json: &[u8]) -> bool {
    const NAME: &[u8] = b"\"cache_control\"";
    memmem::find_iter(json, NAME).any(|at| {
        let value = json[at + NAME.len()..]
            .trim_ascii_start()
            .strip_prefix(b":");
        value.is_some_and(|value| value.trim_ascii_start().starts_with(b"{"))
    })
}

fn takes_mark(block: &Raw<'_>) -> bool {
    let text = Text::of(*block).or_else(|| Text::of(block.field("text")));
    !(block.field("type").text().ends_with("thinking")
        || text.is_some_and(|text| text.is_blank())
        || block.field("defer_loading").is_true())
}

/// The last block of content that is a list of blocks or a string.
fn last_block(content: Raw<'_>) -> Option<Raw<'_>> {
    content.elements().into_iter().rfind(takes_mark)
}

/// The last block that the next request will likely repeat. A write costs extra, so the question is left out.
fn end_of_context(messages: Raw<'_>) -> Option<Raw<'_>> {
    let mut history = messages.items()?;
    let mut blocks = history.pop()?.field("content").items().unwrap_or_default();
    let result = blocks
        .pop()
        .filter(|end| end.field("type").text() == "tool_result");
    let is_long = |block: &Raw<'_>| block.json().len() >= LONG_BYTES && takes_mark(block);
    let in_history = || {
        history
            .iter()
            .rev()
            .find_map(|it| last_block(it.field("content")))
    };
    result
        .or_else(|| blocks.into_iter().rfind(is_long))
        .or_else(in_history)
}
