//! Identical requests in flight share one call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use llm_core::Context;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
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
    Over(FlightOutcome),
}

/// How a wait for another request's call ends.
#[derive(Clone)]
pub(crate) enum FlightOutcome {
    Answered(Arc<Entry>),
    /// The call failed in a way that the next may not.
    Failed,
    /// The leader's caller left.
    Abandoned,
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
            outcome: FlightOutcome::Abandoned,
        })
    }
}

/// Makes the call for everyone. Dropping it lets a waiter take over.
pub(crate) struct Leader {
    shard: Shard,
    key: Key,
    progress: watch::Sender<Progress>,
    outcome: FlightOutcome,
}

impl Leader {
    pub(crate) fn begin_stream(&self) {
        self.progress
            .send_replace(Progress::Streaming(Instant::now()));
    }

    pub(crate) fn finish(mut self, outcome: FlightOutcome) {
        self.outcome = outcome;
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        // The flight is removed first, so that a waiter who tries again does not find it.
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
            &mut self.outcome,
            FlightOutcome::Abandoned,
        )));
    }
}

pub(crate) struct Waiter(watch::Receiver<Progress>);

impl Waiter {
    /// Waits for the leader; `None` if this request's own deadline passes first.
    ///
    /// A stream ends at its reader's pace, so it gets only `stream_wait` from its first content, and at most half
    /// of the time left, which keeps the rest for a call of one's own.
    pub(crate) async fn wait(
        mut self,
        cx: &Context,
        stream_wait: Duration,
    ) -> Option<FlightOutcome> {
        loop {
            let progress = self.0.borrow_and_update().clone();
            let (limit, outcome_at_limit) = match progress {
                Progress::Over(outcome) => return Some(outcome),
                Progress::Calling => (cx.remaining(), None),
                Progress::Streaming(since) => {
                    let limit = stream_wait.saturating_sub(since.elapsed());
                    (limit.min(cx.remaining() / 2), Some(FlightOutcome::Unshared))
                }
            };
            match timeout(limit, self.0.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return Some(FlightOutcome::Abandoned),
                Err(_) => return outcome_at_limit,
            }
        }
    }
}
