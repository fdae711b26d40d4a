//! One request's way through the cache: embed, veto, verify, and then serve or keep.

use std::{sync::Arc, time::Duration};

use http::Response;
use llm_cache::reuse::{CacheControl, Fingerprint, Stamp, is_uncacheable, lifetime};
use llm_core::{Call, Ending, Next, Outcome, Report, Served, Step, saturating_add};
use llm_http::{Answer, Body, Choice, Http, Part, Request};
use tokio::time::Instant;

use crate::{
    Hit, SemanticLayer,
    guard::{Budget, Unavailable},
    index::Direction,
    layer::Settings,
    stats::Event,
    store::{Candidate, Entry},
    text::Question,
};

/// In longer text, one word that changes the answer is too easily overlooked.
const MAX_QUESTION_CHARS: usize = 256;
/// Verifications that one lookup may cost.
const MAX_VERIFIED: usize = 2;

/// A request, as the cache sees it.
struct Query {
    context: Fingerprint,
    question: Question,
    ttl: Duration,
    control: CacheControl,
    /// Taken on arrival, so that an invalidation at any later moment reaches the answer.
    stamp: Stamp,
}

impl Step<Http> for SemanticLayer {
    async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let Some(query) = self.query(&call) else {
            self.count(Event::Bypassed);
            return next.run(call).await;
        };
        let budget = Budget::new(self.settings.timeout, call.cx.remaining());
        let embedding =
            async { Direction::new(self.shared.embedder.embed(query.question.text()).await?) };
        let Ok(vector) = self.shared.embedder_guard.run(budget, embedding).await else {
            self.count(Event::Unavailable);
            return next.run(call).await;
        };
        match self.find(&query, &vector, &call.request, budget).await {
            Ok(Some((hit, response))) => {
                return self.serve(query.question, hit, response, call, next).await;
            }
            Ok(None) => self.count(Event::Miss),
            Err(Unavailable) => self.count(Event::Unavailable),
        }
        self.fetch_and_keep(query, vector, call, next).await
    }
}

impl SemanticLayer {
    /// `None` for a request that the cache must leave alone.
    fn query(&self, Call { request, cx, .. }: &Call<Http>) -> Option<Query> {
        let Settings {
            ttl,
            ttl_for,
            bypass_if,
            namespace,
            invalidator,
            ..
        } = &*self.settings;
        let ttl = ttl_for
            .as_ref()
            .and_then(|ttl_for| ttl_for(request))
            .unwrap_or(*ttl);
        let control = CacheControl::of(request.headers());
        if ttl.is_zero()
            || control.bypasses()
            || bypass_if.as_ref().is_some_and(|bypass| bypass(request))
        {
            return None;
        }
        let (text, rest) = request.last_question().filter(|(text, _)| {
            !text.trim_start().is_empty() && text.chars().nth(MAX_QUESTION_CHARS).is_none()
        })?;
        let question =
            Some(Question::new(&text)).filter(|it| self.shared.verifier.covers(it.language()))?;
        let context = Fingerprint::of(namespace, &rest, cx)?;
        Some(Query {
            context,
            question,
            ttl,
            control,
            stamp: invalidator.stamp(namespace, cx.scope()),
        })
    }

    async fn find(
        &self,
        Query {
            context,
            question,
            control,
            ..
        }: &Query,
        vector: &Direction,
        request: &Request,
        budget: Budget,
    ) -> Result<Option<(Candidate, Response<Body>)>, Unavailable> {
        let mut candidates = self.shared.store.nearest(context, vector);
        candidates.retain(
            |Candidate {
                 entry, similarity, ..
             }| {
                *similarity >= self.settings.min_similarity
                    && control.accepts(entry.stored.elapsed())
            },
        );
        for candidate in candidates
            .into_iter()
            .filter(|it| it.entry.question.may_equal(question))
            .take(MAX_VERIFIED)
        {
            if self.verify(candidate.entry.question.text(), question.text(), budget).await?
                && let Some(response) = self.respond(request, &candidate.entry.answer).await
                // Last, since an invalidation may have come while the verifier worked.
                && candidate.entry.is_live()
            {
                return Ok(Some((candidate, response)));
            }
        }
        Ok(None)
    }

    async fn verify(&self, stored: &str, asked: &str, budget: Budget) -> Result<bool, Unavailable> {
        let verdict = async { self.shared.verifier.same_question(stored, asked).await };
        Ok(stored == asked || self.shared.verifier_guard.run(budget, verdict).await?)
    }

    /// `answer` in the request's own format, if it meets today's contract.
    async fn respond(&self, request: &Request, answer: &Arc<Answer>) -> Option<Response<Body>> {
        let response = request.respond(answer.clone()).ok()?;
        if let Some(contract) = &self.settings.contract {
            contract.check(request, &response).await.ok()?;
        }
        Some(response)
    }

    async fn serve(
        &self,
        question: Question,
        hit: Candidate,
        response: Response<Body>,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> Outcome<Http> {
        let Candidate {
            entry, similarity, ..
        } = &hit;
        if let Some(observer) = &self.settings.on_hit {
            observer(&Hit {
                asked: question.text(),
                stored: entry.question.text(),
                similarity: *similarity,
            });
        }
        if self.settings.shadow {
            self.count(Event::ShadowHit);
            return self.audit_in_passing(question, hit, call, next).await;
        }
        self.count(Event::Hit);
        let model = Some(entry.answer.model.clone()).filter(|model| !model.is_empty());
        call.cx
            .served_without_call(Served::Semantic, entry.route.clone(), model);
        self.audit_if_due(question, hit, call, next);
        Ok(response)
    }

    async fn fetch_and_keep(
        &self,
        Query {
            context,
            question,
            ttl,
            control,
            stamp,
        }: Query,
        vector: Direction,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> Outcome<Http> {
        let (request, cx) = (call.request.clone(), call.cx.clone());
        let mut response = next.run(call).await?;
        if let Some(ttl) = lifetime(&cx, control.shorten(ttl)) {
            let (store, settings) = (self.shared.store.clone(), self.settings.clone());
            let route = cx.report().and_then(Report::route);
            on_answer(&mut response, request, move |answer| {
                let is_wanted = settings.store_if.as_ref().is_none_or(|keep| keep(answer));
                let Some(answer) = text_only(answer).filter(|_| is_wanted).map(Arc::new) else {
                    return;
                };
                let stored = Instant::now();
                let entry = Entry {
                    context,
                    question,
                    answer,
                    route,
                    stamp,
                    stored,
                    expires: saturating_add(stored, ttl),
                };
                if let Err(error) = store.insert(entry, vector, settings.max_bytes) {
                    tracing::debug!(%error, "the semantic cache could not keep an answer");
                }
            });
        }
        Ok(response)
    }
}

/// Calls `hook` once the response has ended, if a model has just written it and it is fit to serve again.
pub(crate) fn on_answer(
    response: &mut Response<Body>,
    request: Request,
    hook: impl FnOnce(&Answer) + Send + 'static,
) {
    if !is_uncacheable(response) {
        response.body_mut().on_end(move |end| {
            if let (Ending::Completed, Some(answer)) = (end.ending, end.answer)
                && llm_cache::reuse::may_keep(&request, answer)
            {
                hook(answer);
            }
        });
    }
}

/// The answer without its reasoning, which dwells on the wording of the question that it was written for.
/// `None` if it calls tools, whose arguments can copy that wording, or holds what cannot be written anew.
pub(crate) fn text_only(answer: &Answer) -> Option<Answer> {
    if !answer.is_plain()
        || answer
            .choices
            .iter()
            .flat_map(Choice::tool_calls)
            .next()
            .is_some()
    {
        return None;
    }
    let mut kept = answer.clone();
    kept.choices.first_mut()?.parts = vec![Part::Text(answer.text().into_owned())];
    Some(kept)
}
