//! The contract of a request on a provider's wire.

use std::{collections::HashMap, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use llm_core::{Context, Failure, Kind, Protocol};
use llm_http::{Answer, Body, Choice, Http, Part, Request, ToolCall, Wire};
use llm_wire::Shape;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::{
    judge::{Judge, Prepared, Settings, Terms, Verdict, breach, run_checks},
    rules::fits,
    schema::{Schema, Schemas, off_thread},
};

type Response = <Http as Protocol>::Response;

const MAX_STRICT_TOOLS: usize = 512;
const MAX_SCHEMAS_BYTES: usize = 2 << 20;
const MAX_SCHEMAS_WEIGHT: usize = 48 << 20;
/// A check that cannot take more steps than this is not worth another thread.
const QUICK: u64 = 1 << 20;

pub(crate) struct OnWire(pub(crate) Arc<Schemas>);

struct WireTerms {
    settings: Arc<Settings<Http>>,
    request: Request,
    json: bool,
    tool_required: bool,
    schema: Option<Arc<Schema>>,
    tools: HashMap<String, Arc<Schema>>,
}

impl OnWire {
    fn draw_up(
        &self,
        settings: &Arc<Settings<Http>>,
        request: &Request,
    ) -> Option<impl Future<Output = Result<Arc<WireTerms>, Failure>> + use<>> {
        request
            .wire()
            .filter(|wire| *wire != Wire::OpenAiEmbeddings)?;
        let shape = request.shape();
        let binds =
            shape.is_contract() || !settings.rules.is_empty() || !settings.answer_checks.is_empty();
        binds.then(|| WireTerms::new(self.0.clone(), settings.clone(), request.clone(), shape))
    }
}

impl Judge<Http> for OnWire {
    fn terms(&self, settings: &Arc<Settings<Http>>, request: &Request) -> Option<Prepared<Http>> {
        Some(
            self.draw_up(settings, request)?
                .map(|terms| Ok(terms? as Arc<dyn Terms<Http>>))
                .boxed(),
        )
    }

    fn review(
        &self,
        settings: &Arc<Settings<Http>>,
        request: &Request,
        response: &Response,
    ) -> Verdict {
        let Some(terms) = self.draw_up(settings, request) else {
            return std::future::ready(Ok(())).boxed();
        };
        let answer = answer_in(request, response.body());
        Box::pin(async move { terms.await?.judge(answer?).await })
    }

    fn reask(&self, request: &Request, response: &Response, breach: &Failure) -> Option<Request> {
        let answer = response
            .body()
            .answer()
            .filter(|answer| !answer.is_truncated())?;
        let why = breach.message();
        request.followed_by(
            answer,
            &format!("That was not accepted: {why}\nAnswer again with this corrected, and add no comment."),
        )
    }
}

fn answer_in(request: &Request, body: &Body) -> Result<Arc<Answer>, Failure> {
    match (body.shared_answer(), request.wire().zip(body.as_bytes())) {
        (Some(answer), _) => Ok(answer.clone()),
        (None, Some((wire, bytes))) => wire.read(bytes).map(Arc::new),
        (None, None) => Err(Failure::new(
            Kind::InvalidOutput,
            "the answer could not be read for its check",
        )),
    }
}

impl Terms<Http> for WireTerms {
    fn enforce<'a>(
        self: Arc<Self>,
        response: &'a mut Response,
        cx: &Context,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        let body = response.body_mut();
        if body.is_stream() && !self.settings.buffers {
            let cx = cx.clone();
            body.check_stream(move |answer| {
                Box::pin(async move {
                    self.judge(answer)
                        .await
                        .inspect_err(|breach| cx.amend(breach.kind()))
                })
            });
            return std::future::ready(Ok(())).boxed();
        }
        Box::pin(async move {
            match body.buffer_stream().await {
                Err(failure) if !failure.is_answer() => Err(failure),
                _ => self.clone().judge(answer_in(&self.request, body)?).await,
            }
        })
    }
}

impl WireTerms {
    async fn new(
        schemas: Arc<Schemas>,
        settings: Arc<Settings<Http>>,
        request: Request,
        shape: Shape,
    ) -> Result<Arc<Self>, Failure> {
        let too_much = || {
            Failure::new(
                Kind::InvalidRequest,
                "the request's JSON Schemas are too many or too large to check",
            )
        };
        let bytes: usize = shape.strict_tools.iter().map(|(_, text)| text.len()).sum();
        if shape.strict_tools.len() > MAX_STRICT_TOOLS || bytes > MAX_SCHEMAS_BYTES {
            return Err(too_much());
        }
        let schema = match &shape.schema {
            Some(text) => Some(schemas.get(text).await?),
            None => None,
        };
        let (mut tools, mut weight) = (HashMap::with_capacity(shape.strict_tools.len()), 0);
        for (name, text) in shape.strict_tools {
            let schema = schemas.get(&text).await?;
            weight += schema.weight();
            if weight > MAX_SCHEMAS_WEIGHT {
                return Err(too_much());
            }
            tools.insert(name, schema);
        }
        let json = shape.json || schema.is_some();
        Ok(Arc::new(Self {
            settings,
            request,
            json,
            tool_required: shape.tool_required,
            schema,
            tools,
        }))
    }

    async fn judge(self: Arc<Self>, answer: Arc<Answer>) -> Result<(), Failure> {
        if let Some(flaw) = self.request.flaw_in(&answer) {
            return Err(flaw.with_is_answer(false));
        }
        let is_quick = self.effort(&answer) <= QUICK;
        let (terms, said) = (self.clone(), answer.clone());
        let check = move || {
            said.choices
                .iter()
                .try_for_each(|choice| terms.check(choice))
        };
        let checked = if is_quick {
            check()
        } else {
            off_thread(check).await?
        };
        checked.map_err(|detail| breach("the answer breaks its contract", detail))?;
        run_checks(&self.settings.answer_checks, &self.request, &answer).await
    }

    fn effort(&self, answer: &Answer) -> u64 {
        let of_text = self
            .schema
            .iter()
            .chain(self.settings.rules.schemas())
            .map(|it| it.effort())
            .sum::<u64>();
        let effort = |part: &Part| match part {
            Part::Text(text) => (1 + of_text).saturating_mul(1 + text.len() as u64),
            Part::ToolCall(call) => {
                let of_call = self
                    .tools
                    .get(&call.name)
                    .map_or(1, |schema| schema.effort());
                of_call.saturating_mul(1 + call.arguments.len() as u64)
            }
            _ => 0,
        };
        answer
            .choices
            .iter()
            .flat_map(|choice| &choice.parts)
            .map(effort)
            .fold(0, u64::saturating_add)
    }

    fn check(&self, choice: &Choice) -> Result<(), String> {
        if choice.tool_calls().next().is_some() {
            return choice
                .tool_calls()
                .try_for_each(|call| self.check_call(call));
        }
        if self.tool_required {
            return Err("the answer calls no tool, though the request demands it".into());
        }
        let (rules, text) = (&self.settings.rules, choice.text());
        if choice.is_empty()
            && !self.json
            && !rules.need_structure()
            && self.request.follows_tool_result()
        {
            return Ok(());
        }
        let mut json = Value::Null;
        if self.schema.is_some() || rules.need_json() {
            json = parse(&text, "the answer")?;
        } else if self.json {
            parse::<IgnoredAny>(&text, "the answer")?;
        }
        self.schema
            .iter()
            .try_for_each(|schema| fits(schema, &json))?;
        rules.check(&text, &json)
    }

    fn check_call(&self, call: &ToolCall) -> Result<(), String> {
        const WHAT: &str = "a tool call's input";
        match self.tools.get(&call.name) {
            Some(schema) => schema
                .check(&parse(call.arguments_json(), WHAT)?)
                .map_err(|breach| {
                    format!(
                        "the arguments for the tool `{}` do not fit its schema: {breach}",
                        call.name
                    )
                }),
            None if call.freeform => Ok(()),
            None => parse::<IgnoredAny>(call.arguments_json(), WHAT).map(drop),
        }
    }
}

fn parse<T: DeserializeOwned>(text: &str, what: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("{what} is not JSON: {error}"))
}
