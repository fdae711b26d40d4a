//! Slows down when a provider's headers say that little of its rate limit remains.
//!
//! The headers describe a token bucket: what is left, and when it is full again. From a fifth down, calls draw
//! on a copy of that bucket, which each answer corrects.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use llm_core::{Context, Failure, Headroom, Kind, Remaining, saturating_add};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Limit,
    line::{Line, NoRoom},
    store::Key,
    table::Table,
};

/// How long a reading is believed.
const MEMORY: Duration = Duration::from_secs(60);
const MAX_PACES: usize = 10_000;
/// What counts as little, of requests and of tokens, where the limit is not stated.
const FEW: [u64; 2] = [10, 4096];

/// The routes and credentials that are being slowed.
#[derive(Default)]
pub(crate) struct Paces {
    any: AtomicBool,
    slowed: Mutex<Slowed>,
}

#[derive(Default)]
struct Slowed {
    paces: Table<Key, Arc<Pace>>,
    until: Option<Instant>,
}

#[derive(Default)]
struct Pace {
    line: Line,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Requests, then tokens.
    flows: [Option<Flow>; 2],
    /// All that calls have drawn, to tell what a reading does not include yet.
    drawn: [f64; 2],
    until: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Flow {
    level: f64,
    at: Instant,
    refill: Refill,
}

#[derive(Clone, Copy)]
enum Refill {
    PerSecond(f64),
    /// The limit is not stated, so all that is known is when it is full.
    At(Instant),
}

/// One call's draw on a slowed route.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    at: Instant,
    drawn: [f64; 2],
}

impl Paces {
    pub(crate) fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// Waits until the provider should have room for a call of `tokens`.
    pub(crate) async fn wait(
        &self,
        key: Key,
        tokens: u64,
        limit: &Limit,
        cx: &Context,
    ) -> Result<Option<Turn>, Failure> {
        let Some(pace) = self.find(key) else {
            return Ok(None);
        };
        let patience = limit.patience(cx, Duration::ZERO);
        // The headers are only a hint. Rather than give up on the last route, let the provider say no.
        let longest = if cx.others_remain() {
            Duration::MAX
        } else {
            patience.min(MEMORY)
        };
        let look = |ahead| ready(pace.state.lock().look([1.0, tokens as f64], ahead, longest));
        pace.line
            .pass(
                saturating_add(Instant::now(), patience),
                limit.queue(),
                look,
            )
            .await
            .map_err(|wait| {
                Failure::new(
                    Kind::Throttled,
                    "the provider's rate limit is nearly used up",
                )
                .with_wait(wait)
            })
    }

    fn find(&self, key: Key) -> Option<Arc<Pace>> {
        let mut slowed = self.slowed.lock();
        if slowed.until <= Some(Instant::now()) {
            *slowed = Slowed::default();
            self.any.store(false, Relaxed);
        }
        slowed.paces.entries.get(&key).cloned()
    }

    /// Learns from the headers of an answer. One with room to spare on a route at full speed takes no lock.
    pub(crate) fn learn(&self, headroom: Headroom, turn: Option<Turn>, key: impl FnOnce() -> Key) {
        let readings = [headroom.requests, headroom.tokens];
        let low_for = readings
            .iter()
            .zip(FEW)
            .filter_map(|(left, few)| low_for(left.as_ref()?, few))
            .max();
        if low_for.is_none() && turn.is_none() {
            return;
        }
        let (mut slowed, now) = (self.slowed.lock(), Instant::now());
        let until = low_for.map(|low_for| now + low_for);
        let counts = |_: &Key, pace: &mut Arc<Pace>| pace.state.lock().until > Some(now);
        if let Some(pace) = slowed.paces.entry(key(), MAX_PACES, counts, Arc::default) {
            pace.state.lock().learn(readings, turn, until, now);
            pace.line.wake();
        }
        slowed.until = slowed.until.max(until);
        self.any.store(true, Relaxed);
    }
}

/// If little is left, for how long that matters.
fn low_for(left: &Remaining, few: u64) -> Option<Duration> {
    let little = left.limit.map_or(few, |limit| limit / 5);
    left.reset
        .filter(|reset| left.remaining <= little && !reset.is_zero())
        .map(|reset| reset.min(MEMORY))
}

impl State {
    fn look(
        &mut self,
        amounts: [f64; 2],
        ahead: u32,
        longest: Duration,
    ) -> Result<Option<Turn>, NoRoom> {
        let now = Instant::now();
        let Some(until) = self.until.filter(|until| *until > now) else {
            return Ok(None);
        };
        let needs = self
            .flows
            .iter()
            .zip(amounts.map(|amount| amount * (f64::from(ahead) + 1.0)));
        let wait = needs
            .filter_map(|(flow, need)| Some(flow.as_ref()?.wait(need, now)))
            .max()
            .unwrap_or_default();
        if ahead > 0 || (!wait.is_zero() && wait <= longest) {
            return Err(NoRoom {
                at_least: wait,
                look_in: wait.min(until - now),
            });
        }
        for ((flow, drawn), amount) in self.flows.iter_mut().zip(&mut self.drawn).zip(amounts) {
            *drawn += amount;
            flow.iter_mut().for_each(|flow| flow.level -= amount);
        }
        Ok(Some(Turn {
            at: now,
            drawn: self.drawn,
        }))
    }

    fn learn(
        &mut self,
        readings: [Option<Remaining>; 2],
        turn: Option<Turn>,
        until: Option<Instant>,
        now: Instant,
    ) {
        for (index, left) in readings.into_iter().enumerate() {
            let since =
                turn.map(|turn| (turn.at, (self.drawn[index] - turn.drawn[index]).max(0.0)));
            let known = self.flows[index].filter(|_| self.until > Some(now));
            self.flows[index] = left
                .and_then(|left| Flow::read(left, since, known, now))
                .or(known);
        }
        self.until = self.until.max(until);
    }
}

impl Flow {
    /// The bucket that `left` describes, given when its call went out and what others have drawn `since`.
    fn read(
        left: Remaining,
        since: Option<(Instant, f64)>,
        known: Option<Self>,
        now: Instant,
    ) -> Option<Self> {
        let (reset, remaining) = (
            left.reset.filter(|reset| !reset.is_zero())?,
            left.remaining as f64,
        );
        let (refill, spare) = match left
            .limit
            .filter(|limit| *limit > left.remaining)
            .map(|limit| limit as f64)
        {
            Some(limit) => {
                let per_second = (limit - remaining) / reset.as_secs_f64();
                // Calls overtake each other on the way, so two seconds' worth stays in the bucket.
                let most = if left.remaining == 0 {
                    limit - 1.0
                } else {
                    limit / 10.0
                };
                (
                    Refill::PerSecond(per_second),
                    (2.0 * per_second).min(most).floor(),
                )
            }
            None => (Refill::At(saturating_add(now, reset)), 0.0),
        };
        let (level, at) = match (since, known) {
            (Some((sent, drawn)), _) => (remaining - spare - drawn, sent),
            (None, Some(known)) => (known.level_at(now).min(remaining - spare), now),
            // Nobody counted the calls that went out after this one.
            (None, None) => ((remaining / 2.0).ceil() - spare, now),
        };
        Some(Self { level, at, refill })
    }

    fn level_at(&self, now: Instant) -> f64 {
        match self.refill {
            Refill::PerSecond(rate) => self.level + rate * (now - self.at).as_secs_f64(),
            Refill::At(full) if full <= now => f64::INFINITY,
            Refill::At(_) => self.level,
        }
    }

    fn wait(&self, amount: f64, now: Instant) -> Duration {
        match (amount - self.level_at(now), self.refill) {
            (..=0.0, _) => Duration::ZERO,
            (missing, Refill::PerSecond(rate)) => {
                Duration::try_from_secs_f64(missing / rate).unwrap_or(Duration::MAX)
            }
            (_, Refill::At(full)) => full - now,
        }
    }
}
