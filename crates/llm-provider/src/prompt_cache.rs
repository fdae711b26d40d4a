use llm_core::{Call, Context, Next, Outcome, Scope, Step};
use llm_http::{Http, Request, Wire};
use memchr::memmem;

use crate::{
    json::{Json, object},
    target::Target,
};

const MARK: &str = "cache_control";
/// About 1,000 tokens, near the least that a model caches.
const LONG_BYTES: usize = 4096;

/// Asks providers to cache the part of a prompt that stays the same from call to call.
///
/// For Anthropic it marks the tools, the system prompt and the history or a long document. For OpenAI it sets
/// `prompt_cache_key` to a digest of the [`Scope`]. A request with marks or a key of its own is left as it is.
/// Put it inside [`TranslateLayer`](crate::TranslateLayer), where it sees the route's format.
#[derive(Clone, Copy, Debug, Default)]
pub struct PromptCacheLayer {
    for_an_hour: bool,
}

llm_http::layer!(PromptCacheLayer => PromptCache);

impl PromptCacheLayer {
    /// Marks that last five minutes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes Anthropic's marks last an hour, at a higher price for each write.
    pub fn for_an_hour(self) -> Self {
        Self { for_an_hour: true }
    }

    fn with_marks(self, request: &Request) -> Option<Request> {
        let original = request.json().ok()?;
        // A mark of ours could be one too many, or break the order that lifetimes must keep.
        if original.raw(MARK).is_some() || (original.may_nest(MARK) && has_marks(request.bytes()?))
        {
            return None;
        }
        let mut marked = original.clone();
        let mut edit =
            |name, find: for<'a, 'b> fn(&'b mut Json<'a>) -> Option<&'b mut Json<'a>>| {
                let value = original.value(name);
                let mut member = Json::from(value);
                find(&mut member)?.set(
                    MARK,
                    object! { "type": "ephemeral", "ttl": self.for_an_hour.then_some("1h") },
                );
                marked.set_raw(name, member.to_bytes(value.json().len() + 128).into());
                Some(())
            };
        let edits = [
            edit("tools", last_block),
            edit("system", last_block),
            edit("messages", end_of_context),
        ];
        edits
            .iter()
            .any(Option::is_some)
            .then(|| request.with_json(marked))
    }
}

impl Step<Http> for PromptCacheLayer {
    fn run(
        &self,
        mut call: Call<Http>,
        next: &impl Next<Http>,
    ) -> impl Future<Output = Outcome<Http>> + Send {
        let edited = match call.request.wire() {
            Some(Wire::AnthropicMessages) => self.with_marks(&call.request),
            Some(Wire::OpenAiChat | Wire::OpenAiResponses) => with_key(&call.request, &call.cx),
            _ => None,
        };
        call.request = edited.unwrap_or(call.request);
        next.run(call)
    }
}

fn with_key(request: &Request, cx: &Context) -> Option<Request> {
    let (scope, json) = (cx.scope()?, request.json().ok()?);
    if json.raw("prompt_cache_key").is_some()
        || Target::of(request, request.route()).rejects_extensions()
    {
        return None;
    }
    let mut json = json.clone();
    json.set("prompt_cache_key", &digest(scope).to_hex()[..32]);
    Some(request.with_json(json))
}

fn digest(scope: &Scope) -> blake3::Hash {
    blake3::hash(&llm_wire::json::to_bytes(&(
        scope.tenant_name(),
        scope.labels().collect::<Vec<_>>(),
    )))
}

/// Inside a JSON string the closing quote would be escaped, so a prompt that mentions marks does not count.
fn has_marks(body: &[u8]) -> bool {
    const NAME: &[u8] = b"\"cache_control\"";
    memmem::find_iter(body, NAME).any(|at| {
        let value = body[at + NAME.len()..]
            .trim_ascii_start()
            .strip_prefix(b":");
        value.is_some_and(|value| value.trim_ascii_start().starts_with(b"{"))
    })
}

/// The blocks of `content`, which a string becomes first.
fn blocks<'a, 'b>(content: &'b mut Json<'a>) -> Option<&'b mut Vec<Json<'a>>> {
    if let Json::Raw(text) = *content
        && text.is_text()
    {
        *content = vec![object! { "type": "text", "text": text }].into();
    }
    content.items()
}

fn takes_mark(block: &mut Json<'_>) -> bool {
    !(block.says("type", "thinking")
        || block.says("type", "redacted_thinking")
        || block
            .raw("text")
            .exact_text()
            .is_some_and(|text| text.trim().is_empty())
        || block.raw("defer_loading").get() == Some(true))
}

fn last_block<'a, 'b>(content: &'b mut Json<'a>) -> Option<&'b mut Json<'a>> {
    blocks(content)?
        .iter_mut()
        .rev()
        .find_map(|block| takes_mark(block).then_some(block))
}

/// The last block that the next request will likely repeat. A write costs extra, so the question is left out.
fn end_of_context<'a, 'b>(messages: &'b mut Json<'a>) -> Option<&'b mut Json<'a>> {
    let (last, history) = messages.items()?.split_last_mut()?;
    let is_long =
        |block: &Json<'_>| matches!(block, Json::Raw(raw) if raw.json().len() >= LONG_BYTES);
    let in_last = last.member("content")?.items().and_then(|blocks| {
        let (end, before) = blocks.split_last_mut()?;
        if end.says("type", "tool_result") {
            return Some(end);
        }
        before
            .iter_mut()
            .rev()
            .find_map(|block| (is_long(block) && takes_mark(block)).then_some(block))
    });
    in_last.or_else(|| {
        history
            .iter_mut()
            .rev()
            .find_map(|message| last_block(message.member("content")?))
    })
}
