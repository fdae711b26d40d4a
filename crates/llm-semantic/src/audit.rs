//! Compares hits with what the provider says, to measure how many are right and to evict the wrong ones.

use std::{sync::Arc, time::Duration};

use llm_cache::reuse::lifetime;
use llm_core::{Call, Kind, Next, Outcome};
use llm_http::Http;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};

use crate::{
    entry::Entry,
    fresh::{on_answer, text_only},
    layer::SemanticLayer,
    query::Query,
    replica,
    stats::Event,
};

/// As long as the stack's default deadline.
const AUDIT_TIMEOUT: Duration = Duration::from_secs(600);

/// How the provider answered an audited question.
enum FreshAnswer {
    Text(String),
    /// It declined or called a tool, which a stored text never does.
    NotText,
}

impl SemanticLayer {
    /// Sends a sampled hit to the provider in the background.
    pub(crate) fn audit_if_due(
        &self,
        query: Query,
        entry: Arc<Entry>,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) {
        let Some(permit) = self.shared.sampler.pick(self.settings.audit) else {
            return;
        };
        let call = Call {
            request: call.request.without_stream_flags(),
            cx: call.cx.detached(),
            ..call
        };
        let next = next.detach();
        self.spawn_audit(permit, query, entry, async move {
            let (sender, receiver) = oneshot::channel();
            drop(fetch(call, &next, sender).await);
            receiver.await.ok()
        });
    }

    /// Answers a shadow hit from the provider, and audits it against that answer.
    pub(crate) async fn fetch_and_audit(
        &self,
        query: Query,
        entry: Arc<Entry>,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> Outcome<Http> {
        let (sender, receiver) = oneshot::channel();
        if let Some(permit) = self.shared.sampler.pick(1.0) {
            self.spawn_audit(permit, query, entry, async { receiver.await.ok() });
        }
        fetch(call, next, sender).await
    }

    fn spawn_audit(
        &self,
        permit: OwnedSemaphorePermit,
        query: Query,
        entry: Arc<Entry>,
        fresh: impl Future<Output = Option<FreshAnswer>> + Send + 'static,
    ) {
        let layer = self.clone();
        tokio::spawn(async move {
            let agrees = async { layer.agrees(&query, &entry, fresh.await?).await };
            let event = match timeout(AUDIT_TIMEOUT, agrees).await {
                Ok(Some(true)) => Event::Agreed,
                Ok(Some(false)) => {
                    layer.evict(&query, &entry);
                    Event::Disagreed
                }
                Ok(None) | Err(_) => Event::Inconclusive,
            };
            layer.count(event);
            drop(permit);
        });
    }

    /// `None` if the verifier fails.
    async fn agrees(&self, query: &Query, entry: &Entry, fresh: FreshAnswer) -> Option<bool> {
        let FreshAnswer::Text(fresh) = fresh else {
            return Some(false);
        };
        let stored = entry.answer.text();
        if stored.trim() == fresh.trim() {
            return Some(true);
        }
        let verifier = &self.shared.verifier;
        let question = query.question.text();
        verifier.same_answer(question, &stored, &fresh).await.ok()
    }

    fn evict(&self, query: &Query, entry: &Arc<Entry>) {
        self.store.remove(entry);
        if let Some(list) = &query.list {
            replica::retract(list, entry);
        }
    }
}

/// Runs `call` and sends its answer to `sender`. Nothing is sent if the call failed or no model answered it.
async fn fetch(
    call: Call<Http>,
    next: &impl Next<Http>,
    sender: oneshot::Sender<FreshAnswer>,
) -> Outcome<Http> {
    let request = call.request.clone();
    let cx = call.cx.clone();
    let mut outcome = next.run(call).await;
    match &mut outcome {
        Ok(response) if lifetime(&cx, Duration::MAX).is_some() => {
            on_answer(response, request, |answer| {
                let fresh = match text_only(answer) {
                    Some(answer) => FreshAnswer::Text(answer.text().into_owned()),
                    None => FreshAnswer::NotText,
                };
                let _ = sender.send(fresh);
            });
        }
        Err(failed) if failed.kind() == Kind::Refused => {
            let _ = sender.send(FreshAnswer::NotText);
        }
        _ => {}
    }
    outcome
}
