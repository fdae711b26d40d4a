//! Which routes one request may try, and in what order.

use std::hash::{DefaultHasher, Hash, Hasher};

use llm_core::{Call, Failure, Kind, Position, Protocol, Served};

use crate::link::{Link, Member};

/// One request in this many starts at a step picked by chance, so that a route's latency stays known.
const EXPLORE_EVERY: usize = 50;

/// The order in which a chain's steps are tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize),
    serde(rename_all = "snake_case")
)]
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
pub(crate) struct Candidate<'a, P: Protocol> {
    pub(crate) member: &'a Member<P>,
    /// Which step of the chain it belongs to, in this request's order.
    pub(crate) step: usize,
    /// Whether that step is the first choice for this request.
    pub(crate) is_primary: bool,
    /// How many retries the request has used on it already.
    pub(crate) retries: u32,
}

impl<P: Protocol> Clone for Candidate<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Protocol> Copy for Candidate<'_, P> {}

impl<P: Protocol> Candidate<'_, P> {
    pub(crate) fn served(&self) -> Served {
        if self.is_primary {
            Served::Primary
        } else {
            Served::Fallback
        }
    }

    fn name(&self) -> &str {
        self.member.info().name()
    }
}

impl<P: Protocol<Request: Clone>> Candidate<'_, P> {
    /// The caller's `original` call, with only this route's changes.
    pub(crate) fn call_for(&self, original: &Call<P>, position: Position) -> Call<P> {
        let member = self.member;
        let mut call = original.clone();
        call.cx.enter(member.info().clone(), position);
        for _ in 0..self.retries {
            call.cx.count_retry();
        }
        P::set_route(&mut call.request, &member.route);
        call.backend = member.backend.clone().or(call.backend);
        if let Some(rewrite) = &member.rewrite {
            call.request = rewrite(call.request);
        }
        call
    }
}

/// The routes for `call`, first to last. There is at least one.
pub(crate) fn plan<'a, P: Protocol>(
    links: &'a [Link<P>],
    order: Order,
    call: &Call<P>,
) -> Result<Vec<Candidate<'a, P>>, Failure> {
    let Call { request, cx, .. } = call;
    let affinity = cx.affinity();
    let is_pinned_to = |name: &str| affinity.pinned.iter().any(|pinned| **pinned == *name);
    // A chain outside this one may have chosen the pinned route already.
    let is_pinned_here =
        !affinity.pinned.is_empty() && !cx.route().is_some_and(|it| is_pinned_to(it.name()));

    // Unless we are told where stored state is, it can only be taken to be on the chain's first route.
    let stays_home = !is_pinned_here && (P::stays_on_route(request) || !P::is_replayable(request));
    let mut plan = if stays_home {
        candidates(&links[0], 0).take(1).collect()
    } else {
        in_order(links, order, request)
    };
    // A request that names its model starts at the first route that serves it.
    P::fit_plan(request, &mut plan, |it| &it.member.route)?;
    let first_step = plan.first().map(|it| it.step);
    for candidate in &mut plan {
        candidate.is_primary = Some(candidate.step) == first_step;
    }
    if is_pinned_here {
        plan.retain(|it| is_pinned_to(it.name()));
    }
    if plan.is_empty() {
        let cause = "no route of this chain holds what the request refers to";
        return Err(Failure::new(Kind::Unsupported, cause));
    }
    let preferred = affinity.preferred.as_deref();
    if let Some(index) = plan.iter().position(|it| Some(it.name()) == preferred) {
        plan[..=index].rotate_right(1);
    }
    if !P::is_replayable(request) {
        plan.truncate(1);
    }
    Ok(plan)
}

fn in_order<'a, P: Protocol>(
    links: &'a [Link<P>],
    order: Order,
    request: &P::Request,
) -> Vec<Candidate<'a, P>> {
    let steps = match order {
        Order::Listed => links.iter().collect(),
        Order::Price => sorted_by_mean(links, price),
        Order::Latency => by_latency(links, P::streams(request)),
    };
    let mut plan = Vec::with_capacity(links.len());
    for (step, link) in steps.into_iter().enumerate() {
        let start = plan.len();
        plan.extend(candidates(link, step));
        if link.members.len() > 1 {
            shuffle_by_weight(&mut plan[start..], request);
        }
    }
    plan
}

fn candidates<P: Protocol>(link: &Link<P>, step: usize) -> impl Iterator<Item = Candidate<'_, P>> {
    link.members.iter().map(move |member| Candidate {
        member,
        step,
        is_primary: false,
        retries: 0,
    })
}

fn price<P: Protocol>(member: &Member<P>) -> f64 {
    let price = member.info().price();
    price.map_or(f64::INFINITY, |price| price.input + price.output)
}

/// A step that has not been measured yet comes first.
fn by_latency<P: Protocol>(links: &[Link<P>], streams: bool) -> Vec<&Link<P>> {
    let mut steps = sorted_by_mean(links, |member| {
        let median = member.latency(streams).percentile(50);
        median.unwrap_or_default().as_secs_f64()
    });
    if fastrand::usize(..EXPLORE_EVERY) == 0 {
        let picked = fastrand::usize(..steps.len());
        steps[..=picked].rotate_right(1);
    }
    steps
}

/// The links by their members' mean `cost`, lowest first.
fn sorted_by_mean<P: Protocol>(
    links: &[Link<P>],
    cost: impl Fn(&Member<P>) -> f64,
) -> Vec<&Link<P>> {
    let mean =
        |link: &Link<P>| link.members.iter().map(&cost).sum::<f64>() / link.members.len() as f64;
    let mut costs: Vec<_> = links.iter().map(|link| (mean(link), link)).collect();
    costs.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    costs.into_iter().map(|(_, link)| link).collect()
}

/// Weighted rendezvous hashing: a conversation keeps its route, on every instance, while other routes come and go.
fn shuffle_by_weight<P: Protocol>(group: &mut [Candidate<'_, P>], request: &P::Request) {
    let mut seed = DefaultHasher::new();
    match P::prompt_prefix(request) {
        Some(prefix) => prefix.as_ref().hash(&mut seed),
        None => fastrand::u64(..).hash(&mut seed),
    }
    let distance = |candidate: &Candidate<'_, P>| {
        let mut hasher = seed.clone();
        candidate.name().hash(&mut hasher);
        let uniform = (hasher.finish() as f64 + 1.0) / (u64::MAX as f64 + 1.0);
        uniform.ln().abs() / f64::from(candidate.member.weight)
    };
    group.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
}
