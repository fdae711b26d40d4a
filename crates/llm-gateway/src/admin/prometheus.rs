//! The process's metrics recorder, and the metrics that are read off the gateway at each scrape.

use std::{sync::OnceLock, thread, time::Duration};

use llm_stack::{Failure, State as Circuit};
use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::{
    budgets::{self, BudgetRow},
    reply::not_found,
    status::Status,
};
use crate::{setup::Setup, state::State};

const SECONDS: [f64; 20] = [
    0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 30.0, 60.0,
    120.0, 300.0, 600.0,
];

/// The exporter keeps every sample until it is told to sort them into buckets, scraped or not.
const UPKEEP_EVERY: Duration = Duration::from_millis(500);

/// Installs the recorder once for all gateways in the process; `None` if the application has its own.
pub(crate) fn recorder() -> Option<&'static PrometheusHandle> {
    static HANDLE: OnceLock<Option<PrometheusHandle>> = OnceLock::new();
    let install = || {
        let handle = PrometheusBuilder::new()
            .set_buckets(&SECONDS)
            .ok()?
            .install_recorder()
            .ok()?;
        let kept = handle.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(UPKEEP_EVERY);
                kept.run_upkeep();
            }
        });
        Some(handle)
    };
    HANDLE.get_or_init(install).as_ref()
}

/// The text of `GET /metrics`.
pub(super) async fn render(state: &State, setup: &Setup) -> Result<String, Failure> {
    let counted =
        recorder().ok_or_else(|| not_found("this process has a metrics recorder of its own"))?;
    describe_counter!(
        "llm_gateway_refusals_total",
        "Requests that were turned away before any policy."
    );
    // The other metrics matter most when Redis is away, so they do not depend on it.
    let budgets = budgets::list(setup).await.unwrap_or_default();

    // A recorder for this scrape alone, so that a series ends when its problem, route or client is gone.
    let sampled = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&sampled, || {
        sample_status(&Status::new(state, setup));
        sample_budgets(&budgets);
        sample_process(state, setup);
    });
    Ok(counted.render() + &sampled.handle().render())
}

fn sample_status(status: &Status<'_>) {
    describe_gauge!(
        "llm_gateway_problem",
        "1 for each problem in the status page's banner."
    );
    for problem in &status.problems {
        let labels = [
            ("state", problem.state.as_str().to_owned()),
            ("kind", problem.kind.to_owned()),
            ("subject", problem.subject.clone()),
        ];
        gauge!("llm_gateway_problem", &labels).set(1);
    }

    describe_gauge!(
        "llm_gateway_waiting_requests",
        "Requests that have neither their answer nor its first content."
    );
    for policy in &status.policies {
        let labels = [("policy", policy.name.to_owned())];
        gauge!("llm_gateway_waiting_requests", &labels).set(policy.waiting as f64);
    }

    describe_gauge!(
        "llm_circuit_open",
        "1 while a route's circuit is open or being probed."
    );
    describe_counter!(
        "llm_circuit_open_seconds_total",
        "Time for which a route's circuit has been so."
    );
    for circuit in status.circuits.values() {
        let labels = [("route", circuit.route.clone())];
        gauge!("llm_circuit_open", &labels).set(u8::from(circuit.state >= Circuit::HalfOpen));
        counter!("llm_circuit_open_seconds_total", &labels).absolute(circuit.time_open.as_secs());
    }
}

fn sample_budgets(budgets: &[BudgetRow]) {
    describe_gauge!(
        "llm_budget_spent",
        "What a budget has been charged in its current period."
    );
    describe_gauge!("llm_budget_limit", "What it allows in a period.");
    describe_gauge!(
        "llm_budget_reset_timestamp_seconds",
        "When its period ends."
    );
    for budget in budgets {
        let mut labels = Vec::from_iter(budget.client.clone().map(|name| ("client", name)));
        labels.extend(budget.policy.clone().map(|name| ("policy", name)));
        labels.extend([
            ("unit", budget.unit.clone()),
            ("per", budget.per.to_owned()),
        ]);
        gauge!("llm_budget_spent", &labels).set(budget.spent);
        gauge!("llm_budget_limit", &labels).set(budget.limit);
        gauge!("llm_budget_reset_timestamp_seconds", &labels).set(budget.resets_at as f64);
    }
}

fn sample_process(state: &State, setup: &Setup) {
    describe_gauge!(
        "llm_gateway_config_current",
        "0 while the latest reload stands refused."
    );
    gauge!("llm_gateway_config_current").set(u8::from(state.reload_error.lock().is_none()));

    describe_gauge!(
        "llm_gateway_buffered_bytes",
        "What counts against max_buffered_bytes and max_buffered_answer_bytes."
    );
    let total = &setup.lasting.total;
    for (of, memory) in [("requests", &total.requests), ("answers", &total.answers)] {
        gauge!("llm_gateway_buffered_bytes", "of" => of).set(memory.taken() as f64);
    }
}
