//! Settings that are checked as they are read.

use std::{collections::BTreeMap, time::Duration};

use llm_fallback::Hedge;
use serde::Deserialize;

/// A duration with its unit, such as `"500ms"`, `"8s"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(with = "String")
)]
#[serde(try_from = "String")]
pub struct Time(pub Duration);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = humantime::parse_duration(&text);
        time.map(Self)
            .map_err(|error| format!("expected a duration such as \"500ms\" or \"8s\": {error}"))
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(with = "f64")
)]
#[serde(try_from = "f64")]
pub struct Share(pub f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0)
            .contains(&share)
            .then_some(Self(share))
            .ok_or("expected a number from 0 to 1")
    }
}

/// When to hedge: `"auto"`, a percentile of the route's latency such as `"p95"`, or a delay such as `"2s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(with = "String")
)]
#[serde(try_from = "String")]
pub struct HedgeSetting(pub Hedge);

impl TryFrom<String> for HedgeSetting {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let hedge = match text.strip_prefix('p') {
            _ if text == "auto" => Some(Hedge::Auto),
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|percent| (1..100).contains(percent))
                .map(Hedge::Percentile),
            None => humantime::parse_duration(&text).ok().map(Hedge::After),
        };
        hedge
            .map(Self)
            .ok_or("expected \"auto\", a percentile such as \"p95\", or a delay such as \"2s\"")
    }
}

/// A step of a chain.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(
    untagged,
    expecting = "expected \"provider/model\", or a group such as { \"a/model\" = 3, \"b/model\" = 1 }"
)]
pub enum ChainStep {
    /// A route: `provider/model`.
    Route(String),
    /// Equivalent routes, each with its weight.
    Group(BTreeMap<String, u32>),
}

impl ChainStep {
    /// The step's routes and their weights.
    pub fn routes(&self) -> Vec<(&str, u32)> {
        match self {
            Self::Route(name) => vec![(name, 1)],
            Self::Group(weights) => weights
                .iter()
                .map(|(name, weight)| (name.as_str(), *weight))
                .collect(),
        }
    }
}

impl From<Time> for std::time::Duration {
    fn from(time: Time) -> Self {
        time.0
    }
}
