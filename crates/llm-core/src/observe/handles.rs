//! Handles on the metrics, which gather a thread's figures until they are sent.

use std::time::Duration;

use metrics::{Counter, Histogram, counter, describe_counter, describe_histogram, histogram};

use crate::{Attempt, Served, Verdict};

pub(super) struct PolicyHandles {
    duration: Samples,
    requests: Vec<((Option<Served>, Verdict), Count)>,
    pub(super) routes: Vec<(String, RouteHandles)>,
}

pub(super) struct RouteHandles {
    labels: [(&'static str, String); 2],
    attempts: Vec<(Verdict, Count)>,
    retries: Count,
    latency: Samples,
    first_content: Samples,
    input: Count,
    cached_input: Count,
    output: Count,
    cost: Count,
}

impl PolicyHandles {
    pub(super) fn register(policy: &str) -> Self {
        let duration = histogram!("llm_request_duration_seconds", "policy" => policy.to_owned());
        Self {
            duration: duration.into(),
            requests: Vec::new(),
            routes: Vec::new(),
        }
    }

    pub(super) fn measure(
        &mut self,
        policy: &str,
        served: Option<Served>,
        outcome: Verdict,
        duration: Duration,
    ) {
        let register = || {
            let (policy, served) = (policy.to_owned(), served.map_or("none", Served::as_str));
            counter!("llm_requests_total", "policy" => policy, "served" => served, "outcome" => outcome.as_str()).into()
        };
        entry(&mut self.requests, (served, outcome), register).add(1);
        self.duration.add(duration);
    }

    pub(super) fn send(&mut self) {
        self.duration.send();
        self.requests.iter_mut().for_each(|(_, count)| count.send());
        self.routes.iter_mut().for_each(|(_, route)| route.send());
    }
}

impl Drop for PolicyHandles {
    fn drop(&mut self) {
        self.send();
    }
}

impl RouteHandles {
    pub(super) fn register(policy: &str, route: &str) -> Self {
        let labels = [("policy", policy.to_owned()), ("route", route.to_owned())];
        let tokens = |kind| counter!("llm_tokens_total", &with(&labels, "type", kind)).into();
        Self {
            attempts: Vec::new(),
            retries: counter!("llm_retries_total", &labels).into(),
            latency: histogram!("llm_route_latency_seconds", &labels).into(),
            first_content: histogram!("llm_route_first_content_seconds", &labels).into(),
            input: tokens("input"),
            cached_input: tokens("cached_input"),
            output: tokens("output"),
            cost: counter!("llm_cost_nanousd_total", &labels).into(),
            labels,
        }
    }

    pub(super) fn measure(&mut self, attempt: &Attempt, is_retry: bool) {
        let outcome = attempt.verdict;
        let register = || {
            counter!(
                "llm_attempts_total",
                &with(&self.labels, "outcome", outcome.as_str())
            )
            .into()
        };
        entry(&mut self.attempts, outcome, register).add(1);
        self.retries.add(is_retry.into());
        // A route that fails at once would otherwise look fast.
        if !matches!(outcome, Verdict::Failed(_)) {
            self.latency.add(attempt.latency);
            self.first_content.add(attempt.first_content);
        }
        if let Some(usage) = attempt.usage {
            self.input.add(usage.input);
            self.output.add(usage.output);
            self.cached_input.add(usage.cached_input);
        }
        if let Some(usd) = attempt.cost() {
            self.cost.add((usd * 1e9).round() as u64);
        }
    }

    fn send(&mut self) {
        let Self {
            labels: _,
            attempts,
            retries,
            latency,
            first_content,
            input,
            cached_input,
            output,
            cost,
        } = self;
        let attempts = attempts.iter_mut().map(|(_, count)| count);
        attempts
            .chain([retries, input, cached_input, output, cost])
            .for_each(Count::send);
        [latency, first_content].into_iter().for_each(Samples::send);
    }
}

struct Count {
    counter: Counter,
    unsent: u64,
}

impl Count {
    fn add(&mut self, more: u64) {
        self.unsent = self.unsent.saturating_add(more);
    }

    fn send(&mut self) {
        if self.unsent > 0 {
            self.counter.increment(std::mem::take(&mut self.unsent));
        }
    }
}

impl From<Counter> for Count {
    fn from(counter: Counter) -> Self {
        Self { counter, unsent: 0 }
    }
}

struct Samples {
    histogram: Histogram,
    unsent: Vec<Duration>,
}

impl Samples {
    fn add(&mut self, sample: Duration) {
        self.unsent.push(sample);
    }

    fn send(&mut self) {
        self.unsent
            .drain(..)
            .for_each(|sample| self.histogram.record(sample));
    }
}

impl From<Histogram> for Samples {
    fn from(histogram: Histogram) -> Self {
        Self {
            histogram,
            unsent: Vec::new(),
        }
    }
}

fn with(
    labels: &[(&'static str, String)],
    name: &'static str,
    value: &str,
) -> Vec<(&'static str, String)> {
    [labels, &[(name, value.to_owned())]].concat()
}

/// A map's `entry`, for lists so short that a search beats a hash.
pub(super) fn entry<K: PartialEq, V>(
    list: &mut Vec<(K, V)>,
    key: K,
    make: impl FnOnce() -> V,
) -> &mut V {
    let at = list
        .iter()
        .position(|(known, _)| *known == key)
        .unwrap_or_else(|| {
            list.push((key, make()));
            list.len() - 1
        });
    &mut list[at].1
}

pub(super) fn describe() {
    describe_counter!(
        "llm_requests_total",
        "Requests, by how they were served and how they ended."
    );
    describe_histogram!(
        "llm_request_duration_seconds",
        "Time from a request's entry to its end."
    );
    describe_counter!(
        "llm_attempts_total",
        "Tries on a route, those refused locally included."
    );
    describe_counter!(
        "llm_retries_total",
        "Calls that repeated an earlier one on the same route."
    );
    describe_histogram!(
        "llm_route_latency_seconds",
        "Time to the end of the calls that a route answered."
    );
    describe_histogram!(
        "llm_route_first_content_seconds",
        "Time to the first content of those calls."
    );
    describe_counter!(
        "llm_tokens_total",
        "Tokens that providers reported; cached_input is part of input."
    );
    describe_counter!(
        "llm_cost_nanousd_total",
        "What those tokens cost, in billionths of a US dollar."
    );
}
