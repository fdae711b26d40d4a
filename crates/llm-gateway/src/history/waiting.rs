//! The requests that wait for an answer, and whether the routes have stopped giving any.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// The silence that counts as a hang before a policy has had any answer, and the least that does afterwards.
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(20);
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const WAITS_KEPT: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct Waiting {
    /// The requests that have neither their answer nor their stream's first content.
    pub(crate) requests: u64,
    silence: Option<Silence>,
    /// How long the latest answers took to begin.
    waits: VecDeque<Duration>,
}

/// A time in which some request was always waiting, and no call to a route ended.
#[derive(Clone, Copy)]
struct Silence {
    since: Instant,
    /// How many requests have waited in it, with those whose callers left.
    requests: u64,
}

impl Waiting {
    pub(super) fn begin(&mut self) {
        self.requests += 1;
        let since = Instant::now();
        let silence = self.silence.get_or_insert(Silence { since, requests: 0 });
        silence.requests += 1;
    }

    /// A request ends its wait. `has_heard` says whether a call to a route ended for it, well or badly.
    pub(super) fn end(&mut self, has_heard: bool) {
        self.requests -= 1;
        if self.requests == 0 {
            self.silence = None;
        } else if has_heard {
            self.silence = Some(Silence {
                since: Instant::now(),
                requests: self.requests,
            });
        }
    }

    pub(super) fn answered_after(&mut self, wait: Duration) {
        self.waits.truncate(WAITS_KEPT - 1);
        self.waits.push_front(wait);
    }

    /// How long the routes have been silent, if that is far longer than their answers take.
    pub(crate) fn hang(&self) -> Option<Duration> {
        let silence = self.silence?;
        let slowest = self.waits.iter().max();
        let patience = slowest.map_or(PATIENCE_AT_FIRST, |wait| LEAST_PATIENCE.max(*wait * 2));
        // A lone request may only have asked for an unusually long answer.
        let patience = if silence.requests == 1 {
            patience * 3
        } else {
            patience
        };
        Some(silence.since.elapsed()).filter(|silent_for| *silent_for > patience)
    }
}
