//! The calls that wait on a route, and when it last answered.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::blame::Source;

/// How many sources' latest answers are kept.
const SOURCES_KEPT: usize = 4;
/// How long an answer shows that the route works for its source.
const ANSWER_LASTS: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Activity {
    next_id: u64,
    /// When each call began that has no answer yet, oldest first.
    waiting: BTreeMap<u64, Instant>,
    /// A moving average of the time to an answer; `None` until the first.
    usual_latency: Option<Duration>,
    /// Oldest first.
    answers: Vec<(Source, Instant)>,
}

impl Activity {
    pub(crate) fn begin(&mut self, now: Instant) -> u64 {
        self.next_id += 1;
        self.waiting.insert(self.next_id, now);
        self.next_id
    }

    pub(crate) fn end(&mut self, id: u64) {
        self.waiting.remove(&id);
    }

    pub(crate) fn record_answer(&mut self, source: Source, latency: Duration, now: Instant) {
        let usual = self.usual_latency.unwrap_or(latency);
        self.usual_latency = Some((usual * 7 + latency) / 8);
        self.answers.retain(|(it, _)| *it != source);
        if self.answers.len() == SOURCES_KEPT {
            self.answers.remove(0);
        }
        self.answers.push((source, now));
    }

    pub(crate) fn usual_latency(&self) -> Option<Duration> {
        self.usual_latency
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.usual_latency.is_some()
    }

    pub(crate) fn has_answered_since(&self, start: Instant) -> bool {
        self.answers.last().is_some_and(|(_, at)| *at > start)
    }

    pub(crate) fn recently_answered(&self, now: Instant) -> impl Iterator<Item = Source> {
        let recent = self.answers.iter();
        let recent = recent.filter(move |(_, at)| now - *at < ANSWER_LASTS);
        recent.map(|(source, _)| *source)
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn latest_id(&self) -> u64 {
        self.next_id
    }

    /// When the oldest waiting call began, of those that began after the call `id`.
    pub(crate) fn oldest_waiting_after(&self, id: u64) -> Option<Instant> {
        let mut later = self.waiting.range(id + 1..);
        later.next().map(|(_, started)| *started)
    }

    pub(crate) fn longest_wait(&self, now: Instant) -> Option<Duration> {
        self.waiting.values().next().map(|started| now - *started)
    }

    /// Whether several calls wait, and nothing has been answered for far longer than an answer takes. This only
    /// informs people: the circuit opens once calls are lost.
    pub(crate) fn looks_silent(&self, now: Instant) -> bool {
        const SEVERAL: usize = 3;
        let too_long = match self.usual_latency {
            Some(usual) => (usual * 5).max(Duration::from_secs(10)),
            None => Duration::from_secs(60),
        };
        let last_answer = self.answers.last().map(|(_, at)| now - *at);
        self.waiting() >= SEVERAL
            && self.longest_wait(now) >= Some(too_long)
            && last_answer.is_none_or(|ago| ago >= too_long)
    }
}
