//! The threads that serve connections.

use std::{io, panic::resume_unwind, sync::Arc};

use llm_stack::{Failure, Kind};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    task::JoinSet,
};
use tracing::Instrument;

/// A request up to this size takes a thread for a few milliseconds at most.
const LARGE_REQUEST_BYTES: usize = 1 << 20;

/// Runtimes of one thread each. A connection stays on one, and so do its calls to providers.
///
/// On a runtime that steals work, a request begins on one core and ends on another. Moving its memory between their
/// caches can take as long as all the rest. The default has no threads, and runs everything where it arrives.
#[derive(Default)]
pub(crate) struct Workers {
    workers: Vec<Worker>,
    /// The runtime that started them, which takes the large requests.
    shared: Option<Handle>,
}

struct Worker {
    /// Taken only to be shut down.
    runtime: Option<Runtime>,
    /// Each connection holds a clone, so the count of references is the worker's load.
    handle: Arc<Handle>,
}

impl Workers {
    /// As many as the current runtime has threads.
    pub(crate) fn start() -> io::Result<Self> {
        let shared = Handle::current();
        let workers = (0..shared.metrics().num_workers()).map(|_| Worker::start());
        Ok(Self {
            workers: workers.collect::<io::Result<_>>()?,
            shared: Some(shared),
        })
    }

    /// The runtime with the fewest connections. The new one counts until it drops the handle.
    pub(crate) fn assign(&self) -> Arc<Handle> {
        let handles = self.workers.iter().map(|worker| &worker.handle);
        let least_busy = handles.min_by_key(|handle| Arc::strong_count(handle));
        least_busy.map_or_else(|| Handle::current().into(), Arc::clone)
    }

    /// Does the `work` for a request of `bytes`. A large one leaves its worker, whose other connections would have to
    /// wait while it is parsed and translated. Dropping the future stops the work wherever it runs.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let Some(shared) = self.shared.as_ref().filter(|_| bytes > LARGE_REQUEST_BYTES) else {
            return work.await;
        };
        let mut task = JoinSet::new();
        task.spawn_on(work.in_current_span(), shared);
        match task.join_next().await {
            Some(Ok(result)) => result,
            Some(Err(error)) if error.is_panic() => resume_unwind(error.into_panic()),
            _ => Err(Failure::new(Kind::Overloaded, "the gateway is stopping")),
        }
    }
}

impl Worker {
    fn start() -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        Ok(Self {
            handle: Arc::new(runtime.handle().clone()),
            runtime: Some(runtime),
        })
    }
}

/// A runtime's own `drop` blocks, which async code must not.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_connection_goes_to_the_worker_that_has_the_fewest() {
        let workers = Workers::start().unwrap();
        let first = workers.assign();
        let second = workers.assign();
        assert_ne!(first.id(), second.id());
        let freed = second.id();
        drop(second);
        assert_eq!(workers.assign().id(), freed);
    }

    #[tokio::test]
    async fn only_a_large_request_leaves_its_worker() {
        let workers = Arc::new(Workers::start().unwrap());
        let worker = workers.assign();
        for (bytes, expected) in [
            (LARGE_REQUEST_BYTES, worker.id()),
            (LARGE_REQUEST_BYTES + 1, Handle::current().id()),
        ] {
            let workers = workers.clone();
            let work = async { Ok(Handle::current().id()) };
            let ran_on = worker.spawn(async move { workers.run(bytes, work).await });
            assert_eq!(ran_on.await.unwrap().unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn a_large_request_stops_when_its_caller_leaves() {
        let workers = Workers::start().unwrap();
        let (start, started) = oneshot::channel();
        let (call, call_ended) = oneshot::channel::<()>();
        let work = async move {
            let _call = call;
            start.send(()).unwrap();
            pending::<Result<(), _>>().await
        };
        tokio::select! {
            _ = workers.run(usize::MAX, work) => unreachable!(),
            _ = started => {}
        }
        assert!(call_ended.await.is_err());
    }
}
