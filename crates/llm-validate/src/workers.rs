//! Runs costly work off the async threads, and shares those threads fairly among tenants.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::available_parallelism,
    time::Duration,
};

use quick_cache::sync::Cache;
use tokio::{
    sync::{Mutex, OwnedMutexGuard, Semaphore},
    task::spawn_blocking,
    time::{Instant, sleep_until},
};

use crate::schema::{Meter, Uncheckable};

const MAX_TENANTS: usize = 1 << 14;
/// A job of up to about five milliseconds is ordinary, and no pause follows it.
const ORDINARY_STEPS: usize = 500_000;
/// Three times the length of a step, which holds a tenant's long jobs to a quarter of a core.
const PAUSE_PER_STEP: Duration = Duration::from_nanos(30);

/// A tenant's queue. Whoever holds the lock is next, and may start at the instant inside.
type Queue = Arc<Mutex<Instant>>;

pub(crate) struct Workers {
    threads: Arc<Semaphore>,
    queues: Cache<String, Queue>,
}

impl Workers {
    pub(crate) fn new() -> Self {
        let cores = available_parallelism().map_or(2, |cores| cores.get().max(2));
        Self {
            threads: Arc::new(Semaphore::new(cores)),
            queues: Cache::new(MAX_TENANTS),
        }
    }

    /// Runs `job` with up to `steps`. Dropping the future stops the job at its next step.
    ///
    /// Most jobs are small, so each is first tried on this thread with a small allowance. One that
    /// needs more starts again on a blocking thread. A tenant has one such job at a time, so tenants
    /// take turns however many requests each has sent.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        tenant: Option<&str>,
        steps: usize,
        job: impl Fn(&mut Meter) -> Result<T, Uncheckable> + Send + 'static,
    ) -> Result<T, Uncheckable> {
        match job(&mut Meter::inline()) {
            Err(Uncheckable::TooCostly) => {}
            result => return result,
        }
        let turn = match tenant {
            Some(tenant) => Some(self.wait_for_turn(tenant).await),
            None => None,
        };
        let thread = self.threads.clone().acquire_owned().await;
        let cancel = CancelOnDrop::default();
        let mut meter = Meter::new(steps, Some(cancel.0.clone()));
        let finished = spawn_blocking(move || {
            let result = job(&mut meter);
            drop(thread);
            if let Some(mut next_start) = turn {
                *next_start = Instant::now() + pause_after(steps - meter.steps_left());
            }
            result
        });
        finished.await.unwrap_or(Err(Uncheckable::TooCostly))
    }

    async fn wait_for_turn(&self, tenant: &str) -> OwnedMutexGuard<Instant> {
        let new_queue = || Ok::<_, std::convert::Infallible>(Arc::new(Mutex::new(Instant::now())));
        let Ok(queue) = self.queues.get_or_insert_with(tenant, new_queue);
        let turn = queue.lock_owned().await;
        if *turn > Instant::now() {
            sleep_until(*turn).await;
        }
        turn
    }
}

fn pause_after(steps: usize) -> Duration {
    let extra = steps.saturating_sub(ORDINARY_STEPS);
    PAUSE_PER_STEP * u32::try_from(extra).unwrap_or(u32::MAX)
}

#[derive(Default)]
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn endless(meter: &mut Meter) -> Result<(), Uncheckable> {
        loop {
            meter.charge(1)?;
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn costly(steps: usize) -> impl Fn(&mut Meter) -> Result<(), Uncheckable> {
        move |meter| Ok(meter.charge(steps)?)
    }

    #[tokio::test]
    async fn one_tenants_jobs_hold_one_thread_and_stop_with_their_requests() {
        let workers = Workers::new();
        let threads = workers.threads.available_permits();
        let job = |meter: &mut Meter| costly(100_000)(meter).and_then(|()| endless(meter));
        let mut flood: Vec<_> = (0..threads * 4)
            .map(|_| workers.run(Some("hostile"), usize::MAX, job).boxed())
            .collect();
        assert!(flood.iter_mut().all(|job| job.now_or_never().is_none()));
        assert_eq!(workers.threads.available_permits(), threads - 1);
        let other = workers.run(Some("other"), 200_000, costly(100_000));
        assert_eq!(other.await, Ok(()));

        drop(flood);
        let next = workers.run(Some("hostile"), 200_000, costly(100_000));
        assert_eq!(next.await, Ok(()));
        assert_eq!(workers.threads.available_permits(), threads);
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_tenant_of_a_long_job_waits_after_it() {
        let workers = Workers::new();
        let start = Instant::now();
        let run = |tenant, steps| workers.run(Some(tenant), 20_000_000, costly(steps));
        run("a", ORDINARY_STEPS).await.unwrap();
        run("a", ORDINARY_STEPS + 10_000_000).await.unwrap();
        run("b", ORDINARY_STEPS).await.unwrap();
        assert_eq!(start.elapsed(), Duration::ZERO);
        run("a", ORDINARY_STEPS).await.unwrap();
        assert_eq!(start.elapsed(), Duration::from_millis(300));
    }
}
