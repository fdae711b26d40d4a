//! Tries each route of a chain on sample prompts, before an outage does.

mod findings;
mod prompts;

use std::{fmt, num::NonZeroUsize, path::Path};

use futures_util::{StreamExt, future::join_all, stream};
use http::header;
use llm_core::{ConfigError, Failure, Kind, Layer};
use llm_http::{Body, ResponseExt};
use llm_stack::{
    HttpBackend, Stacked,
    config::{ChainStep, PolicySettings},
};
use tower::ServiceExt;

use self::{
    findings::{RouteFindings, Sample},
    prompts::Prompt,
};
use crate::Config;

pub use self::findings::Findings;
/// Sample prompts, and each route of one policy on its own.
///
/// A route keeps the policy's contract, deadline, retries and limits. Nothing answers in its place, and
/// nothing is charged to a budget.
pub struct Probe {
    routes: Vec<(String, Stacked<HttpBackend>)>,
    prompts: Vec<Prompt>,
}

impl Probe {
    /// Reads `prompts`, a JSON Lines file, for the routes of `policy`.
    pub fn new(
        config: &Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        policy: &str,
        prompts: &Path,
    ) -> Result<Self, ConfigError> {
        let routes = alone(config, &env, policy).map_err(|error| config.locate(error))?;
        Ok(Self {
            routes,
            prompts: prompts::read(prompts)?,
        })
    }

    /// How many requests [`run`](Self::run) makes.
    pub fn calls(&self) -> usize {
        self.routes.len() * self.prompts.len()
    }

    /// Sends every prompt to every route, `concurrency` at a time to each, and calls `progress` after each.
    pub async fn run(&self, concurrency: NonZeroUsize, progress: impl Fn()) -> Findings {
        let route = async |(route, service): &(String, Stacked<HttpBackend>)| {
            let samples = stream::iter(&self.prompts).map(|prompt| sample(service, prompt));
            let samples = samples
                .buffer_unordered(concurrency.get())
                .inspect(|_| progress());
            RouteFindings {
                route: route.clone(),
                samples: samples.collect().await,
            }
        };
        Findings(join_all(self.routes.iter().map(route)).await)
    }
}

fn alone(
    config: &Config,
    env: &crate::Env,
    name: &str,
) -> Result<Vec<(String, Stacked<HttpBackend>)>, ConfigError> {
    let mut settings = config.settings();
    let policy = settings.policies.remove(name);
    let policy = policy
        .ok_or_else(|| ConfigError::new(format!("policies.{name}"), "there is no such policy"))?;
    settings.tenants.clear();
    let backend = HttpBackend::new();
    backend.check()?;
    let routes = policy
        .chain
        .iter()
        .flat_map(ChainStep::routes)
        .map(|(route, _)| route.to_owned());
    let alone = |route: String| {
        let chain = vec![ChainStep::Route(route.clone())];
        let (cache, semantic, degrade, budget, each_tenant, hedge) = Default::default();
        let policy = PolicySettings {
            chain,
            cache,
            semantic,
            degrade,
            budget,
            each_tenant,
            hedge,
            ..policy.clone()
        };
        settings.policies.insert(name.to_owned(), policy);
        Ok((
            route,
            settings.builder(name, env)?.build()?.layer(backend.clone()),
        ))
    };
    routes.map(alone).collect()
}

async fn sample(service: &Stacked<HttpBackend>, prompt: &Prompt) -> Sample {
    let mut request = http::Request::new(Body::from(prompt.body.clone()));
    (*request.method_mut(), *request.uri_mut()) = (http::Method::POST, prompt.path.clone());
    request.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static("application/json"),
    );
    let Ok(response) = service.clone().oneshot(request).await;
    let report = response.report().cloned();
    let result = async {
        match response
            .error_for_failure()?
            .into_body()
            .into_answer()
            .await?
            .is_truncated()
        {
            true => Err(Failure::new(
                Kind::InvalidOutput,
                "the answer was cut off at the output cap",
            )),
            false => Ok(()),
        }
    };
    let failure = result.await.err();
    let last = report.as_ref().and_then(|report| report.attempts().pop());
    Sample {
        line: prompt.line,
        failure,
        last,
        usage: report.map(|report| report.usage()).unwrap_or_default(),
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Probe")
            .field("calls", &self.calls())
            .finish_non_exhaustive()
    }
}
