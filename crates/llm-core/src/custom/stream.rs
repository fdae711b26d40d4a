//! Follows a stream of the user's own items: it is held until its first, and layers hear of its end.

use std::{
    future::poll_fn,
    marker::PhantomData,
    mem,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::{Stream, future::BoxFuture, stream::BoxStream};
use tokio::time::{Sleep, sleep};

use super::tracked::summary;
use crate::{End, Ending, Failure, Kind, Usage, lock};

type Hook = Box<dyn FnOnce(&End<'_>) + Send>;

/// The layers' side of a stream that the caller reads.
#[derive(Clone, Default)]
pub(super) struct StreamHandle(Arc<Mutex<Watchers>>);

#[derive(Default)]
struct Watchers {
    hooks: Vec<Hook>,
    idle_limit: Option<Duration>,
}

impl StreamHandle {
    pub(super) fn on_end(&self, hook: Hook) {
        lock(&self.0).hooks.push(hook);
    }

    pub(super) fn limit_idle(&self, limit: Duration) {
        let idle_limit = &mut lock(&self.0).idle_limit;
        *idle_limit = Some(idle_limit.map_or(limit, |earlier| earlier.min(limit)));
    }
}

/// Converts between the user's errors and failures.
pub(super) trait Errors<Err>: Send + Sync {
    /// Hands `error` back with what it means.
    fn classify(&self, error: Err) -> (Err, Failure);

    fn refuse(&self, failure: Failure) -> Err;
}

/// How a response began.
pub(super) enum Start<Err> {
    /// It is not a stream.
    Whole,
    /// Its first item has come.
    Streaming(StreamHandle),
    /// It ended without any item.
    Empty,
    /// Its first item is this error.
    Failed(Err),
}

/// Finds the stream in a response, whatever the type of its items.
pub(super) trait Gate<Res, Err>: Send + Sync {
    /// Waits for the first item, and puts a followed stream in the place of the original.
    fn open<'a>(
        &self,
        response: &'a mut Res,
        errors: Arc<dyn Errors<Err>>,
    ) -> BoxFuture<'a, Start<Err>>;
}

pub(super) type Items<T, Err> = BoxStream<'static, Result<T, Err>>;
type FindFn<Res, T, Err> = dyn Fn(&mut Res) -> Option<&mut Items<T, Err>> + Send + Sync;
type UsageFn<T> = dyn Fn(&T) -> Option<Usage> + Send + Sync;

/// The user's closures for a stream of `T`.
pub(super) struct StreamReader<Res, T, Err> {
    pub(super) find: Box<FindFn<Res, T, Err>>,
    pub(super) usage: Arc<UsageFn<T>>,
}

impl<Res, T: Send + 'static, Err: Send + 'static> Gate<Res, Err> for StreamReader<Res, T, Err> {
    fn open<'a>(
        &self,
        response: &'a mut Res,
        errors: Arc<dyn Errors<Err>>,
    ) -> BoxFuture<'a, Start<Err>> {
        let items = (self.find)(response);
        let read_usage = self.usage.clone();
        Box::pin(async move {
            let Some(items) = items else {
                return Start::Whole;
            };
            let first = match poll_fn(|cx| items.as_mut().poll_next(cx)).await {
                Some(Ok(first)) => first,
                Some(Err(error)) => return Start::Failed(error),
                None => {
                    // A stream that has ended must not be polled again.
                    *items = Box::pin(Ended(PhantomData));
                    return Start::Empty;
                }
            };
            let handle = StreamHandle::default();
            let rest = mem::replace(items, Box::pin(Ended(PhantomData)));
            *items = Box::pin(Followed {
                usage: read_usage(&first),
                first: Some(first),
                rest: Some(rest),
                idle: None,
                handle: handle.clone(),
                read_usage,
                errors,
            });
            Start::Streaming(handle)
        })
    }
}

/// A stream with nothing in it.
struct Ended<T>(PhantomData<fn() -> T>);

impl<T> Stream for Ended<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<T>> {
        Poll::Ready(None)
    }
}

/// The user's stream, which ends at its first error and tells the layers how it ended.
struct Followed<T, Err> {
    first: Option<T>,
    /// `None` once it has ended.
    rest: Option<Items<T, Err>>,
    /// Runs only while we wait for the provider, so that a slow reader is not the provider's fault.
    idle: Option<Pin<Box<Sleep>>>,
    usage: Option<Usage>,
    handle: StreamHandle,
    read_usage: Arc<UsageFn<T>>,
    errors: Arc<dyn Errors<Err>>,
}

// No field is pinned in place: the first item is only ever moved out.
impl<T, Err> Unpin for Followed<T, Err> {}

impl<T, Err> Followed<T, Err> {
    fn end(&mut self, ending: Ending<'_>) {
        self.rest = None;
        self.idle = None;
        let summary = summary(self.usage, matches!(ending, Ending::Completed));
        let hooks = mem::take(&mut lock(&self.handle.0).hooks);
        for hook in hooks {
            hook(&End { ending, summary });
        }
    }

    fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        let Some(limit) = lock(&self.handle.0).idle_limit else {
            return Poll::Pending;
        };
        let idle = self.idle.get_or_insert_with(|| Box::pin(sleep(limit)));
        ready!(idle.as_mut().poll(cx));
        Poll::Ready(Failure::stalled(limit))
    }
}

impl<T, Err> Stream for Followed<T, Err> {
    type Item = Result<T, Err>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if let Some(first) = this.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        let Some(rest) = &mut this.rest else {
            return Poll::Ready(None);
        };
        let (error, failure) = match rest.as_mut().poll_next(cx) {
            Poll::Ready(Some(Ok(item))) => {
                this.idle = None;
                this.usage = (this.read_usage)(&item).or(this.usage);
                return Poll::Ready(Some(Ok(item)));
            }
            Poll::Ready(None) => {
                this.end(Ending::Completed);
                return Poll::Ready(None);
            }
            Poll::Ready(Some(Err(error))) => this.errors.classify(error),
            Poll::Pending => {
                let failure = ready!(this.poll_stalled(cx));
                (this.errors.refuse(failure.clone()), failure)
            }
        };
        this.end(Ending::Failed(&failure));
        Poll::Ready(Some(Err(error)))
    }
}

impl<T, Err> Drop for Followed<T, Err> {
    fn drop(&mut self) {
        self.end(Ending::Dropped);
    }
}

/// An error that the user's closure does not claim is the caller's own: nothing retries, falls back or counts it.
pub(super) const UNCLAIMED: Kind = Kind::InvalidRequest;
