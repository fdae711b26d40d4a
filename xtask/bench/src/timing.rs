//! Times work in this process with criterion, by the CPU clock.

use std::{cell::Cell, sync::Arc, time::Duration};

use criterion::Criterion;
use futures_util::future::BoxFuture;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, Runtime};

use crate::{Result, Run};

/// Does one thing a given number of times.
#[derive(Clone)]
pub(crate) struct Job(Arc<dyn Fn(u64) -> BoxFuture<'static, ()> + Send + Sync>);

impl Job {
    /// Repeats `once`, on a clone of `state` for each batch.
    pub(crate) fn new<S: Clone + Send + Sync + 'static, F: Future + Send>(
        state: S,
        once: impl Fn(&mut S) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |times| {
            let mut state = state.clone();
            Box::pin(async move {
                for _ in 0..times {
                    std::hint::black_box(once(&mut state).await);
                }
            })
        }))
    }

    pub(crate) fn repeat(&self, times: u64) -> BoxFuture<'static, ()> {
        self.0(times)
    }
}

pub(crate) struct Timer {
    pub(crate) runtime: Runtime,
    pub(crate) metrics: PrometheusHandle,
    timed: Cell<usize>,
}

impl Timer {
    pub(crate) fn new() -> Result<Self> {
        let buckets = [
            0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
        ];
        let metrics = PrometheusBuilder::new()
            .set_buckets(&buckets)?
            .install_recorder()?;
        Ok(Self {
            runtime: runtime(&mut Builder::new_current_thread())?,
            metrics,
            timed: Cell::new(0),
        })
    }

    /// The seconds of CPU that one turn of `job` takes: criterion's median. A job that fails, panics.
    pub(crate) fn time(&self, run: &Run, name: &str, job: &Job) -> Result<f64> {
        let folder = run.folder().join(format!(
            "criterion-{}",
            self.timed.replace(self.timed.get() + 1)
        ));
        let mut criterion = Criterion::default()
            .output_directory(&folder)
            .warm_up_time(run.span() / 25)
            .measurement_time(run.span() / 6)
            .sample_size(10)
            .nresamples(1001);
        let mut group = criterion.benchmark_group("in process");
        let mut failed = None;
        group
            .sampling_mode(criterion::SamplingMode::Flat)
            .bench_function(name, |bencher| {
                bencher.iter_custom(|times| {
                    let started = cpu_time();
                    failed = self
                        .runtime
                        .block_on(self.runtime.spawn(job.repeat(times)))
                        .err()
                        .or(failed.take());
                    // The exporter sorts samples into buckets later, which is a cost of the metrics too.
                    self.metrics.run_upkeep();
                    cpu_time() - started
                });
            });
        group.finish();
        if let Some(failed) = failed {
            return Err(format!("{name}: {failed}").into());
        }
        let mut found = std::fs::read_dir(folder.join("in process"))?;
        let file = found
            .next()
            .ok_or("criterion wrote no result")??
            .path()
            .join("new/estimates.json");
        let estimates: serde_json::Value = serde_json::from_slice(&std::fs::read(file)?)?;
        Ok(estimates["median"]["point_estimate"]
            .as_f64()
            .ok_or("criterion gave no median")?
            / 1e9)
    }
}

/// A runtime on which some timer is always due soon, as on any busy service. Without one, each new timer would
/// cost a system call to wake the runtime.
pub(crate) fn runtime(builder: &mut Builder) -> Result<Runtime> {
    let runtime = builder.enable_all().build()?;
    runtime.spawn(async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    Ok(runtime)
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime)
        .try_into()
        .unwrap_or_default()
}
