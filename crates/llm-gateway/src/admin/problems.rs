//! The one rule for what is wrong. The page's banner shows its results, and `deploy/alerts.yml` alerts on them.

use std::time::Duration;

use llm_stack::{RouteStatus, State as Circuit};
use serde::Serialize;

use crate::history::{ClientTotals, Ending, Recent, RouteCounts, Slot, WINDOW};

/// Fifteen seconds.
const SLOTS_LATELY: usize = 3;

/// From worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Health {
    Failing,
    Impaired,
    Normal,
    Idle,
}

impl Health {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Impaired => "impaired",
            Self::Normal => "normal",
            Self::Idle => "idle",
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Problem {
    pub(super) state: Health,
    pub(super) kind: &'static str,
    /// The policy, route or client that it is about.
    pub(super) subject: String,
    pub(super) headline: &'static str,
    text: String,
}

impl Problem {
    fn failing(kind: &'static str, policy: &str, headline: &'static str, text: String) -> Self {
        Self {
            state: Health::Failing,
            ..Self::impaired(kind, policy, headline, text)
        }
    }

    fn impaired(kind: &'static str, subject: &str, headline: &'static str, text: String) -> Self {
        Self {
            state: Health::Impaired,
            kind,
            subject: subject.to_owned(),
            headline,
            text,
        }
    }

    pub(super) fn draining() -> Self {
        let text = "It takes no new requests, and stops when those in flight have ended.";
        Self::impaired(
            "draining",
            "gateway",
            "The gateway is shutting down",
            text.into(),
        )
    }

    pub(super) fn reload_refused(error: &str) -> Self {
        let text = format!("The old configuration stays in use, and a restart would fail: {error}");
        Self::impaired(
            "reload_refused",
            "gateway",
            "The changed configuration was refused",
            text,
        )
    }

    pub(super) fn over_budget(client: Option<&str>, totals: &ClientTotals) -> Option<Self> {
        let (refused_at, cause) = totals.over_budget.as_ref()?;
        let text = match client {
            Some(client) => format!("Requests from “{client}” are refused: {cause}."),
            None => format!("Requests are refused: {cause}."),
        };
        let subject = client.unwrap_or("gateway");
        (refused_at.elapsed() < WINDOW)
            .then(|| Self::impaired("over_budget", subject, "A budget is spent", text))
    }
}

/// What is wrong with a policy and its routes, the worst first.
pub(super) fn of_policy(name: &str, recent: &Recent, routes: &[&RouteStatus]) -> Vec<Problem> {
    let lately = Lately::of(&recent.slots);
    let failing = hang(name, recent).or_else(|| failures(name, recent, &lately, routes));
    let mut problems = Vec::from_iter(failing);
    problems.extend(
        routes
            .iter()
            .filter_map(|route| route_problem(route, &lately)),
    );
    if problems.is_empty() {
        problems.extend(impairment(name, &lately));
    }
    problems
}

/// The fifteen seconds up to the latest request that needed a route, so that sparse traffic has a state too.
///
/// Cache hits, refusals by a limit and callers' own mistakes say nothing of the routes, and are left out.
struct Lately<'a> {
    slots: &'a [Slot],
    is_current: bool,
    requests: u64,
    unanswered: u64,
    fallback: u64,
}

impl<'a> Lately<'a> {
    fn of(all: &'a [Slot]) -> Self {
        let needed_a_route = |slot: &Slot| {
            let answered = slot.counts.ended(&[Ending::Primary, Ending::Fallback]);
            answered + slot.counts.ended(&Ending::UNANSWERED)
        };
        let latest = all.iter().rposition(|slot| needed_a_route(slot) > 0);
        let end = latest.map_or(0, |latest| latest + 1);
        let slots = &all[end.saturating_sub(SLOTS_LATELY)..end];
        let ended = |endings: &[Ending]| slots.iter().map(|it| it.counts.ended(endings)).sum();
        Self {
            slots,
            is_current: end + SLOTS_LATELY > all.len(),
            requests: slots.iter().map(needed_a_route).sum(),
            unanswered: ended(&Ending::UNANSWERED),
            fallback: ended(&[Ending::Fallback]),
        }
    }

    fn has_over_5_percent_unanswered(&self) -> bool {
        self.unanswered * 20 > self.requests
    }

    fn describe_unanswered(&self, policy: &str) -> String {
        let Self {
            unanswered,
            requests,
            ..
        } = self;
        format!("No route answered {unanswered} of the latest {requests} requests to “{policy}”.")
    }
}

fn hang(policy: &str, recent: &Recent) -> Option<Problem> {
    let silence = whole_seconds(recent.waiting.hang()?);
    let waiting = match recent.waiting.requests {
        1 => "1 request waits".to_owned(),
        several => format!("{several} requests wait"),
    };
    let text = format!("{waiting} for “{policy}”, and no route has answered for {silence}.");
    Some(Problem::failing(
        "hang",
        policy,
        "Requests get no answer",
        text,
    ))
}

fn failures(
    policy: &str,
    recent: &Recent,
    lately: &Lately<'_>,
    routes: &[&RouteStatus],
) -> Option<Problem> {
    const HEADLINE: &str = "Requests are failing";
    let is_mostly_unanswered = lately.unanswered * 2 >= lately.requests;
    if let Some(ending) = recent.last_unanswered.filter(|_| is_mostly_unanswered) {
        let (headline, instead) = match ending {
            Ending::Stale => (
                "The routes are down, and stale answers serve",
                "stale answers from the cache",
            ),
            Ending::Degraded => (
                "The routes are down, and the stock answer serves",
                "the policy's stock answer",
            ),
            _ => (HEADLINE, "errors"),
        };
        let text = format!("No route answers for “{policy}”, so callers get {instead}.");
        return Some(Problem::failing("unanswered", policy, headline, text));
    }
    if lately.is_current && lately.unanswered >= 5 && lately.has_over_5_percent_unanswered() {
        let text = lately.describe_unanswered(policy);
        return Some(Problem::failing("unanswered", policy, HEADLINE, text));
    }
    if routes.iter().all(|route| route.state >= Circuit::Open) {
        let text = format!("Every route of “{policy}” is out of service.");
        return Some(Problem::failing(
            "no_route",
            policy,
            "No route is in service",
            text,
        ));
    }
    None
}

fn route_problem(route: &RouteStatus, lately: &Lately<'_>) -> Option<Problem> {
    let calls = RouteCounts::sum(lately.slots, &route.route);
    let (headline, condition) = match route.state {
        Circuit::ForcedOpen => ("A route is taken out", "was taken out by an operator"),
        _ if route.is_silent => ("A route is down", "takes calls and does not reply"),
        Circuit::Open => ("A route is down", "is down"),
        Circuit::HalfOpen => ("A route is down", "takes only some calls"),
        Circuit::Paused => ("A route is paused", "was asked by its provider to pause"),
        Circuit::Closed if calls.failed * 2 > calls.calls => {
            ("A route is failing", "fails most of its calls")
        }
        Circuit::Closed => return None,
    };
    let cause = route.cause.map(|kind| format!(" ({kind})"));
    let text = format!("{} {condition}{}.", route.route, cause.unwrap_or_default());
    Some(Problem::impaired("route", &route.route, headline, text))
}

fn impairment(policy: &str, lately: &Lately<'_>) -> Option<Problem> {
    if lately.has_over_5_percent_unanswered() {
        let text = lately.describe_unanswered(policy);
        return Some(Problem::impaired(
            "some_unanswered",
            policy,
            "Some requests have failed",
            text,
        ));
    }
    let Lately {
        fallback, requests, ..
    } = lately;
    let text =
        format!("A fallback answered {fallback} of the latest {requests} requests to “{policy}”.");
    (fallback * 4 > *requests)
        .then(|| Problem::impaired("fallback", policy, "Fallback routes are answering", text))
}

fn whole_seconds(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds => format!("{} min", seconds / 60),
    }
}
