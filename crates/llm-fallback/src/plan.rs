//! Which routes one request may try, and in what order.

use std::hash::{DefaultHasher, Hash, Hasher};

use llm_core::Protocol;
use serde::Deserialize;

use crate::link::{Link, Member};

/// One request in this many starts at a step picked by chance, so that a route's latency stays known.
const EXPLORE_EVERY: usize = 50;

/// The order in which a chain's steps are tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Order {
    /// As they were given.
    #[default]
    Listed,
    /// The cheapest first, by input plus output price. Routes without a price come last.
    Price,
    /// The fastest first, by recent median. One request in fifty tries another step first, to measure it.
    Latency,
}

/// A route in one request's plan.
pub(crate) struct Stop<'a, P: Protocol> {
    pub(crate) member: &'a Member<P>,
    /// Whether it belongs to the plan's first step.
    pub(crate) is_primary: bool,
}

pub(crate) fn plan<'a, P: Protocol>(
    links: &'a [Link<P>],
    order: Order,
    request: &P::Request,
) -> Vec<Stop<'a, P>> {
    let home = &links[0].members[0];
    // Stored state lives where the chain's first route put it; no order or weight may move it.
    let is_only_route = links.len() == 1 && links[0].members.len() == 1;
    if is_only_route || !P::is_replayable(request) || P::stays_on_route(request) {
        return vec![Stop {
            member: home,
            is_primary: true,
        }];
    }
    let mut stops = Vec::with_capacity(links.len());
    let mut add = |link: &'a Link<P>| {
        let (start, is_primary) = (stops.len(), stops.is_empty());
        stops.extend(
            link.members
                .iter()
                .map(|member| Stop { member, is_primary }),
        );
        if link.members.len() > 1 {
            shuffle_by_weight(&mut stops[start..], request);
        }
    };
    match order {
        Order::Listed => links.iter().for_each(&mut add),
        Order::Price => sorted(links, price).into_iter().for_each(&mut add),
        Order::Latency => {
            let streams = P::streams(request);
            let median = |member: &Member<P>| {
                member
                    .latency
                    .figures(streams)
                    .map_or(0.0, |it| it.median.as_secs_f64())
            };
            let mut links = sorted(links, median);
            if fastrand::usize(..EXPLORE_EVERY) == 0 {
                let picked = fastrand::usize(..links.len());
                links[..=picked].rotate_right(1);
            }
            links.into_iter().for_each(&mut add);
        }
    }
    if P::stays_on_model(request) {
        stops.retain(|stop| stop.member.info().model() == home.info().model());
    }
    stops
}

fn price<P: Protocol>(member: &Member<P>) -> f64 {
    member
        .info()
        .price()
        .map_or(f64::INFINITY, |price| price.input + price.output)
}

/// The links by their members' mean `cost`, lowest first.
fn sorted<P: Protocol>(links: &[Link<P>], cost: impl Fn(&Member<P>) -> f64) -> Vec<&Link<P>> {
    let mean =
        |link: &Link<P>| link.members.iter().map(&cost).sum::<f64>() / link.members.len() as f64;
    let mut costs: Vec<_> = links.iter().map(|link| (mean(link), link)).collect();
    costs.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    costs.into_iter().map(|(_, link)| link).collect()
}

/// Weighted rendezvous hashing: a prefix keeps its route, on every instance, while other routes come and go.
fn shuffle_by_weight<P: Protocol>(stops: &mut [Stop<'_, P>], request: &P::Request) {
    let mut seed = DefaultHasher::new();
    match P::prompt_prefix(request) {
        Some(prefix) => prefix.as_ref().hash(&mut seed),
        None => fastrand::u64(..).hash(&mut seed),
    }
    let distance = |stop: &Stop<'_, P>| {
        let mut hasher = seed.clone();
        stop.member.info().name().hash(&mut hasher);
        let uniform = (hasher.finish() as f64 + 1.0) / (u64::MAX as f64 + 1.0);
        uniform.ln().abs() / f64::from(stop.member.weight)
    };
    stops.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
}
