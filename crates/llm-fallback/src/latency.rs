//! A route's record, which tells a late call from a usual one, and a silent route from one long answer.
//!
//! One call that takes long says little, because answers differ in length. What gives a hang away is that *no*
//! call begun after some moment has been answered. The record gives the chance that each of those calls would still
//! be running on a healthy route. If the product is tiny, the route is *suspect*, and one call is sent to the next
//! route as a test. If that call wins, the requests were not just long, and the route is *silent*.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use llm_core::lock;
use tokio::time::Instant;

use crate::samples::Samples;

/// With fewer answers than this, a route has no record.
const ENOUGH_ANSWERS: usize = 5;
/// How many samples a percentile that the user asked for needs.
const ENOUGH_FOR_PERCENTILE: usize = 16;
/// How many unanswered calls are weighed.
const MAX_UNANSWERED: usize = 32;
/// So many unanswered calls on a route with no record are reason to test the next route early.
const CROWD: usize = 8;
/// That test comes after a quarter of the time limit, or after this long.
const EARLY_TEST: Duration = Duration::from_secs(15);
/// So many dropped calls make a route suspect that has never answered.
const DROPPED_TO_SUSPECT: usize = 3;
/// With this many answers, the 99th percentile can be trusted.
const FULL_RECORD: usize = 100;

/// A route is suspect when a healthy one would have left its calls unanswered with less than this chance.
const SUSPECT_BELOW: f64 = 1e-4;
/// No single call is taken to be less likely than this, so that it takes three to make a route suspect.
const LEAST_CHANCE: f64 = 0.011;

/// However quick a route has been, a pause shorter than this is not worth a second call.
const NEVER_LATE_BEFORE: Duration = Duration::from_secs(2);
/// Calls that were never answered make us wait longer for the next, but no longer than this.
const LONGEST_GUESS: Duration = Duration::from_secs(60);
/// A silent route's calls get this fraction of the silence so far, in case it has only become much slower.
const SILENCE_DIVISOR: u32 = 60;

/// Second calls for late ones on a healthy route, as a share of the route's calls.
const WASTED_SHARE: f64 = 0.01;
/// How many of those a route saves up.
const WASTED_BURST: f64 = 20.0;

/// Why a call deserves a second one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lateness {
    /// It has run for far longer than the route's answers take.
    Late,
    /// The route may be silent, and a second call would show it.
    Suspect,
    /// The route is silent.
    Silent,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finish {
    Answered,
    /// The route replied with a failure, or was not called.
    Failed,
    /// A call that began later won.
    Overtaken,
    /// It was dropped for any other reason.
    Dropped,
}

/// The time that a call has, counted from its start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeLimit {
    /// When the deadline passes, or the caller is expected to leave.
    pub(crate) end: Duration,
    /// When the next route must start in order to finish by then.
    pub(crate) last_chance: Duration,
}

/// The times to a route's answers of one form: whole, or to a stream's first content.
#[derive(Debug, Default)]
pub(crate) struct Latency(Mutex<Record>);

#[derive(Debug, Default)]
struct Record {
    answers: Samples,
    /// The answers, and how long calls had run that were dropped while the route was answering others.
    waits: Samples,
    next_id: u64,
    /// The newest call that has been answered.
    answered_id: u64,
    /// The oldest of the calls begun after that one.
    unanswered: VecDeque<Unanswered>,
    /// When one of those was first overtaken.
    overtaken_at: Option<Instant>,
    /// When the next call may test a suspicion.
    next_test: Option<Instant>,
    /// Second calls for late ones that were not refunded, less the share that is allowed.
    wasted_calls: f64,
}

#[derive(Clone, Copy, Debug)]
struct Unanswered {
    id: u64,
    started: Instant,
    dropped_after: Option<Duration>,
}

impl Latency {
    /// Starts timing a call.
    pub(crate) fn start(&self) -> Stopwatch<'_> {
        let mut record = lock(&self.0);
        let started = Instant::now();
        record.wasted_calls = (record.wasted_calls - WASTED_SHARE).max(-WASTED_BURST);
        record.next_id += 1;
        let id = record.next_id;
        if record.unanswered.len() < MAX_UNANSWERED {
            record.unanswered.push_back(Unanswered {
                id,
                started,
                dropped_after: None,
            });
        }
        Stopwatch {
            latency: self,
            id,
            started,
            finish: Finish::Dropped,
        }
    }

    /// A percentile of how long calls run, once there are enough.
    pub(crate) fn percentile(&self, percent: u8) -> Option<Duration> {
        let waits = &lock(&self.0).waits;
        let has_enough = waits.len() >= ENOUGH_FOR_PERCENTILE;
        waits.percentile(percent).filter(|_| has_enough)
    }

    /// A percentile of the answers so far, however few.
    pub(crate) fn answer_time(&self, percent: u8) -> Option<Duration> {
        lock(&self.0).answers.percentile(percent)
    }

    /// The age at which a call is late, going by this record alone.
    pub(crate) fn late_after(&self, limit: TimeLimit) -> Duration {
        lock(&self.0).late_after(limit)
    }

    /// The age at which a call deserves a second one as things stand now, and why.
    pub(crate) fn second_call_after(&self, limit: TimeLimit) -> (Duration, Lateness) {
        let record = lock(&self.0);
        let now = Instant::now();
        let Some(median) = record.median() else {
            return record.second_call_without_record(limit, now);
        };
        if record.is_suspect(now) {
            if let Some(since) = record.overtaken_at {
                let grown = ((now - since) / SILENCE_DIVISOR).min(LONGEST_GUESS);
                return (median.max(grown).min(limit.last_chance), Lateness::Silent);
            }
            if record.may_test(now) {
                let after = median.max(NEVER_LATE_BEFORE).min(limit.last_chance);
                return (after, Lateness::Suspect);
            }
        }
        (record.late_after(limit), Lateness::Late)
    }

    /// Pays for a second call, if it can.
    pub(crate) fn spend(&self, lateness: Lateness) -> bool {
        let mut record = lock(&self.0);
        match lateness {
            Lateness::Late if record.wasted_calls > 0.0 => return false,
            Lateness::Late => record.wasted_calls += 1.0,
            Lateness::Suspect => {
                // The other calls wait for what this one shows. If the requests are only long, tests become rarer.
                let now = Instant::now();
                let oldest = record.unanswered.front().map(|call| now - call.started);
                let gap = oldest.unwrap_or_default().min(LONGEST_GUESS);
                record.next_test = Some(now + gap.max(NEVER_LATE_BEFORE));
            }
            Lateness::Silent => {}
        }
        true
    }

    /// Whether a call that ran for `elapsed` is beyond what a healthy route would do, and not just in its tail.
    pub(crate) fn is_abnormal(&self, elapsed: Duration) -> bool {
        let answers = &lock(&self.0).answers;
        let slow = answers.percentile(99).unwrap_or_default();
        answers.len() >= FULL_RECORD && elapsed > slow * 2
    }

    /// Gives back what was paid for a second call.
    pub(crate) fn refund(&self, lateness: Lateness) {
        if lateness == Lateness::Late {
            lock(&self.0).wasted_calls -= 1.0;
        }
    }
}

impl Record {
    fn median(&self) -> Option<Duration> {
        let has_enough = self.answers.len() >= ENOUGH_ANSWERS;
        self.answers.percentile(50).filter(|_| has_enough)
    }

    /// Twice the 99th percentile, or sooner if the time limit demands it, but never so soon that more than one
    /// healthy call in a hundred is late.
    fn late_after(&self, limit: TimeLimit) -> Duration {
        let slow = self.answers.percentile(99).unwrap_or_default();
        let last_chance = limit.last_chance.max(slow);
        if self.median().is_none() {
            return last_chance;
        }
        // Without this, long requests that a quicker route always wins would never enter the record.
        let slow_wait = self.waits.percentile(99).unwrap_or_default();
        let guess = (slow_wait * 2).min(LONGEST_GUESS);
        (slow * 2)
            .max(guess)
            .max(NEVER_LATE_BEFORE)
            .min(last_chance)
    }

    /// Without a record, only the time limit says that a call is late. A quicker route's win proves nothing, so
    /// even then a call gets all the time that can be spared.
    fn second_call_without_record(&self, limit: TimeLimit, now: Instant) -> (Duration, Lateness) {
        if self.overtaken_at.is_some() {
            return (self.late_after(limit), Lateness::Silent);
        }
        let calls = self.unanswered.iter();
        let dropped = calls.filter(|call| call.dropped_after.is_some()).count();
        if self.answers.len() == 0 && dropped >= DROPPED_TO_SUSPECT && self.may_test(now) {
            return (limit.end / 4, Lateness::Suspect);
        }
        if self.answers.len() == 0 && self.unanswered.len() >= CROWD {
            return (EARLY_TEST.min(limit.end / 4), Lateness::Late);
        }
        (self.late_after(limit), Lateness::Late)
    }

    fn may_test(&self, now: Instant) -> bool {
        self.next_test.is_none_or(|at| at <= now)
    }

    fn is_suspect(&self, now: Instant) -> bool {
        let (Some(median), Some(oldest)) = (self.median(), self.unanswered.front()) else {
            return false;
        };
        if now - oldest.started <= median {
            return false;
        }
        let chances = self.unanswered.iter().map(|call| {
            // The margin keeps calls that all meet the same timeout from looking rare by a millisecond.
            let age = call.dropped_after.unwrap_or(now - call.started) * 9 / 10;
            self.waits.chance_of_at_least(age).max(LEAST_CHANCE)
        });
        chances.product::<f64>() < SUSPECT_BELOW
    }

    fn finish(&mut self, id: u64, finish: Finish, elapsed: Duration, now: Instant) {
        let index = self.unanswered.iter().position(|call| call.id == id);
        match finish {
            Finish::Answered => {
                if id > self.answered_id {
                    self.advance_to(id, now);
                }
                self.answers.push(elapsed);
                self.waits.push(elapsed);
            }
            Finish::Failed => {
                if let Some(index) = index {
                    self.unanswered.remove(index);
                }
            }
            Finish::Overtaken | Finish::Dropped if id < self.answered_id => self.push_wait(elapsed),
            Finish::Overtaken | Finish::Dropped => {
                if finish == Finish::Overtaken {
                    self.overtaken_at.get_or_insert(now);
                }
                let Some(index) = index else {
                    return;
                };
                if self.is_telling(elapsed) {
                    self.unanswered[index].dropped_after = Some(elapsed);
                } else {
                    self.unanswered.remove(index);
                }
            }
        }
    }

    /// The call `id` was answered, so the route was not silent when the calls before it began.
    fn advance_to(&mut self, id: u64, now: Instant) {
        // What was lost in an outage is not what is usual.
        let was_outage = match self.median() {
            Some(_) => self.is_suspect(now),
            None => self.overtaken_at.is_some(),
        };
        while let Some(call) = self.unanswered.front().copied().filter(|it| it.id <= id) {
            self.unanswered.pop_front();
            if let Some(elapsed) = call.dropped_after.filter(|_| !was_outage) {
                self.push_wait(elapsed);
            }
        }
        self.answered_id = id;
        self.overtaken_at = None;
        self.next_test = None;
    }

    fn push_wait(&mut self, elapsed: Duration) {
        if self.is_telling(elapsed) {
            self.waits.push(elapsed);
        }
    }

    /// A call that was dropped sooner than most answers come says nothing about the route.
    fn is_telling(&self, elapsed: Duration) -> bool {
        self.median().is_none_or(|median| elapsed >= median)
    }
}

/// Times one call, and enters it in the record when dropped.
pub(crate) struct Stopwatch<'a> {
    latency: &'a Latency,
    id: u64,
    pub(crate) started: Instant,
    pub(crate) finish: Finish,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        lock(&self.latency.0).finish(self.id, self.finish, now - self.started, now);
    }
}
