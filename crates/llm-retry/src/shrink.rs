use std::{fmt, sync::Arc};

use llm_core::{Call, Kind, Next, Note, Outcome, Protocol, Step};
#[cfg(feature = "http")]
use llm_http::Http;

const MAX_ROUNDS: usize = 4;

type Hook<R> = dyn Fn(&R) -> Option<R> + Send + Sync;

/// Runs a request that was too long for the model again, smaller, up to four times.
///
/// The answer is then to less than the caller sent, so the report and `x-llm-notes` say `shrunk`.
pub struct ShrinkLayer<
    #[cfg(feature = "http")] P: Protocol = Http,
    #[cfg(not(feature = "http"))] P: Protocol,
> {
    hook: Arc<Hook<P::Request>>,
}

llm_core::layer!(ShrinkLayer<P>);
#[cfg(feature = "http")]
llm_http::layer!(ShrinkLayer => ShrinkService);

#[cfg(feature = "http")]
impl ShrinkLayer {
    /// Shrinks with `hook`, which returns `None` when it can do no more.
    pub fn new(
        hook: impl Fn(&llm_http::Request) -> Option<llm_http::Request> + Send + Sync + 'static,
    ) -> Self {
        Self {
            hook: Arc::new(hook),
        }
    }

    /// Drops about the older half of the conversation each time. System prompts, the last user turn and the
    /// pairing of tool calls with their results are kept.
    pub fn drop_oldest_turns() -> Self {
        Self::new(llm_http::Request::without_oldest_turns)
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static>
    ShrinkLayer<llm_core::Custom<Req, Res, Err>>
{
    /// Shrinks a request of your own type with `hook`, which returns `None` when it can do no more.
    pub fn custom(hook: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static) -> Self {
        Self {
            hook: Arc::new(hook),
        }
    }
}

impl<P: Protocol> Clone for ShrinkLayer<P> {
    fn clone(&self) -> Self {
        Self {
            hook: self.hook.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for ShrinkLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ShrinkLayer")
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for ShrinkLayer<P> {
    async fn run(&self, mut call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let mut rounds = 0;
        loop {
            let outcome = next.run(call.clone()).await;
            let failure = outcome.as_ref().err().map(|failed| &failed.failure);
            let is_too_long = failure.is_some_and(|it| it.kind() == Kind::ContextTooLong);
            if is_too_long
                && rounds < MAX_ROUNDS
                && let Some(smaller) = (self.hook)(&call.request)
            {
                call.request = smaller;
                rounds += 1;
                continue;
            }
            if rounds > 0 && failure.is_none_or(|it| it.is_answer()) {
                call.cx.note(Note::Shrunk);
            }
            return outcome;
        }
    }
}
