use std::{fmt, future::ready, path::Path, sync::Arc};

use futures_util::FutureExt;
use llm_core::{
    Call, ConfigError, Contract, Custom, Failed, Failure, Kind, Next, Note, Outcome, Protocol, Step,
};
use llm_http::{Answer, Http, Request};
use serde::Serialize;

use crate::{
    checks::Checking,
    custom, http,
    rules::{Field, Rule, Rules},
    settings::{Expectations, ExpectationsOf, Settings},
    store::SchemaStore,
};

/// Turns an answer that breaks its contract into an `invalid_output` failure.
///
/// The contract is the request's own schema, JSON mode or strict tools, its
/// [`AnswerCheck`](llm_http::AnswerCheck), and every rule set here. A request with none of these passes untouched. It is also a [`Contract`], to hand to a cache or a degrade layer.
pub struct ValidateLayer<P: Protocol = Http>(Arc<Settings<P>>);

llm_core::layer!(ValidateLayer<P>);
llm_http::layer!(ValidateLayer => ValidateService);

impl ValidateLayer {
    /// Holds answers to what each request itself demands.
    pub fn new() -> Self {
        Self::expecting(http::expectations_of)
    }

    /// The text must be JSON that fits `schema`, such as a `serde_json::json!` value.
    pub fn schema(self, schema: &impl Serialize) -> Result<Self, ConfigError> {
        let text =
            serde_json::to_string(schema).map_err(|error| ConfigError::new("schema", error))?;
        Ok(self.with(Rule::schema(text).map_err(|cause| ConfigError::new("schema", cause))?))
    }

    /// The text must be JSON that fits the schema in this file, which is read now.
    pub fn schema_file(self, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let invalid = |cause: &dyn fmt::Display| {
            ConfigError::new("schema_file", format!("{}: {cause}", path.display()))
        };
        let text = std::fs::read_to_string(path).map_err(|error| invalid(&error))?;
        let rule = Rule::schema(text.trim_start_matches('\u{feff}').into());
        Ok(self.with(rule.map_err(|cause| invalid(&cause))?))
    }

    /// The text must be JSON that fits the schema of `T`.
    #[cfg(feature = "schemars")]
    pub fn schema_of<T: schemars::JsonSchema>(self) -> Result<Self, ConfigError> {
        self.schema(&schemars::schema_for!(T))
    }

    /// The text must be JSON in which these fields are present and not `null`. A field is a top-level name, or
    /// a JSON pointer such as `/order/id`.
    pub fn required(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        fields.into_iter().fold(self, |layer, field| {
            layer.with(Rule::Required(Field(field.into())))
        })
    }

    /// The text, without the spaces around it, must be one of `labels`.
    pub fn labels(
        self,
        labels: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, ConfigError> {
        Ok(self.with(Rule::labels(None, labels)?))
    }

    /// The text must be JSON in which `field`, named as for [`required`](Self::required), is one of `labels`.
    pub fn field_labels(
        self,
        field: impl Into<String>,
        labels: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, ConfigError> {
        Ok(self.with(Rule::labels(Some(Field(field.into())), labels)?))
    }

    /// The text, without the spaces around it, must have at least this many characters.
    pub fn min_chars(self, least: usize) -> Self {
        if least == 0 {
            self
        } else {
            self.with(Rule::MinChars(least))
        }
    }

    /// Has `check`, such as a safety filter, judge each answer that meets the other rules, and each cache hit.
    ///
    /// The caller gets its `Err` as the error's message. A check that takes over a minute has not passed.
    pub fn check<F>(self, check: impl Fn(Request, Arc<Answer>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let check = move |request: &Request, answer: &Arc<Answer>| {
            check(request.clone(), answer.clone()).boxed()
        };
        self.change(|settings| settings.answer_checks.push(Arc::new(check)))
    }

    /// Holds back a stream under a contract until it has passed, so that a bad one can still fall back.
    pub fn buffer(self, buffer: bool) -> Self {
        self.change(|settings| settings.buffers = buffer)
    }

    /// Shows the model what was wrong with its answer and asks once more. A stream needs [`buffer`](Self::buffer).
    pub fn reask(self, reask: bool) -> Self {
        self.change(|settings| settings.reasks = reask)
    }

    fn with(self, rule: Rule) -> Self {
        self.change(|settings| settings.rules.add(rule))
    }
}

impl Default for ValidateLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<Req, Res, Err> ValidateLayer<Custom<Req, Res, Err>>
where
    Req: Clone + Send + Sync + 'static,
    Res: Send + 'static,
    Err: Send + 'static,
{
    /// Holds your own responses to `check`, whose `Err` says what is wrong.
    pub fn custom(
        check: impl Fn(&Req, &Res) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self::expecting(custom::expectations_of)
            .check(move |request, response| ready(check(request, response)))
    }

    /// Adds an async check. It takes what it needs from its arguments before its future starts.
    pub fn check<F>(self, check: impl Fn(&Req, &Res) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let check = move |request: &Req, response: &llm_core::Tracked<Res>| {
            check(request, response).boxed()
        };
        self.change(|settings| settings.response_checks.push(Arc::new(check)))
    }
}

impl<P: Protocol> ValidateLayer<P> {
    /// Keeps requests' schemas in `store`, and runs costly checks on its threads.
    pub fn sharing(self, store: &SchemaStore) -> Self {
        self.change(|settings| settings.store = store.clone())
    }

    fn expecting(expectations_of: ExpectationsOf<P>) -> Self {
        Self(Arc::new(Settings {
            expectations_of,
            store: SchemaStore::new(),
            rules: Rules::default(),
            response_checks: Vec::new(),
            answer_checks: Vec::new(),
            buffers: false,
            reasks: false,
        }))
    }

    fn change(mut self, edit: impl FnOnce(&mut Settings<P>)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }
}

impl<P: Protocol> Clone for ValidateLayer<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for ValidateLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings {
            buffers, reasks, ..
        } = &*self.0;
        f.debug_struct("ValidateLayer")
            .field("buffer", buffers)
            .field("reask", reasks)
            .finish_non_exhaustive()
    }
}

impl<P: Protocol> Contract<P> for ValidateLayer<P> {
    fn check(&self, request: &P::Request, response: &P::Response) -> Checking {
        match (self.0.expectations_of)(&self.0, request) {
            Ok(Some(expected)) => expected.check_stored(response),
            Ok(None) => ready(Ok(())).boxed(),
            Err(failure) => ready(Err(failure)).boxed(),
        }
    }

    fn fingerprint(&self) -> Option<u64> {
        // A user's check may change its mind, as a blocklist does when it grows.
        (!self.0.has_checks()).then(|| self.0.rules.fingerprint())
    }
}

impl<P: Protocol<Request: Clone>> Step<P> for ValidateLayer<P> {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        match (self.0.expectations_of)(&self.0, &call.request)? {
            None => next.run(call).await,
            // The future is large, and a request with no contract should not carry it.
            Some(expected) => Box::pin(self.ask_and_reask(expected, call, next)).await,
        }
    }
}

impl<P: Protocol<Request: Clone>> ValidateLayer<P> {
    async fn ask_and_reask(
        &self,
        expected: Arc<dyn Expectations<P>>,
        mut call: Call<P>,
        next: &impl Next<P>,
    ) -> Outcome<P> {
        let (response, breach) = match ask(&expected, call.clone(), next).await {
            Asked::Done(outcome) => return outcome,
            Asked::Breach(response, breach) => (response, breach),
        };
        let may_reask = self.0.reasks && breach.kind() == Kind::InvalidOutput;
        let again = response
            .filter(|_| may_reask)
            .and_then(|response| expected.reask(&response, &breach));
        let Some(again) = again else {
            return Err(breach.into());
        };
        call.request = again;
        call.cx.note(Note::Reasked);
        match ask(&expected, call, next).await {
            // The caller is not to blame for a request that the re-ask made too long or invalid.
            Asked::Done(Err(failed)) if !failed.allows_stand_in() => Err(breach.into()),
            Asked::Done(outcome) => outcome,
            Asked::Breach(_, breach) => Err(breach.into()),
        }
    }
}

enum Asked<P: Protocol> {
    /// The outcome goes to the layer outside as it is.
    Done(Outcome<P>),
    /// The response, if there is one, must not reach the caller.
    Breach(Option<P::Response>, Failure),
}

async fn ask<P: Protocol>(
    expected: &Arc<dyn Expectations<P>>,
    call: Call<P>,
    next: &impl Next<P>,
) -> Asked<P> {
    let cx = call.cx.clone();
    let mut response = match next.run(call).await {
        Ok(response) => response,
        Err(failed) if failed.failure.is_answer() && !expected.tolerates(&failed.failure) => {
            let response = failed.reply.and_then(|reply| reply.ok());
            return Asked::Breach(response, failed.failure);
        }
        Err(failed) => return Asked::Done(Err(failed)),
    };
    let Err(breach) = expected.clone().check_fresh(&mut response, &cx).await else {
        return Asked::Done(Ok(response));
    };
    // The trail already says what the provider did, such as reaching the output cap.
    if breach.is_answer() {
        return Asked::Done(Err(Failed::with_reply(breach, Ok(response))));
    }
    cx.amend(breach.kind());
    Asked::Breach(Some(response), breach)
}
