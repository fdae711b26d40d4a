//! What happens to the providers, and what the stack must reach all the same.

use std::{ops::Range, time::Duration};

use llm_stack::{
    Hedge, Preset,
    config::{CacheSettings, DegradeSettings, HedgeSetting, PolicySettings, RouteSettings, Time},
};

use crate::{
    provider::{Behaviour, Bucket, Outage},
    targets::Target,
};

const MINUTE: f64 = 60.0;
const RATE: f64 = 50.0;

/// Times are in seconds.
#[derive(Clone)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) traffic: Traffic,
    pub(crate) questions: Questions,
    pub(crate) deadline: Option<f64>,
    /// When callers leave, which the stack is not told.
    pub(crate) timeout: Option<f64>,
    /// One for each route.
    pub(crate) providers: Vec<Behaviour>,
    /// When the providers that have an outage have it.
    pub(crate) outage: Option<Range<f64>>,
    /// What the scenario adds to the default policy and to its primary route.
    pub(crate) settings: fn(&mut PolicySettings, &mut RouteSettings),
    pub(crate) targets: Vec<Target>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Traffic {
    Poisson { rate: f64, length: f64 },
    AtOnce(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Questions {
    Distinct,
    /// With a schema, half of them streamed; each is asked again soon after.
    Structured,
    Zipf,
}

/// A scenario on one seed.
pub(crate) struct World {
    pub(crate) scenario: Scenario,
    pub(crate) seed: u64,
}

impl Scenario {
    /// Outages grow with the seed across one cooldown, so that no probe is timed luckily.
    pub(crate) fn world(&self, seed: u64, seeds: u64) -> World {
        let longer = MINUTE * (seed as f64 + 0.5) / seeds as f64;
        let outage = self
            .outage
            .clone()
            .map(|outage| outage.start..outage.end + longer);
        World {
            scenario: Self {
                outage,
                ..self.clone()
            },
            seed,
        }
    }
}

pub(crate) fn names() -> Vec<&'static str> {
    all(false).iter().map(|scenario| scenario.name).collect()
}

pub(crate) fn all(short: bool) -> Vec<Scenario> {
    use Target::*;
    let (length, onset) = if short {
        (5.0 * MINUTE, MINUTE)
    } else {
        (30.0 * MINUTE, 5.0 * MINUTE)
    };
    let well = Behaviour::default();
    let (down, hangs) = (
        Behaviour {
            outage: Some(Outage::Down),
            ..well
        },
        Behaviour {
            outage: Some(Outage::Hangs),
            ..well
        },
    );
    let flaky = |fails| Behaviour { fails, ..well };
    let usual = |name, title, providers: &[Behaviour], targets: &[Target]| Scenario {
        name,
        title,
        traffic: Traffic::Poisson { rate: RATE, length },
        questions: Questions::Distinct,
        deadline: Some(8.0),
        timeout: None,
        providers: providers.to_vec(),
        outage: None,
        settings: |_, _| {},
        targets: targets.to_vec(),
    };
    let out_for = |minutes: f64, scenario: Scenario| Scenario {
        outage: Some(onset..onset + minutes * MINUTE),
        traffic: Traffic::Poisson {
            rate: RATE,
            length: length.max(onset + (minutes + 3.0) * MINUTE),
        },
        ..scenario
    };
    let limited = [
        Behaviour {
            bucket: Some(Bucket {
                per_second: RATE / 1.5,
                says_429: true,
            }),
            ..well
        },
        well,
    ];
    let crowded = Behaviour {
        bucket: Some(Bucket {
            per_second: 200.0,
            says_429: false,
        }),
        ..well
    };
    let sloppy = Behaviour {
        breaks_schema: 0.1,
        dies_before_content: 0.02,
        dies_after_content: 0.02,
        ..well
    };
    let unnoticed = |name, title, rate, targets: &[Target]| Scenario {
        traffic: Traffic::Poisson {
            rate,
            length: 20.0 * MINUTE,
        },
        deadline: None,
        timeout: Some(30.0),
        outage: Some(5.0 * MINUTE..15.0 * MINUTE),
        ..usual(name, title, &[hangs, well], targets)
    };
    vec![
        usual(
            "both-flaky",
            "Both routes fail 20% of calls",
            &[flaky(0.2); 2],
            &[Success(99.9), CallsPerRequest(1.3)],
        ),
        usual(
            "lone-flaky",
            "A lone route fails 30% of calls",
            &[flaky(0.3)],
            &[Success(97.0)],
        ),
        out_for(
            10.0,
            usual(
                "primary-down",
                "The primary is down for 10 minutes",
                &[down, well],
                &[Success(99.95), TouchPrimary(1.0), BackWithin(70.0)],
            ),
        ),
        out_for(
            2.0,
            usual(
                "lone-down",
                "A lone route is down for 2 minutes",
                &[down],
                &[BackWithin(10.0)],
            ),
        ),
        out_for(
            10.0,
            usual(
                "primary-hangs",
                "The primary hangs for 10 minutes",
                &[hangs, well],
                &[Success(99.5)],
            ),
        ),
        unnoticed(
            "hang-no-settings",
            "The same with no deadline, at 2 a second; callers leave after 30 s",
            2.0,
            &[Success(99.5), P99OfHealthy(3.0)],
        ),
        unnoticed("hang-quiet", "The same at 0.1 a second", 0.1, &[Lost(3.0)]),
        Scenario {
            settings: |_, primary| primary.rpm = Some(2000),
            ..usual(
                "over-limit-rpm",
                "Load is 1.5 times the primary's limit, `rpm` set",
                &limited,
                &[Success(99.9), RateLimited(0.1)],
            )
        },
        usual(
            "over-limit",
            "Load is 1.5 times the primary's limit",
            &limited,
            &[Success(99.9), RateLimited(5.0)],
        ),
        Scenario {
            traffic: Traffic::AtOnce(1000),
            deadline: Some(60.0),
            settings: |policy, _| policy.preset = Preset::Batch,
            ..usual(
                "burst",
                "1,000 requests at once on a lone route that admits 200 a second",
                &[crowded],
                &[Success(99.9), HalfTheCallsOfPlainBackoff],
            )
        },
        Scenario {
            questions: Questions::Structured,
            settings: |policy, _| policy.cache = Some(cache(600, 0)),
            ..usual(
                "bad-answers",
                "10% of the primary's answers break the schema, 4% of its streams die",
                &[sloppy, well],
                &[NothingWrong],
            )
        },
        Scenario {
            deadline: None,
            settings: |policy, _| policy.hedge = Some(HedgeSetting(Hedge::Auto)),
            ..usual(
                "slow-tail",
                "5% of calls take ten times as long",
                &[Behaviour {
                    crawls: 0.05,
                    ..well
                }; 2],
                &[ThirdOfSingleP99, CallsPerRequest(1.1)],
            )
        },
        Scenario {
            questions: Questions::Zipf,
            settings: |policy, _| {
                policy.cache = Some(cache(60, 3600));
                policy.degrade = Some(DegradeSettings {
                    text: "An agent will reply shortly.".into(),
                });
            },
            ..out_for(
                5.0,
                usual(
                    "all-down",
                    "Everything is down for 5 minutes",
                    &[down; 2],
                    &[AllAnswered, CallsPerRequest(0.1)],
                ),
            )
        },
    ]
}

fn cache(ttl: u64, stale: u64) -> CacheSettings {
    let time = |seconds| Time(Duration::from_secs(seconds));
    CacheSettings {
        ttl: time(ttl),
        stale_if_error: (stale > 0).then(|| time(stale)),
        ..CacheSettings::default()
    }
}
