//! Identical requests in flight share one call.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use llm_core::{Context, saturating_add};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{
    entry::{Entry, Key},
    reuse::Stamp,
};

const SHARDS: usize = 16;

type Shard = Arc<Mutex<HashMap<Key, Flight>>>;

/// The calls in flight. Each belongs to a live request, which bounds their number.
#[derive(Default)]
pub(crate) struct Flights([Shard; SHARDS]);

struct Flight {
    stamp: Stamp,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone)]
enum Progress {
    Calling,
    /// The leader's caller has been reading a stream since then.
    Streaming(Instant),
    Over(Landing),
}

/// How a wait for another request's call ends.
#[derive(Clone)]
pub(crate) enum Landing {
    Answered(Arc<Entry>),
    /// The call failed in a way that the next may not.
    Failed,
    /// The leader's caller left.
    Left,
    /// There is nothing to share in good time, and another leader would do no better.
    Unshared,
}

pub(crate) enum Role {
    Leader(Leader),
    Waiter(Waiter),
}

impl Flights {
    pub(crate) fn join(&self, key: Key, stamp: &Stamp) -> Role {
        let shard = &self.0[usize::from(key.request.as_bytes()[31]) % SHARDS];
        let mut flights = shard.lock();
        // A call that began before an invalidation is of no use to those who ask after it.
        if let Some(flight) = flights.get(&key).filter(|flight| !flight.stamp.is_void()) {
            return Role::Waiter(Waiter(flight.progress.clone()));
        }
        let (sender, progress) = watch::channel(Progress::Calling);
        flights.insert(
            key,
            Flight {
                stamp: stamp.clone(),
                progress,
            },
        );
        Role::Leader(Leader {
            shard: shard.clone(),
            key,
            progress: sender,
            landing: Landing::Left,
        })
    }
}

/// Makes the call for everyone. Dropping it lets a waiter take over.
pub(crate) struct Leader {
    shard: Shard,
    key: Key,
    progress: watch::Sender<Progress>,
    landing: Landing,
}

impl Leader {
    pub(crate) fn begin_stream(&self) {
        self.progress
            .send_replace(Progress::Streaming(Instant::now()));
    }

    pub(crate) fn land(mut self, landing: Landing) {
        self.landing = landing;
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        // The flight goes first, so that a waiter who tries again does not find it.
        let own = self.progress.subscribe();
        let mut flights = self.shard.lock();
        if flights
            .get(&self.key)
            .is_some_and(|flight| flight.progress.same_channel(&own))
        {
            flights.remove(&self.key);
        }
        drop(flights);
        self.progress.send_replace(Progress::Over(std::mem::replace(
            &mut self.landing,
            Landing::Left,
        )));
    }
}

pub(crate) struct Waiter(watch::Receiver<Progress>);

impl Waiter {
    /// Waits for the leader; `None` if this request's own deadline passes first.
    ///
    /// A stream ends at its reader's pace, so it gets only `stream_wait` from its first content, and at most half
    /// of the time left, which keeps the rest for a call of one's own.
    pub(crate) async fn wait(mut self, cx: &Context, stream_wait: Duration) -> Option<Landing> {
        loop {
            let progress = self.0.borrow_and_update().clone();
            let (now, left) = (Instant::now(), cx.remaining());
            let (limit, at_limit) = match progress {
                Progress::Over(landing) => return Some(landing),
                Progress::Calling => (saturating_add(now, left), None),
                Progress::Streaming(since) => (
                    saturating_add(since, stream_wait).min(saturating_add(now, left / 2)),
                    Some(Landing::Unshared),
                ),
            };
            match timeout_at(limit, pin!(self.0.changed())).await.ok() {
                Some(Ok(())) => {}
                Some(Err(_)) => return Some(Landing::Left),
                None => return at_limit,
            }
        }
    }
}
