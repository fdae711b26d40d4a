//! How long each route's answers have been, which says what to set aside for the next one.

use llm_core::{Estimate, Forecast};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{store::Key, table::Table};

/// No answer is expected to be shorter than this, in tokens, unless its cap is.
const MIN_EXPECTED: f64 = 1024.0;
/// What is allowed for before the first answer. It fades with each one that arrives.
const FIRST_ASSUMPTION: f64 = 32_768.0;
/// The weight that the past keeps with each new answer.
const DECAY: f64 = 0.95;
const MAX_HISTORIES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Histories(Mutex<Table<Key, History>>);

#[derive(Clone, Copy)]
struct History {
    mean: Option<f64>,
    longest: f64,
    assumed: f64,
    /// When `longest` and `assumed` last faded.
    faded: Option<Instant>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            mean: None,
            longest: 0.0,
            assumed: FIRST_ASSUMPTION,
            faded: None,
        }
    }
}

impl Histories {
    /// What a request of `estimate` is expected to use on the route `key`.
    pub(crate) fn forecast(&self, key: Key, estimate: Estimate) -> Forecast {
        let known = self.0.lock().entries.get(&key).copied();
        let history = known.unwrap_or_default();
        let typical = history.mean.unwrap_or_default().max(MIN_EXPECTED) as u64;
        Forecast {
            input: estimate.input,
            cap: estimate.max_output,
            typical_output: typical.min(estimate.max_output.unwrap_or(u64::MAX)),
            longest_output: history.longest as u64,
            assumed_output: history.assumed.max(MIN_EXPECTED) as u64,
            ..Forecast::default()
        }
    }

    /// Learns from an answer of `output` tokens to a call that had `cap` and began at `started`.
    pub(crate) fn record(&self, key: Key, output: u64, cap: Option<u64>, started: Instant) {
        let mut histories = self.0.lock();
        // Any history may be evicted: starting again from the first assumption is safe.
        let Some(history) = histories.entry(key, MAX_HISTORIES, |_, _| false) else {
            return;
        };
        let was_cut_short = cap.is_some_and(|cap| output >= cap);
        let output = output as f64;
        // A small cap says nothing of how long the answer would have been.
        if was_cut_short && output <= history.longest.max(MIN_EXPECTED) {
            return;
        }
        let mean = history.mean.unwrap_or(output);
        history.mean = Some(DECAY * mean + (1.0 - DECAY) * output);
        // Of calls that run side by side, the short ones end first. They count as one, or they would make the
        // long answers fade before any had arrived.
        if history.faded.is_none_or(|faded| faded <= started) {
            history.longest *= DECAY;
            history.assumed *= DECAY;
            history.faded = Some(Instant::now());
        }
        history.longest = history.longest.max(output);
    }
}
