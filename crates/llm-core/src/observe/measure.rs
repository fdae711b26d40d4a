//! The metrics. Each thread keeps its own handles, so that a request takes no lock and builds no label.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use metrics::{Counter, Histogram, counter, describe_counter, describe_histogram, histogram};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Finished;
use crate::{Attempt, Served, Verdict};

/// Routes past this many in one policy share the label `other`.
const MAX_ROUTES: usize = 64;

/// How long handles are kept. An exporter may forget an idle series, and a layer may be gone for good.
const LEASE: Duration = Duration::from_secs(5);

thread_local! {
    static HANDLES: RefCell<Option<Handles>> = const { RefCell::new(None) };
}

struct Handles {
    /// The address of the recorder that gave them out: another one may be installed at any time.
    recorder: usize,
    since: Instant,
    meters: BTreeMap<u64, PolicyHandles>,
}

struct PolicyHandles {
    duration: Histogram,
    requests: Vec<((Option<Served>, Verdict), Counter)>,
    routes: Vec<(String, RouteHandles)>,
}

struct RouteHandles {
    labels: [(&'static str, String); 2],
    attempts: Vec<(Verdict, Counter)>,
    retries: Counter,
    latency: Histogram,
    first_content: Histogram,
    input: Counter,
    cached_input: Counter,
    output: Counter,
    cost: Counter,
}

/// Measures one policy's requests.
pub(super) struct Meter {
    id: u64,
    policy: String,
    labelled_routes: Mutex<Vec<String>>,
}

impl Meter {
    pub(super) fn new(policy: String) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), policy, labelled_routes: Mutex::default() }
    }

    pub(super) fn policy(&self) -> &str {
        &self.policy
    }

    pub(super) fn measure(&self, request: &Finished<'_>, now: Instant) {
        let recorder = metrics::with_recorder(|recorder| std::ptr::from_ref(recorder).cast::<()>().addr());
        // A thread that is exiting has no handles left, and its last requests go uncounted.
        let _ = HANDLES.try_with(|handles| {
            let mut handles = handles.borrow_mut();
            handles.take_if(|it| it.recorder != recorder || now.duration_since(it.since) > LEASE);
            let handles = handles.get_or_insert_with(|| {
                describe();
                Handles { recorder, since: now, meters: BTreeMap::new() }
            });
            let handles = handles.meters.entry(self.id).or_insert_with(|| PolicyHandles {
                duration: histogram!("llm_request_duration_seconds", "policy" => self.policy.clone()),
                requests: Vec::new(),
                routes: Vec::new(),
            });
            self.measure_request(handles, request);
        });
    }

    fn measure_request(&self, handles: &mut PolicyHandles, request: &Finished<'_>) {
        let Finished { served, outcome, duration, report, .. } = *request;
        let register = || {
            let (policy, served) = (self.policy.clone(), served.map_or("none", Served::as_str));
            counter!("llm_requests_total", "policy" => policy, "served" => served, "outcome" => outcome.as_str())
        };
        entry(&mut handles.requests, (served, outcome), register).increment(1);
        handles.duration.record(duration);
        report.with_attempts(|attempts| {
            for (at, attempt) in attempts.iter().enumerate() {
                let route = self.route(&mut handles.routes, attempt.route_name());
                route.measure(attempt, is_retry(attempts, at));
            }
        });
    }

    fn route<'a>(&self, routes: &'a mut Vec<(String, RouteHandles)>, name: &str) -> &'a mut RouteHandles {
        if let Some(at) = routes.iter().position(|(known, _)| known == name) {
            return &mut routes[at].1;
        }
        let label = self.label(name);
        entry(routes, label.to_owned(), || RouteHandles::register(&self.policy, label))
    }

    fn label<'a>(&self, route: &'a str) -> &'a str {
        let mut labelled = self.labelled_routes.lock();
        if !labelled.iter().any(|known| known == route) {
            if labelled.len() == MAX_ROUTES {
                return "other";
            }
            labelled.push(route.to_owned());
        }
        route
    }
}

impl RouteHandles {
    fn register(policy: &str, route: &str) -> Self {
        let labels = [("policy", policy.to_owned()), ("route", route.to_owned())];
        let tokens = |kind| counter!("llm_tokens_total", &with(&labels, "type", kind));
        Self {
            attempts: Vec::new(),
            retries: counter!("llm_retries_total", &labels),
            latency: histogram!("llm_route_latency_seconds", &labels),
            first_content: histogram!("llm_route_first_content_seconds", &labels),
            input: tokens("input"),
            cached_input: tokens("cached_input"),
            output: tokens("output"),
            cost: counter!("llm_cost_nanousd_total", &labels),
            labels,
        }
    }

    fn measure(&mut self, attempt: &Attempt, is_retry: bool) {
        let outcome = attempt.verdict;
        let register = || counter!("llm_attempts_total", &with(&self.labels, "outcome", outcome.as_str()));
        entry(&mut self.attempts, outcome, register).increment(1);
        if is_retry {
            self.retries.increment(1);
        }
        // A route that fails at once would otherwise look fast.
        if !matches!(outcome, Verdict::Failed(_)) {
            self.latency.record(attempt.latency);
            self.first_content.record(attempt.first_content);
        }
        if let Some(usage) = attempt.usage {
            self.input.increment(usage.input);
            self.output.increment(usage.output);
            if usage.cached_input > 0 {
                self.cached_input.increment(usage.cached_input);
            }
        }
        if let Some(usd) = attempt.cost() {
            self.cost.increment((usd * 1e9).round() as u64);
        }
    }
}

/// Whether the attempt `at` called a route that this request had called before.
pub(super) fn is_retry(attempts: &[Attempt], at: usize) -> bool {
    attempts[at].called && attempts[..at].iter().any(|it| it.called && it.leg == attempts[at].leg)
}

fn with(labels: &[(&'static str, String)], name: &'static str, value: &str) -> Vec<(&'static str, String)> {
    [labels, &[(name, value.to_owned())]].concat()
}

/// A map's `entry`, for lists so short that a search beats a hash.
fn entry<K: PartialEq, V>(list: &mut Vec<(K, V)>, key: K, make: impl FnOnce() -> V) -> &mut V {
    let at = list.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
        list.push((key, make()));
        list.len() - 1
    });
    &mut list[at].1
}

fn describe() {
    describe_counter!("llm_requests_total", "Requests, by how they were served and how they ended.");
    describe_histogram!("llm_request_duration_seconds", "Time from a request's entry to its end.");
    describe_counter!("llm_attempts_total", "Tries on a route, those refused locally included.");
    describe_counter!("llm_retries_total", "Calls that repeated an earlier one on the same route.");
    describe_histogram!("llm_route_latency_seconds", "Time to the end of the calls that a route answered.");
    describe_histogram!("llm_route_first_content_seconds", "Time to the first content of those calls.");
    describe_counter!("llm_tokens_total", "Tokens that providers reported; cached_input is part of input.");
    describe_counter!("llm_cost_nanousd_total", "What those tokens cost, in billionths of a US dollar.");
}
