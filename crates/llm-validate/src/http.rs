//! What is expected of an answer on a provider's wire.
//!
//! Two parties have a say. The request demands a format, and gets no less than its provider would
//! give: a refusal or a cut answer still reaches the caller, and a schema that cannot be checked is
//! let through. The program's own rules and checks make no such allowance.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use llm_core::{Context, Failure, Kind, Note, Protocol, Scope};
use llm_http::{Answer, AnswerCheck, Body, Choice, Http, Request};
use llm_wire::Shape;
use tokio::time::timeout;

use crate::{
    checks::{CHECK_TIMEOUT, Checking, breach, run_checks},
    schema::{Fit, Meter, Uncheckable},
    settings::{Expectations, Settings},
    shape,
};

type Response = <Http as Protocol>::Response;

/// The work allowed for a request's own schemas: about a fifth of a second, and more for a long
/// answer.
const REQUEST_STEPS: usize = 20_000_000;
const STEPS_PER_ANSWER_BYTE: usize = 32;
/// The configured rules fail an answer that they cannot check, so they are allowed much more.
const RULE_STEPS: usize = 1_000_000_000;
/// How long an answer waits for the check of its request's own schemas.
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);

struct HttpExpectations {
    settings: Arc<Settings<Http>>,
    request: Request,
    shape: Shape,
    /// Whether the program has rules or checks of its own for this request.
    is_strict: bool,
}

pub(crate) fn expectations_of(
    settings: &Arc<Settings<Http>>,
    request: &Request,
) -> Result<Option<Arc<dyn Expectations<Http>>>, Failure> {
    let is_strict = !settings.rules.is_empty()
        || settings.has_checks()
        || request.extensions().get::<AnswerCheck>().is_some();
    match request.wire() {
        None if is_strict && has_prompt(request) => return Err(unknown_format()),
        Some(wire) if wire.is_conversation() => {}
        _ => return Ok(None),
    }
    let shape = request.shape();
    if !is_strict && !shape.is_contract() {
        return Ok(None);
    }
    Ok(Some(Arc::new(HttpExpectations {
        settings: settings.clone(),
        request: request.clone(),
        shape,
        is_strict,
    })))
}

/// Whether a request in an unknown format seems to ask a model for an answer.
fn has_prompt(request: &Request) -> bool {
    let prompts = ["contents", "input", "messages", "prompt"];
    let json = request.json();
    json.is_ok_and(|json| prompts.iter().any(|name| json.raw(name).is_some()))
}

fn unknown_format() -> Failure {
    let cause = "the answer must be checked, and the format of this path is not known";
    Failure::new(Kind::Unsupported, cause)
}

impl Expectations<Http> for HttpExpectations {
    fn check_stored(self: Arc<Self>, response: &Response) -> Checking {
        let answer = self.answer_in(response.body());
        let mut cx = Context::default();
        if let Some(scope) = self.request.extensions().get::<Scope>() {
            cx.set_scope(scope.clone());
        }
        async move { self.check(answer?, &cx, REQUEST_PATIENCE).await }.boxed()
    }

    fn check_fresh<'a>(
        self: Arc<Self>,
        response: &'a mut Response,
        cx: &Context,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        let cx = cx.clone();
        let body = response.body_mut();
        if body.is_stream() && !self.settings.buffers {
            self.clone().check_at_end(body, cx.clone());
            return self.note_unsupported_schema(cx).map(Ok).boxed();
        }
        Box::pin(async move {
            if let Err(failure) = body.buffer_stream().await
                && (!failure.is_answer() || self.tolerates(&failure))
            {
                return Err(failure);
            }
            match self.answer_in(body) {
                Ok(answer) => self.check(answer, &cx, patience(&cx)).await,
                Err(unreadable) if self.is_strict => Err(unreadable),
                Err(_) => {
                    cx.note(Note::Unchecked);
                    Ok(())
                }
            }
        })
    }

    fn tolerates(&self, failure: &Failure) -> bool {
        !self.is_strict && failure.kind() == Kind::Refused
    }

    fn reask(&self, response: &Response, breach: &Failure) -> Option<Request> {
        let answer = response.body().answer()?;
        if answer.is_truncated() {
            return None;
        }
        let correction = format!(
            "That was not accepted: {}\nAnswer again with this corrected, and add no comment.",
            breach.message()
        );
        self.request.followed_by(answer, &correction)
    }
}

/// Half of the time left is kept for passing the answer on unchecked.
fn patience(cx: &Context) -> Duration {
    REQUEST_PATIENCE.min(cx.remaining() / 2)
}

impl HttpExpectations {
    fn answer_in(&self, body: &Body) -> Result<Arc<Answer>, Failure> {
        if let Some(answer) = body.shared_answer() {
            return Ok(answer.clone());
        }
        let whole = self.request.wire().zip(body.as_bytes());
        let answer = whole.and_then(|(wire, bytes)| wire.read(bytes).ok());
        answer.map(Arc::new).ok_or_else(|| {
            Failure::new(
                Kind::InvalidOutput,
                "the answer could not be read for its check",
            )
        })
    }

    fn check_at_end(self: Arc<Self>, body: &mut Body, cx: Context) {
        body.check_stream(move |answer| {
            Box::pin(async move {
                match self.check(answer, &cx, REQUEST_PATIENCE).await {
                    Err(breach) if !breach.is_answer() => {
                        cx.amend(breach.kind());
                        Err(breach)
                    }
                    _ => Ok(()),
                }
            })
        });
    }

    /// A stream's headers leave before its check, so what is known already is noted now.
    async fn note_unsupported_schema(self: Arc<Self>, cx: Context) {
        let Some(schema) = self.shape.schema.clone() else {
            return;
        };
        let store = self.settings.store.clone();
        let compile = move |meter: &mut Meter| store.compile(&schema, meter).map(|_| Fit::Fits);
        if self
            .run(&cx, REQUEST_STEPS, patience(&cx), compile)
            .await
            .is_err()
        {
            cx.note(Note::Unchecked);
        }
    }

    async fn check(
        self: Arc<Self>,
        answer: Arc<Answer>,
        cx: &Context,
        patience: Duration,
    ) -> Result<(), Failure> {
        if let Some(flaw) = self.request.flaw_in(&answer) {
            let stands = self.tolerates(&flaw);
            return Err(flaw.with_is_answer(stands));
        }
        if let Err(detail) = self.check_shape(&answer, cx, patience).await {
            let stands = !self.is_strict && answer.is_truncated();
            return Err(breach("the answer breaks its contract", detail).with_is_answer(stands));
        }
        if let Err(detail) = self.check_rules(&answer, cx).await {
            return Err(breach("the answer breaks its contract", detail));
        }
        if let Some(check) = self.request.extensions().get::<AnswerCheck>() {
            check.run(&answer)?;
        }
        run_checks(&self.settings.answer_checks, &self.request, &answer).await
    }

    async fn check_shape(
        self: &Arc<Self>,
        answer: &Arc<Answer>,
        cx: &Context,
        patience: Duration,
    ) -> Result<(), String> {
        for choice in &answer.choices {
            shape::check_syntax(&self.shape, choice)?;
        }
        let steps =
            REQUEST_STEPS.saturating_add(STEPS_PER_ANSWER_BYTE.saturating_mul(size(answer)));
        let this = self.clone();
        let job = for_each_choice(answer, move |choice, meter| {
            shape::check_schemas(&this.shape, choice, &this.settings.store, meter)
        });
        match self.run(cx, steps, patience, job).await {
            Ok(Fit::Breach(detail)) => return Err(detail),
            Ok(Fit::Fits) => {}
            Ok(Fit::Undecided) | Err(_) => cx.note(Note::Unchecked),
        }
        Ok(())
    }

    async fn check_rules(
        self: &Arc<Self>,
        answer: &Arc<Answer>,
        cx: &Context,
    ) -> Result<(), String> {
        if self.settings.rules.is_empty() {
            return Ok(());
        }
        let this = self.clone();
        let job = for_each_choice(answer, move |choice, meter| {
            if this.is_exempt_from_rules(choice) {
                return Ok(Fit::Fits);
            }
            this.settings.rules.check(&choice.text(), meter)
        });
        match self.run(cx, RULE_STEPS, CHECK_TIMEOUT, job).await {
            Ok(Fit::Fits) => Ok(()),
            Ok(Fit::Breach(detail)) => Err(detail),
            Ok(Fit::Undecided) => Err("a pattern backtracks too long on the answer".into()),
            Err(cause) => Err(format!("the answer could not be checked: {cause}")),
        }
    }

    fn is_exempt_from_rules(&self, choice: &Choice) -> bool {
        let will_be_parsed = self.shape.json || self.settings.rules.need_structure();
        choice.calls_tool()
            || choice.is_paused()
            || (choice.is_empty() && !will_be_parsed && self.request.may_be_empty())
    }

    async fn run(
        &self,
        cx: &Context,
        steps: usize,
        patience: Duration,
        job: impl Fn(&mut Meter) -> Result<Fit, Uncheckable> + Send + 'static,
    ) -> Result<Fit, Uncheckable> {
        let tenant = cx.scope().and_then(Scope::tenant_name);
        let running = self.settings.store.workers().run(tenant, steps, job);
        timeout(patience, running)
            .await
            .unwrap_or(Err(Uncheckable::TooCostly))
    }
}

fn for_each_choice(
    answer: &Arc<Answer>,
    check: impl Fn(&Choice, &mut Meter) -> Result<Fit, Uncheckable> + Send + 'static,
) -> impl Fn(&mut Meter) -> Result<Fit, Uncheckable> + Send + 'static {
    let answer = answer.clone();
    move |meter| Fit::all(answer.choices.iter().map(|choice| check(choice, meter)))
}

/// The bytes of an answer that schemas apply to.
fn size(answer: &Answer) -> usize {
    let of_choice = |choice: &Choice| {
        let arguments: usize = choice.tool_calls().map(|call| call.arguments.len()).sum();
        choice.text().len() + arguments
    };
    answer.choices.iter().map(of_choice).sum()
}
