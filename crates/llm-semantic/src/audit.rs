//! Compares hits with what the provider says, to measure how many are right and to evict the wrong.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use llm_cache::reuse::lifetime;
use llm_core::{Call, Kind, Next, Outcome};
use llm_http::Http;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};

use crate::{
    SemanticLayer,
    lookup::{on_answer, text_only},
    stats::Event,
    store::Candidate,
    text::Question,
};

const MAX_AT_ONCE: usize = 64;
/// As long as the stack's default deadline.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Picks the hits to audit, evenly, and caps the audits under way.
pub(crate) struct Sampler {
    hits: AtomicU64,
    slots: Arc<Semaphore>,
}

impl Sampler {
    pub(crate) fn new() -> Self {
        Self {
            hits: AtomicU64::new(0),
            slots: Arc::new(Semaphore::new(MAX_AT_ONCE)),
        }
    }

    fn pick(&self, share: f64) -> Option<OwnedSemaphorePermit> {
        let before = self.hits.fetch_add(1, Relaxed) as f64;
        let is_due = ((before + 1.0) * share.clamp(0.0, 1.0)).floor()
            > (before * share.clamp(0.0, 1.0)).floor();
        is_due.then(|| self.slots.clone().try_acquire_owned().ok())?
    }
}

/// What the provider made of an audited question.
enum Fresh {
    Text(String),
    /// It declined, or called a tool: not what the stored text did.
    Unlike,
}

impl SemanticLayer {
    /// Sends a sampled hit to the provider in the background.
    pub(crate) fn audit_if_due(
        &self,
        question: Question,
        hit: Candidate,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) {
        let Some(slot) = self.shared.sampler.pick(self.settings.audit) else {
            return;
        };
        let call = Call {
            request: call.request.without_stream_flags(),
            cx: call.cx.detached(),
            ..call
        };
        let next = next.detach();
        self.judge(slot, question, hit, async move {
            let (tell, told) = oneshot::channel();
            drop(fetch(call, &next, tell).await);
            told.await.ok()
        });
    }

    /// Answers a shadow hit from the provider, and judges it by that answer.
    pub(crate) async fn audit_in_passing(
        &self,
        question: Question,
        hit: Candidate,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> Outcome<Http> {
        let (tell, told) = oneshot::channel();
        if let Some(slot) = self.shared.sampler.pick(1.0) {
            self.judge(slot, question, hit, async { told.await.ok() });
        }
        fetch(call, next, tell).await
    }

    fn judge(
        &self,
        slot: OwnedSemaphorePermit,
        question: Question,
        hit: Candidate,
        fresh: impl Future<Output = Option<Fresh>> + Send + 'static,
    ) {
        let layer = self.clone();
        tokio::spawn(async move {
            let agrees = async {
                let Fresh::Text(fresh) = fresh.await? else {
                    return Some(false);
                };
                let stored = hit.entry.answer.text();
                if stored.trim() == fresh.trim() {
                    return Some(true);
                }
                layer
                    .shared
                    .verifier
                    .same_answer(question.text(), &stored, &fresh)
                    .await
                    .ok()
            };
            layer.count(match timeout(TIME_LIMIT, agrees).await {
                Ok(Some(true)) => Event::Agreed,
                Ok(Some(false)) => {
                    layer.shared.store.remove(hit.id);
                    Event::Disagreed
                }
                Ok(None) | Err(_) => Event::Inconclusive,
            });
            drop(slot);
        });
    }
}

/// Runs `call`, and tells what came of it unless it failed or a stand-in answered.
async fn fetch(
    call: Call<Http>,
    next: &impl Next<Http>,
    tell: oneshot::Sender<Fresh>,
) -> Outcome<Http> {
    let (request, cx) = (call.request.clone(), call.cx.clone());
    let mut outcome = next.run(call).await;
    match &mut outcome {
        Ok(response) if lifetime(&cx, Duration::MAX).is_some() => {
            on_answer(response, request, |answer| {
                let _ = tell.send(
                    text_only(answer)
                        .map_or(Fresh::Unlike, |it| Fresh::Text(it.text().into_owned())),
                );
            })
        }
        Err(failed) if failed.kind() == Kind::Refused => drop(tell.send(Fresh::Unlike)),
        _ => {}
    }
    outcome
}
