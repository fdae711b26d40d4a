//! Who is sent through the scenarios.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use llm_mock::Mock;
use llm_stack::{
    Body, BreakerLayer, ConfigError, Growth, Jitter, Kind, Layer, Preset, RetryLayer, Served,
    config::{ChainStep, PolicySettings, Settings, Time, parse},
};
use tower::Service;

use crate::{
    provider::{Question, providers},
    resilience::{self, Probing},
    scenario::{Scenario, World},
};

const POLICY: &str = "simulated";

/// The text that the caller was given as good, and how it was marked.
pub(crate) type Delivery = Option<(String, Option<Served>)>;

pub(crate) type Client = Box<dyn Fn(Question) -> BoxFuture<'static, Delivery>>;

#[derive(Clone)]
pub(crate) enum Contender {
    /// The stack with its defaults, apart from what the scenario names.
    Defaults,
    /// The `persistent` preset, the same in every scenario.
    Persistent,
    /// A user's settings, with their policy under the name [`POLICY`].
    Own(Arc<Settings>),
    /// One retry rule on the primary alone.
    Plain(Plain),
    Resilience(Probing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plain {
    Sdk,
    NoRetry,
    Immediate,
    Fixed,
    Linear,
    Exponential,
    Jittered,
    JitteredWithBreaker,
}

impl Contender {
    pub(crate) fn own(mut settings: Settings, name: &str) -> Result<Self, ConfigError> {
        settings
            .builder(name, |_| Some("simulated".into()))?
            .build()?;
        settings.policies = settings
            .policies
            .remove(name)
            .map(|policy| (POLICY.into(), policy))
            .into_iter()
            .collect();
        Ok(Self::Own(Arc::new(settings)))
    }

    /// The `few` are those that targets refer to.
    pub(crate) fn alternatives(few: bool) -> Vec<Self> {
        use Plain::*;
        let plain: &[Plain] = match few {
            true => &[Sdk, NoRetry, Exponential],
            false => &[
                Sdk,
                NoRetry,
                Immediate,
                Fixed,
                Linear,
                Exponential,
                Jittered,
                JitteredWithBreaker,
            ],
        };
        [Probing::OneAtATime, Probing::AllAtOnce]
            .map(Self::Resilience)
            .into_iter()
            .chain(plain.iter().copied().map(Self::Plain))
            .collect()
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Defaults => "llm-stack",
            Self::Persistent => "llm-stack, persistent",
            Self::Own(_) => "your policy",
            Self::Resilience(Probing::OneAtATime) => "tower-resilience",
            Self::Resilience(Probing::AllAtOnce) => "the same, eager",
            Self::Plain(Plain::Sdk) => "official SDK",
            Self::Plain(Plain::NoRetry) => "no retry",
            Self::Plain(Plain::Immediate) => "immediate retry",
            Self::Plain(Plain::Fixed) => "fixed 1 s",
            Self::Plain(Plain::Linear) => "linear",
            Self::Plain(Plain::Exponential) => "exponential",
            Self::Plain(Plain::Jittered) => "exponential, jitter",
            Self::Plain(Plain::JitteredWithBreaker) => "jitter, breaker",
        }
    }

    pub(crate) fn client(
        &self,
        world: &World,
    ) -> Result<Client, Box<dyn std::error::Error + Send + Sync>> {
        let scenario = &world.scenario;
        let mut settings = match self {
            Self::Resilience(probing) => return resilience::client(world, *probing),
            Self::Plain(plain) => return Ok(plain.client(world)),
            Self::Own(settings) => Settings::clone(settings),
            Self::Defaults | Self::Persistent => two_routes(),
        };
        let policy = settings.policies.entry(POLICY.into()).or_default();
        policy.chain.truncate(if scenario.providers.len() == 1 {
            1
        } else {
            usize::MAX
        });
        policy.deadline = scenario
            .deadline
            .map(|seconds| Time(Duration::from_secs_f64(seconds)));
        let primaries: Vec<_> = policy.chain[0]
            .routes()
            .iter()
            .map(|(name, _)| (*name).to_owned())
            .collect();
        match self {
            Self::Defaults => (scenario.settings)(
                policy,
                settings.routes.entry(primaries[0].clone()).or_default(),
            ),
            Self::Persistent => policy.preset = Preset::Persistent,
            // Simulated answers are not in the user's own format.
            _ => {
                policy.validate = llm_stack::config::ValidateSettings {
                    buffer: policy.validate.buffer,
                    ..<_>::default()
                }
            }
        }
        let stack = settings
            .builder(POLICY, |_| Some("simulated".into()))?
            .build()?;
        let route_of = move |request: &llm_stack::Request| {
            let route = request
                .extensions()
                .get::<llm_stack::Context>()
                .and_then(|cx| cx.route());
            usize::from(
                !primaries
                    .iter()
                    .any(|name| Some(&**name) == route.map(|route| route.name())),
            )
        };
        Ok(client(stack.layer(providers(world, route_of))))
    }
}

fn two_routes() -> Settings {
    let provider = parse("wire = 'openai'\nbase_url = 'http://provider.invalid/v1'")
        .expect("the provider's table is valid");
    let chain = ["mock/primary", "mock/spare"]
        .map(|name| ChainStep::Route(name.into()))
        .into();
    Settings {
        providers: [("mock".into(), provider)].into(),
        policies: [(
            POLICY.into(),
            PolicySettings {
                chain,
                ..PolicySettings::default()
            },
        )]
        .into(),
        ..Settings::default()
    }
}

impl Plain {
    fn client(self, world: &World) -> Client {
        let (retry, primary): (_, Mock) = (self.retry(&world.scenario), providers(world, |_| 0));
        match self {
            Self::JitteredWithBreaker => {
                let breaker = BreakerLayer::new().last_route_cooldown(Duration::from_secs(60));
                client(retry.layer(breaker.layer(primary)))
            }
            _ => client(retry.layer(primary)),
        }
    }

    /// Each has as many retries as the stack does in that scenario.
    fn retry(self, scenario: &Scenario) -> RetryLayer {
        let mut policy = PolicySettings::default();
        (scenario.settings)(&mut policy, &mut <_>::default());
        let retry = if policy.preset == Preset::Batch {
            RetryLayer::batch()
        } else {
            RetryLayer::new()
        };
        let exact = retry.clone().jitter(Jitter::None);
        match self {
            // An SDK sees statuses and transport errors, and nothing inside a 200.
            Self::Sdk => RetryLayer::new().jitter(Jitter::Slight).on([
                Kind::Overloaded,
                Kind::Timeout,
                Kind::RateLimited,
                Kind::Network,
            ]),
            Self::NoRetry => retry.max_retries(0),
            Self::Immediate => exact.base(Duration::ZERO),
            Self::Fixed => exact.base(Duration::from_secs(1)).growth(Growth::Fixed),
            Self::Linear => exact.growth(Growth::Linear),
            Self::Exponential => exact,
            Self::Jittered | Self::JitteredWithBreaker => retry.jitter(Jitter::Full),
        }
    }
}

fn client<S>(service: S) -> Client
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Error: Send, Future: Send>
        + Clone
        + Send
        + 'static,
{
    Box::new(move |question| {
        let seen = llm_mock::ask(&service, question.request());
        Box::pin(async move {
            let seen = seen.await;
            Some((seen.text.ok()?, seen.report?.served()))
        })
    })
}
