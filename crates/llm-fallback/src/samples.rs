use std::{collections::VecDeque, time::Duration};

const KEPT: usize = 512;

/// The latest durations of some kind, for percentiles. They are kept in milliseconds, since every chain has its own.
#[derive(Debug, Default)]
pub(crate) struct Samples {
    /// Oldest first.
    recent: VecDeque<u32>,
    /// The same, shortest first.
    sorted: Vec<u32>,
}

impl Samples {
    pub(crate) fn push(&mut self, sample: Duration) {
        let sample = millis(sample);
        if self.recent.len() == KEPT
            && let Some(oldest) = self.recent.pop_front()
        {
            self.sorted.remove(self.count_below(oldest));
        }
        self.recent.push_back(sample);
        self.sorted.insert(self.count_below(sample), sample);
    }

    pub(crate) fn len(&self) -> usize {
        self.sorted.len()
    }

    /// The shortest sample that `percent` of all do not exceed.
    pub(crate) fn percentile(&self, percent: u8) -> Option<Duration> {
        let rank = (self.len() * usize::from(percent)).div_ceil(100);
        let sample = *self.sorted.get(rank.saturating_sub(1))?;
        Some(Duration::from_millis(sample.into()))
    }

    /// The chance that the next sample is at least `duration`. It is never zero, since the next may be a record.
    pub(crate) fn chance_of_at_least(&self, duration: Duration) -> f64 {
        let at_least = self.len() - self.count_below(millis(duration));
        (at_least + 1) as f64 / (self.len() + 1) as f64
    }

    fn count_below(&self, millis: u32) -> usize {
        self.sorted.partition_point(|sample| *sample < millis)
    }
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
