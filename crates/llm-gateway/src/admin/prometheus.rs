//! The process's metrics recorder.

use std::{sync::OnceLock, thread, time::Duration};

use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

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

/// Brings up to date the metrics that no request's end would.
pub(super) fn sample(state: &State, setup: &Setup) {
    describe_gauge!(
        "llm_circuit_open",
        "1 while a route's circuit is open or being probed."
    );
    describe_counter!(
        "llm_circuit_open_seconds_total",
        "Time for which a route's circuit has been so."
    );
    describe_gauge!(
        "llm_gateway_config_current",
        "0 while the latest reload stands refused."
    );
    describe_gauge!(
        "llm_gateway_buffered_bytes",
        "What counts against max_buffered_bytes and max_buffered_answer_bytes."
    );
    describe_counter!(
        "llm_gateway_refusals_total",
        "Requests that were turned away before any policy."
    );
    let circuits = setup.lasting.shared.circuits();
    for route in setup.routes() {
        let (status, labels) = (circuits.status(route), [("route", route.to_owned())]);
        gauge!("llm_circuit_open", &labels)
            .set(u8::from(status.state >= llm_breaker::State::HalfOpen));
        counter!("llm_circuit_open_seconds_total", &labels).absolute(status.time_open.as_secs());
    }
    gauge!("llm_gateway_config_current").set(u8::from(state.reload_error.lock().is_none()));
    for (of, room) in [
        ("requests", &setup.lasting.total.requests),
        ("answers", &setup.lasting.total.answers),
    ] {
        gauge!("llm_gateway_buffered_bytes", "of" => of).set(room.taken() as f64);
    }
}
