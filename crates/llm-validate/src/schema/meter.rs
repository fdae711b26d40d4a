//! Counts the work on a schema, so that it can be limited and stopped.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// The work has used up its steps or its depth, or nobody waits for it any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Exhausted;

/// An allowance of work. A step is about ten nanoseconds in a release build.
///
/// Every loop over a schema or an answer is charged here. A call into a library cannot be
/// interrupted, so it is charged beforehand with the most that it could take.
pub(crate) struct Meter {
    steps_left: usize,
    max_depth: usize,
    is_cancelled: Option<Arc<AtomicBool>>,
}

impl Meter {
    /// An allowance that is small enough to spend on an async thread, and on its stack.
    pub(crate) fn inline() -> Self {
        Self {
            steps_left: 30_000,
            max_depth: 32,
            is_cancelled: None,
        }
    }

    /// An allowance for a thread that does nothing else.
    pub(crate) fn new(steps: usize, is_cancelled: Option<Arc<AtomicBool>>) -> Self {
        Self {
            steps_left: steps,
            max_depth: 400,
            is_cancelled,
        }
    }

    pub(crate) fn charge(&mut self, steps: usize) -> Result<(), Exhausted> {
        let is_cancelled = self.is_cancelled.as_deref();
        if is_cancelled.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            return Err(Exhausted);
        }
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Exhausted)?;
        Ok(())
    }

    /// Charges for `count` things that take `steps` each.
    pub(crate) fn charge_each(&mut self, count: usize, steps: usize) -> Result<(), Exhausted> {
        self.charge(count.saturating_mul(steps))
    }

    pub(crate) fn steps_left(&self) -> usize {
        self.steps_left
    }

    /// How many subschemas may be entered one inside the other.
    pub(crate) fn max_depth(&self) -> usize {
        self.max_depth
    }
}
