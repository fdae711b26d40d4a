//! Stores the answer to a question that missed.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use llm_cache::{SharedList, reuse::lifetime};
use llm_core::{Call, Next, Outcome, Report, saturating_add};
use llm_http::{Answer, Http};
use tokio::{
    runtime::Handle,
    time::{Instant, timeout},
};

use crate::{
    embedding::Embedding,
    entry::Entry,
    fresh::{on_answer, text_only},
    layer::SemanticLayer,
    query::Query,
    replica,
};

/// How much of an answer is embedded. Small models read no further.
const EMBEDDED_ANSWER_BYTES: usize = 1024;
const EMBEDDING_TIMEOUT: Duration = Duration::from_secs(10);

impl SemanticLayer {
    pub(crate) async fn fetch_and_store(
        &self,
        query: Query,
        embedding: Embedding,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> Outcome<Http> {
        let request = call.request.clone();
        let cx = call.cx.clone();
        let mut response = next.run(call).await?;
        if let Some(ttl) = lifetime(&cx, query.control.shorten(query.ttl)) {
            let layer = self.clone();
            let route = cx.report().and_then(Report::route);
            on_answer(&mut response, request, move |answer| {
                layer.store_answer(Query { ttl, ..query }, embedding, route, answer);
            });
        }
        Ok(response)
    }

    fn store_answer(
        self,
        query: Query,
        embedding: Embedding,
        route: Option<String>,
        answer: &Answer,
    ) {
        if self
            .settings
            .store_if
            .as_ref()
            .is_some_and(|keep| !keep(answer))
        {
            return;
        }
        let Some(answer) = text_only(answer) else {
            return;
        };
        let now = Instant::now();
        let entry = Arc::new(Entry {
            partition: query.partition,
            tenant: query.tenant,
            question: query.question,
            answer: Arc::new(answer),
            answer_embedding: OnceLock::new(),
            route,
            stamp: query.stamp,
            written: SystemTime::now(),
            ttl: query.ttl,
            expires: saturating_add(now, query.ttl),
            arrived: now,
            age_on_arrival: Duration::ZERO,
        });
        let max_bytes = self.settings.max_bytes;
        if self
            .store
            .insert(entry.clone(), embedding.clone(), max_bytes)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(self.learn_and_publish(entry, embedding, query.list));
        }
    }

    /// Does the part of storing that no request waits for.
    async fn learn_and_publish(
        self,
        entry: Arc<Entry>,
        question: Embedding,
        list: Option<SharedList>,
    ) {
        if let Some(embedding) = self.embed_answer(&entry).await {
            entry.answer_embedding.get_or_init(|| embedding);
        }
        self.store.learn_from(&entry, &question);
        if let Some(list) = list
            && entry.is_live()
        {
            replica::publish(&list, &entry, &question);
        }
    }

    /// `None` if the embedder is busy or fails. The answer then agrees only with identical ones.
    async fn embed_answer(&self, entry: &Entry) -> Option<Embedding> {
        let _permit = self.shared.answer_permits.try_acquire().ok()?;
        let text = entry.answer.text();
        let opening = &text[..text.floor_char_boundary(EMBEDDED_ANSWER_BYTES)];
        let embedder = &self.shared.embedder;
        let vector = embedder.embed_answer(opening, entry.question.language());
        let vector = timeout(EMBEDDING_TIMEOUT, vector).await.ok()?.ok()?;
        Embedding::new(vector).ok()
    }
}
