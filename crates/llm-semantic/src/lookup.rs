//! One request's way through the cache: embed, search, vote, verify, and then serve or fetch.

use http::Response;
use llm_cache::reuse::may_keep;
use llm_core::{Call, ConfigError, Next, Outcome, Served, Step};
use llm_http::{Body, Http, Request};
use tokio::time::timeout_at;

use crate::{
    embedding::Embedding,
    entry::Neighbour,
    guard::{TimeLimit, Unavailable},
    layer::{Hit, SemanticLayer},
    query::Query,
    replica::Replica,
    stats::Event,
    vote::{self, Candidate},
};

impl Step<Http> for SemanticLayer {
    async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let Some(mut query) = Query::new(self, &call) else {
            self.count(Event::Bypassed);
            return next.run(call).await;
        };
        let limit = TimeLimit::new(self.settings.timeout, call.cx.remaining());
        let Ok(embedding) = self.embed(&query, limit).await else {
            self.count(Event::Unavailable);
            return next.run(call).await;
        };
        // A slow shared store leaves half of the remaining time for the verifier.
        let _ = timeout_at(limit.halfway(), self.catch_up(&mut query)).await;
        match self.find(&query, &embedding, &call.request, limit).await {
            Ok(Some((hit, response))) => return self.serve(query, hit, response, call, next).await,
            Ok(None) => self.count(Event::Miss),
            Err(Unavailable) => self.count(Event::Unavailable),
        }
        self.fetch_and_store(query, embedding, call, next).await
    }

    fn check(&self) -> Result<(), ConfigError> {
        if let Some(error) = &self.settings.error {
            return Err(error.clone());
        }
        match &self.settings.sharing.exact {
            Some(exact) => exact.check_namespace(&self.settings.namespace),
            None => Ok(()),
        }
    }
}

impl SemanticLayer {
    async fn embed(&self, query: &Query, limit: TimeLimit) -> Result<Embedding, Unavailable> {
        let question = &query.question;
        let embedding = async {
            let embedder = &self.shared.embedder;
            Embedding::new(embedder.embed(question.text(), question.language()).await?)
        };
        self.shared.embedder_guard.run(limit, embedding).await
    }

    /// Opens the query's list in the shared store, if there is one, and takes in what other instances stored.
    async fn catch_up(&self, query: &mut Query) {
        let Some(exact) = &self.settings.sharing.exact else {
            return;
        };
        query.list = exact
            .open_list(query.partition, &query.stamp, query.ttl)
            .await;
        let replica = Replica {
            store: &self.store,
            partition: query.partition,
            tenant: query.tenant,
            stamp: &query.stamp,
            max_bytes: self.settings.max_bytes,
        };
        if let Some(list) = &query.list {
            replica.catch_up(list).await;
        }
    }

    /// The entry to serve, with its answer in the request's own format.
    async fn find(
        &self,
        query: &Query,
        embedding: &Embedding,
        request: &Request,
        limit: TimeLimit,
    ) -> Result<Option<(Neighbour, Response<Body>)>, Unavailable> {
        let Some(hit) = self.verified_entry(query, embedding, limit).await? else {
            return Ok(None);
        };
        // The request may bring a check of its own, which the stored answer has not met yet.
        if !may_keep(request, &hit.entry.answer) {
            return Ok(None);
        }
        let Ok(response) = request.respond(hit.entry.answer.clone()) else {
            return Ok(None);
        };
        if let Some(contract) = &self.settings.contract
            && contract.check(request, &response).await.is_err()
        {
            return Ok(None);
        }
        // Checked last, since an invalidation may have come while the verifier worked.
        Ok(hit.entry.is_live().then_some((hit, response)))
    }

    async fn verified_entry(
        &self,
        query: &Query,
        embedding: &Embedding,
        limit: TimeLimit,
    ) -> Result<Option<Neighbour>, Unavailable> {
        let asked = query.question.text();
        if let Some(entry) = self.store.get(&query.partition, asked)
            && entry.is_live()
            && query.control.accepts(entry.age())
        {
            let similarity = 1.0;
            return Ok(Some(Neighbour { similarity, entry }));
        }

        let found = self.store.search(&query.partition, embedding);
        let may_serve = |neighbour: &Neighbour| {
            neighbour.similarity >= self.settings.min_similarity
                && query.control.accepts(neighbour.entry.age())
        };
        let Some(Candidate { neighbour, needs }) = vote::choose(
            &query.question,
            &found.neighbours,
            found.max_answer_distance,
            may_serve,
        ) else {
            return Ok(None);
        };
        let stored = neighbour.entry.question.text();
        // The block keeps a paused verifier from being called at all.
        let verdict = async { self.shared.verifier.same_question(stored, asked).await };
        let verdict = self.shared.verifier_guard.run(limit, verdict).await?;
        Ok((verdict >= needs).then(|| neighbour.clone()))
    }

    async fn serve(
        &self,
        query: Query,
        hit: Neighbour,
        response: Response<Body>,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> Outcome<Http> {
        let Neighbour { entry, similarity } = hit;
        if let Some(observer) = &self.settings.on_hit {
            observer(&Hit {
                asked: query.question.text(),
                stored: entry.question.text(),
                similarity,
            });
        }
        if self.settings.shadow {
            self.count(Event::ShadowHit);
            return self.fetch_and_audit(query, entry, call, next).await;
        }
        self.count(Event::Hit);
        let model = Some(entry.answer.model.clone()).filter(|model| !model.is_empty());
        call.cx
            .served_without_call(Served::Semantic, entry.route.clone(), model);
        self.audit_if_due(query, entry, call, next);
        Ok(response)
    }
}
