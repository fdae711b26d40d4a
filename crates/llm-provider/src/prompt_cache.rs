//! Asks providers to cache the stable start of a prompt.

use llm_core::{Call, Context, Next, Outcome, Scope, Step};
use llm_http::{Http, Request, Wire};
use llm_wire::Models;

use crate::translate::route;

/// Asks providers to cache the part of a prompt that stays the same from call to call.
///
/// For Anthropic it marks the tools, the system prompt and the history or a long document. For OpenAI it sets
/// `prompt_cache_key` to a digest of the [`Scope`]. A request with marks or a key of its own is left as it is.
/// Put it inside [`TranslateLayer`](crate::TranslateLayer), where it sees the route's format.
#[derive(Clone, Copy, Debug, Default)]
pub struct PromptCacheLayer {
    for_an_hour: bool,
}

llm_http::layer!(PromptCacheLayer => PromptCacheService);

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
        let marked = llm_wire::with_cache_marks(request.json().ok()?, self.for_an_hour)?;
        Some(request.with_json(marked))
    }
}

impl Step<Http> for PromptCacheLayer {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let edited = match call.request.wire() {
            Some(Wire::AnthropicMessages) => self.with_marks(&call.request),
            Some(Wire::OpenAiChat | Wire::OpenAiResponses) => with_key(&call.request, &call.cx),
            _ => None,
        };
        call.request = edited.unwrap_or(call.request);
        next.run(call).await
    }
}

fn with_key(request: &Request, cx: &Context) -> Option<Request> {
    const KEY: &str = "prompt_cache_key";
    let scope = cx.scope()?;
    let json = request.json().ok()?;
    let models = Models::new();
    if json.raw(KEY).is_some()
        || route::facts(&models, request, &route::model(request)).rejects(KEY)
    {
        return None;
    }
    let mut json = json.clone();
    json.set(KEY, &digest(scope).to_hex()[..32]);
    Some(request.with_json(json))
}

fn digest(scope: &Scope) -> blake3::Hash {
    let labels: Vec<_> = scope.labels().collect();
    blake3::hash(&llm_wire::json::to_bytes(&(scope.tenant_name(), labels)))
}
