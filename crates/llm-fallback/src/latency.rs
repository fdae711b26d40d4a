use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

const KEPT: usize = 512;
/// How many samples the figures need, and how often they are worked out again.
const BATCH: u64 = 16;

/// A route's recent times to an answer. Whole answers and streams' first contents are kept apart.
#[derive(Default)]
pub(crate) struct Latency([Mutex<Samples>; 2]);

#[derive(Default)]
struct Samples {
    recent: VecDeque<Duration>,
    count: u64,
    figures: Option<Figures>,
}

#[derive(Clone, Copy)]
pub(crate) struct Figures {
    pub(crate) median: Duration,
    /// The percentile at which to hedge.
    pub(crate) slow: Duration,
}

impl Latency {
    pub(crate) fn record(&self, streams: bool, latency: Duration, slow_percent: u8) {
        let samples = &mut *self.0[usize::from(streams)].lock();
        if samples.recent.len() == KEPT {
            samples.recent.pop_front();
        }
        samples.recent.push_back(latency);
        samples.count += 1;
        if samples.count.is_multiple_of(BATCH) {
            let mut all = Vec::from(samples.recent.clone());
            let last = all.len() - 1;
            let mut percentile = |percent: usize| *all.select_nth_unstable(last * percent / 100).1;
            samples.figures = Some(Figures {
                median: percentile(50),
                slow: percentile(slow_percent.into()),
            });
        }
    }

    pub(crate) fn figures(&self, streams: bool) -> Option<Figures> {
        self.0[usize::from(streams)].lock().figures
    }
}
