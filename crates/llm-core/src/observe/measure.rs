//! The metrics. Each thread keeps its own handles, so that a request builds no label and waits for no other thread.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{runtime::Handle, time::Instant};

use super::{
    Finished,
    handles::{PolicyHandles, RouteHandles, describe, entry},
};
use crate::Attempt;

/// Routes past this many in one policy share the label `other`.
const MAX_ROUTES: usize = 64;

/// How long handles are kept. An exporter may forget an idle series, and a layer may be gone for good.
const LEASE: Duration = Duration::from_secs(5);

/// Threads that each count every request spend their time passing the counters between their cores. So past this
/// many requests in a [`WINDOW`], a thread sends its figures in batches: of as many, or after [`BATCH_TIME`].
const BUSY: u32 = 1000;
const WINDOW: Duration = Duration::from_millis(100);
const BATCH_TIME: Duration = Duration::from_millis(10);

thread_local! {
    static HANDLES: Arc<Mutex<Option<Handles>>> = Arc::default();
}

struct Handles {
    /// The address of the recorder that gave them out: another one may be installed at any time.
    recorder: usize,
    since: Instant,
    meters: BTreeMap<u64, PolicyHandles>,
    /// When the window began, and the requests since.
    window: (Instant, u32),
    has_courier: bool,
}

/// Sends a thread's batch when it is dropped: after its wait, or with its runtime.
struct Courier(Arc<Mutex<Option<Handles>>>);

impl Drop for Courier {
    fn drop(&mut self) {
        if let Some(handles) = &mut *self.0.lock() {
            handles.has_courier = false;
            handles.meters.values_mut().for_each(PolicyHandles::send);
        }
    }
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
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            policy,
            labelled_routes: Mutex::default(),
        }
    }

    pub(super) fn policy(&self) -> &str {
        &self.policy
    }

    pub(super) fn measure(&self, request: &Finished<'_>, now: Instant) {
        let recorder =
            metrics::with_recorder(|recorder| std::ptr::from_ref(recorder).cast::<()>().addr());
        // A thread that is exiting has no handles left, and its last requests go uncounted.
        let _ = HANDLES.try_with(|shared| {
            let mut handles = shared.lock();
            handles.take_if(|it| it.recorder != recorder || now.duration_since(it.since) > LEASE);
            let Handles {
                meters,
                window,
                has_courier,
                ..
            } = handles.get_or_insert_with(|| {
                describe();
                Handles {
                    recorder,
                    since: now,
                    meters: BTreeMap::new(),
                    window: (now, 0),
                    has_courier: false,
                }
            });
            let policy = meters
                .entry(self.id)
                .or_insert_with(|| PolicyHandles::register(&self.policy));
            self.measure_request(policy, request);

            *window = if now < window.0 + WINDOW {
                (window.0, window.1.wrapping_add(1))
            } else {
                (now, 1)
            };
            if window.1 < BUSY || window.1 % BUSY == 0 {
                policy.send();
            } else if !std::mem::replace(has_courier, true) {
                drop(handles);
                let courier = Courier(shared.clone());
                if let Ok(runtime) = Handle::try_current() {
                    runtime.spawn(async move {
                        tokio::time::sleep(BATCH_TIME).await;
                        drop(courier);
                    });
                }
            }
        });
    }

    fn measure_request(&self, handles: &mut PolicyHandles, request: &Finished<'_>) {
        let Finished {
            served,
            outcome,
            duration,
            report,
            ..
        } = *request;
        handles.measure(&self.policy, served, outcome, duration);
        report.with_attempts(|attempts| {
            for (at, attempt) in attempts.iter().enumerate() {
                let route = self.route(&mut handles.routes, attempt.route_name());
                route.measure(attempt, is_retry(attempts, at));
            }
        });
    }

    fn route<'a>(
        &self,
        routes: &'a mut Vec<(String, RouteHandles)>,
        name: &str,
    ) -> &'a mut RouteHandles {
        if let Some(at) = routes.iter().position(|(known, _)| known == name) {
            return &mut routes[at].1;
        }
        let label = self.label(name);
        entry(routes, label.to_owned(), || {
            RouteHandles::register(&self.policy, label)
        })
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

/// Whether the attempt `at` called a route that this request had called before.
pub(super) fn is_retry(attempts: &[Attempt], at: usize) -> bool {
    attempts[at].called
        && attempts[..at]
            .iter()
            .any(|it| it.called && it.leg == attempts[at].leg)
}
