//! The metrics of a request that has ended.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, Once},
};

use llm_core::{Attempt, Served, Verdict, lock};
use metrics::{Label, counter, describe_counter, describe_histogram, histogram};

use crate::Finished;

const MAX_ROUTES: usize = 64;
const MAX_CLIENTS: usize = 1024;

/// Measures one policy's requests. Clones share their labels.
#[derive(Clone)]
pub(crate) struct Meter {
    policy: Arc<str>,
    routes: BoundedLabel,
    clients: Option<BoundedLabel>,
    described: Arc<Once>,
}

impl Meter {
    pub(crate) fn new(policy: String) -> Self {
        Self {
            policy: policy.into(),
            routes: BoundedLabel::new("route", MAX_ROUTES),
            clients: None,
            described: Arc::new(Once::new()),
        }
    }

    pub(crate) fn policy(&self) -> &str {
        &self.policy
    }

    pub(crate) fn label_clients(&mut self) {
        self.clients = Some(BoundedLabel::new("client", MAX_CLIENTS));
    }

    pub(crate) fn measure(&self, request: &Finished<'_>) {
        // Not when the layer is made, since a program may install its recorder after that.
        self.described.call_once(describe);
        let policy = Label::new("policy", self.policy.clone());
        let client = self.clients.as_ref().zip(request.tenant);
        let client = client.map(|(clients, tenant)| clients.label(tenant));

        let served = request.served.map_or("none", Served::as_str);
        let mut labels = vec![
            policy.clone(),
            Label::new("served", served),
            outcome(request.outcome),
        ];
        labels.extend(client.clone());
        counter!("llm_requests_total", labels).increment(1);
        histogram!("llm_request_duration_seconds", vec![policy.clone()]).record(request.duration);

        request.report.with_attempts(|attempts| {
            for (at, attempt) in attempts.iter().enumerate() {
                let mut labels = vec![policy.clone(), self.routes.label(attempt.route_name())];
                measure_attempt(attempt, &attempts[..at], &labels);
                labels.extend(client.clone());
                measure_usage(attempt, &labels);
            }
        });
    }
}

fn measure_attempt(attempt: &Attempt, earlier: &[Attempt], labels: &[Label]) {
    counter!("llm_attempts_total", with(labels, outcome(attempt.verdict))).increment(1);
    counter!("llm_retries_total", labels.to_vec())
        .increment(attempt.is_retry_after(earlier).into());
    // A route that fails at once would otherwise look fast.
    if !matches!(attempt.verdict, Verdict::Failed(_)) {
        histogram!("llm_route_latency_seconds", labels.to_vec()).record(attempt.latency);
        histogram!("llm_route_first_content_seconds", labels.to_vec())
            .record(attempt.first_content);
    }
}

fn measure_usage(attempt: &Attempt, labels: &[Label]) {
    if let Some(usage) = attempt.usage {
        let counts = [
            ("input", usage.input),
            ("cached_input", usage.cached_input),
            ("output", usage.output),
        ];
        for (name, tokens) in counts {
            counter!("llm_tokens_total", with(labels, Label::new("type", name))).increment(tokens);
        }
    }
    if let Some(usd) = attempt.cost() {
        counter!("llm_cost_nanousd_total", labels.to_vec()).increment((usd * 1e9).round() as u64);
    }
}

fn outcome(verdict: Verdict) -> Label {
    Label::new("outcome", verdict.as_str())
}

fn with(labels: &[Label], last: Label) -> Vec<Label> {
    labels.iter().cloned().chain([last]).collect()
}

/// A label that takes only so many values, since each makes new series. Later ones are all `other`.
#[derive(Clone)]
struct BoundedLabel {
    name: &'static str,
    capacity: usize,
    values: Arc<Mutex<HashSet<Arc<str>>>>,
}

impl BoundedLabel {
    fn new(name: &'static str, capacity: usize) -> Self {
        Self {
            name,
            capacity,
            values: Arc::default(),
        }
    }

    fn label(&self, value: &str) -> Label {
        let mut values = lock(&self.values);
        if values.len() < self.capacity && !values.contains(value) {
            values.insert(value.into());
        }
        match values.get(value) {
            Some(value) => Label::new(self.name, value.clone()),
            None => Label::new(self.name, "other"),
        }
    }
}

fn describe() {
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
