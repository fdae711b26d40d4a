//! Tries each route of a chain, before an outage does.

mod agent;
mod findings;
mod prompts;
mod trial;

use std::{fmt, num::NonZeroUsize, path::Path};

use futures_util::{StreamExt, future::join_all, stream};
use llm_core::{ConfigError, Layer};
use llm_stack::{
    HttpBackend, StackService,
    config::{ChainStep, PolicySettings},
};

pub use self::findings::Findings;
use self::{
    findings::{RouteFindings, Sample},
    prompts::Prompt,
    trial::Trial,
};
use crate::{
    Config,
    pattern::{Patterns, is_pattern},
};

/// Each route of one policy on its own, and the requests to try them with.
///
/// A route keeps the policy's deadline, retries and limits. Nothing answers in its place, and nothing is charged to
/// a budget. The policy is found as for a caller's request, so a model that a pattern matches names it too.
pub struct Probe {
    policy: String,
    routes: Vec<(String, StackService<HttpBackend>)>,
    script: Script,
}

enum Script {
    /// The user's own prompts, whose answers must keep the policy's contract.
    Prompts(Vec<Prompt>),
    /// The built-in conversation, for which that contract was not written.
    Agent,
}

impl Probe {
    /// Tries the routes of `policy` with `prompts`, a JSON Lines file, under the policy's contract.
    pub fn new(
        config: &Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        policy: &str,
        prompts: &Path,
    ) -> Result<Self, ConfigError> {
        Self::of_script(
            config,
            &env,
            policy,
            Script::Prompts(prompts::read(prompts, policy)?),
        )
    }

    /// Tries the routes of `policy` with a built-in agent's conversation, as a caller on each wire would hold it.
    pub fn agent(
        config: &Config,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        policy: &str,
    ) -> Result<Self, ConfigError> {
        Self::of_script(config, &env, policy, Script::Agent)
    }

    fn of_script(
        config: &Config,
        env: &crate::Env,
        policy: &str,
        script: Script,
    ) -> Result<Self, ConfigError> {
        let routes = each_route_alone(config, env, policy, &script);
        Ok(Self {
            policy: policy.into(),
            routes: routes.map_err(|error| config.locate(error))?,
            script,
        })
    }

    /// The most requests that [`run`](Self::run) makes.
    pub fn calls(&self) -> usize {
        let each = match &self.script {
            Script::Prompts(prompts) => prompts.len(),
            Script::Agent => agent::WIRES.len() * agent::CALLS,
        };
        self.routes.len() * each
    }

    /// Tries every route, with `concurrency` requests at a time to each, and calls `progress` after each request.
    pub async fn run(&self, concurrency: NonZeroUsize, progress: impl Fn()) -> Findings {
        let try_route = async |(route, service): &(String, StackService<HttpBackend>)| {
            let trial = Trial {
                policy: &self.policy,
                service,
                progress: &progress,
            };
            RouteFindings {
                route: route.clone(),
                samples: self.script.play(&trial, concurrency.get()).await,
            }
        };
        Findings(join_all(self.routes.iter().map(try_route)).await)
    }
}

impl Script {
    async fn play(&self, trial: &Trial<'_, impl Fn()>, concurrency: usize) -> Vec<Sample> {
        let Self::Prompts(prompts) = self else {
            let conversations = agent::WIRES.map(|(wire, name)| agent::converse(trial, wire, name));
            return stream::iter(conversations)
                .buffered(concurrency)
                .concat()
                .await;
        };
        let send = async |prompt: &Prompt| {
            let label = format!("line {}", prompt.line);
            let path = prompt.path.to_string();
            trial
                .send(label, &path, prompt.body.clone(), &|_| Ok(()))
                .await
                .0
        };
        stream::iter(prompts)
            .map(send)
            .buffered(concurrency)
            .collect()
            .await
    }
}

fn each_route_alone(
    config: &Config,
    env: &crate::Env,
    model: &str,
    script: &Script,
) -> Result<Vec<(String, StackService<HttpBackend>)>, ConfigError> {
    let mut settings = config.settings();
    let patterns = Patterns::among(settings.policies.keys());
    let is_exact = settings.policies.contains_key(model);
    let name = patterns.find(model).filter(|_| !is_exact).unwrap_or(model);
    let key = format!("policies.{name}");
    let Some(policy) = settings.policies.remove(name) else {
        return Err(ConfigError::new(key, "there is no such policy"));
    };
    settings.tenants.clear();
    let backend = HttpBackend::new();
    backend.check()?;
    let routes = policy
        .chain
        .iter()
        .flat_map(ChainStep::routes)
        .map(|(route, _)| route.to_owned());
    let alone = |route: String| {
        if is_pattern(model) && is_pattern(&route) {
            let cause = format!(
                "{route} keeps the caller's model, so name a model that the pattern matches"
            );
            return Err(ConfigError::new(&key, cause));
        }
        let mut policy = PolicySettings {
            chain: vec![ChainStep::Route(route.clone())],
            cache: None,
            semantic: None,
            degrade: None,
            budget: Default::default(),
            each_tenant: None,
            hedge: None,
            ..policy.clone()
        };
        if let Script::Agent = script {
            policy.validate = Default::default();
        }
        settings.policies.insert(name.to_owned(), policy);
        Ok((
            route,
            settings.builder(name, env)?.build()?.layer(backend.clone()),
        ))
    };
    routes.map(alone).collect()
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Probe")
            .field("calls", &self.calls())
            .finish_non_exhaustive()
    }
}
