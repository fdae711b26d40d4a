use std::{fmt, io, sync::mpsc, thread};

use tokio::sync::oneshot;

use crate::model::ModelError;

/// Jobs that may wait for a model. More would only wait past the lookup's timeout.
const QUEUE: usize = 8;

type Job<M> = Box<dyn FnOnce(&M) + Send>;

/// A thread that owns a model. It ends with the last clone of this handle.
pub(super) struct Worker<M>(mpsc::SyncSender<Job<M>>);

impl<M: Send + 'static> Worker<M> {
    pub(super) fn spawn(name: &str, model: M) -> io::Result<Self> {
        let (jobs, queue) = mpsc::sync_channel::<Job<M>>(QUEUE);
        thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || queue.iter().for_each(|job| job(&model)))?;
        Ok(Self(jobs))
    }

    /// Fails at once if the queue is full. A job whose caller has left is skipped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&M) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let (reply, result) = oneshot::channel();
        let job = Box::new(move |model: &M| {
            if !reply.is_closed() {
                let _ = reply.send(job(model));
            }
        });
        self.0.try_send(job).map_err(|error| error.to_string())?;
        result.await?
    }
}

impl<M> Clone for Worker<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for Worker<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Worker")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_queue_refuses_at_once_and_abandoned_jobs_are_skipped() {
        let worker = Worker::spawn("test", AtomicUsize::new(0)).unwrap();
        let count = |runs: &AtomicUsize| Ok(runs.fetch_add(1, Relaxed));
        let ((started, has_started), (release, released)) = (mpsc::channel(), mpsc::channel());
        let mut blocker = Box::pin(worker.run(move |_| {
            started.send(())?;
            Ok(released.recv()?)
        }));
        assert!((&mut blocker).now_or_never().is_none());
        has_started.recv().unwrap();

        for _ in 1..QUEUE {
            assert!(worker.run(count).now_or_never().is_none());
        }
        let mut last = Box::pin(worker.run(count));
        assert!((&mut last).now_or_never().is_none());
        assert!(worker.run(count).now_or_never().unwrap().is_err());

        release.send(()).unwrap();
        assert_eq!(last.await.unwrap(), 0);
    }
}
