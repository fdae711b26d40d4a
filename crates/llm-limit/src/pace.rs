//! Slows down when a provider's headers say that little of its rate limit remains.
//!
//! The headers describe a token bucket: what is left, and when it is full again. Once a fifth or less is left, calls
//! draw on a local copy of that bucket, which each answer corrects.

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
    limit::Limit,
    queue::{NoRoom, WaitQueue},
    store::Key,
    table::Table,
};

/// How long a reading of the headers is believed.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_PACERS: usize = 10_000;
/// What counts as little where the provider does not state its limit.
const FEW: Both<u64> = [10, 4096];

/// One value for requests and one for tokens, in that order.
type Both<T> = [T; 2];

/// The routes and credentials that are being slowed.
#[derive(Default)]
pub(crate) struct Pacers {
    /// Lets the healthy path skip the lock.
    is_any_active: AtomicBool,
    active: Mutex<Active>,
}

#[derive(Default)]
struct Active {
    pacers: Table<Key, Arc<Pacer>>,
    /// When the last of them runs out.
    until: Option<Instant>,
}

#[derive(Default)]
struct Pacer {
    queue: WaitQueue,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    buckets: Both<Option<ProviderBucket>>,
    /// All that calls have drawn so far, to tell what a reading does not include yet.
    drawn: Both<f64>,
    until: Option<Instant>,
}

/// The local copy of one of the provider's buckets.
#[derive(Clone, Copy)]
struct ProviderBucket {
    level: f64,
    at: Instant,
    refill: Refill,
}

#[derive(Clone, Copy)]
enum Refill {
    PerSecond(f64),
    /// The limit is not stated, so all that is known is when the bucket is full.
    FullAt(Instant),
}

/// When a call went out on a slowed route, and what had been drawn by then.
#[derive(Clone, Copy)]
pub(crate) struct Draw {
    at: Instant,
    drawn: Both<f64>,
}

impl Pacers {
    pub(crate) fn is_any_active(&self) -> bool {
        self.is_any_active.load(Relaxed)
    }

    /// Waits until the provider should have room for a call of `tokens`.
    pub(crate) async fn wait(
        &self,
        key: Key,
        tokens: u64,
        limit: &Limit,
        cx: &Context,
    ) -> Result<Option<Draw>, Failure> {
        let Some(pacer) = self.find(key) else {
            return Ok(None);
        };
        let patience = limit.patience(cx, Duration::ZERO);
        // The headers are only a hint. Rather than give up on the last route, let the provider say no.
        let longest_wait = if cx.others_remain() {
            Duration::MAX
        } else {
            patience.min(MAX_AGE)
        };
        let amounts = [1.0, tokens as f64];
        let try_draw = |ahead| ready(pacer.state.lock().try_draw(amounts, ahead, longest_wait));
        let give_up = saturating_add(Instant::now(), patience);
        let drawn = pacer.queue.acquire(give_up, limit.queue(), try_draw).await;
        drawn.map_err(|wait| {
            let cause = "the provider's rate limit is nearly used up";
            Failure::new(Kind::Throttled, cause).with_wait(wait)
        })
    }

    fn find(&self, key: Key) -> Option<Arc<Pacer>> {
        let mut active = self.active.lock();
        if active.until <= Some(Instant::now()) {
            *active = Active::default();
            self.is_any_active.store(false, Relaxed);
        }
        active.pacers.entries.get(&key).cloned()
    }

    /// Learns from the headers of an answer. One with room to spare, on a route at full speed, takes no lock.
    pub(crate) fn record(&self, headroom: Headroom, draw: Option<Draw>, key: impl FnOnce() -> Key) {
        let readings = [headroom.requests, headroom.tokens];
        let low_for = (readings.iter().zip(FEW))
            .filter_map(|(reading, few)| time_low(reading.as_ref()?, few))
            .max();
        if low_for.is_none() && draw.is_none() {
            return;
        }
        let mut active = self.active.lock();
        let now = Instant::now();
        let until = low_for.map(|low_for| now + low_for);
        let is_in_use = |_: &Key, pacer: &mut Arc<Pacer>| pacer.state.lock().until > Some(now);
        if let Some(pacer) = active.pacers.entry(key(), MAX_PACERS, is_in_use) {
            pacer.state.lock().record(readings, draw, until, now);
            pacer.queue.wake();
        }
        active.until = active.until.max(until);
        self.is_any_active.store(true, Relaxed);
    }
}

/// If little is left, for how long that matters.
fn time_low(reading: &Remaining, few: u64) -> Option<Duration> {
    let little = reading.limit.map_or(few, |limit| limit / 5);
    let reset = reading.reset.filter(|reset| !reset.is_zero())?;
    (reading.remaining <= little).then(|| reset.min(MAX_AGE))
}

impl State {
    fn try_draw(
        &mut self,
        amounts: Both<f64>,
        ahead: u32,
        longest_wait: Duration,
    ) -> Result<Option<Draw>, NoRoom> {
        let now = Instant::now();
        let Some(until) = self.until.filter(|until| *until > now) else {
            return Ok(None);
        };
        let needs = amounts.map(|amount| amount * (f64::from(ahead) + 1.0));
        let wait = (self.buckets.iter().zip(needs))
            .filter_map(|(bucket, need)| Some(bucket.as_ref()?.wait_for(need, now)))
            .max()
            .unwrap_or_default();
        if ahead > 0 || (!wait.is_zero() && wait <= longest_wait) {
            return Err(NoRoom {
                at_least: wait,
                retry_in: wait.min(until - now),
            });
        }
        for (index, amount) in amounts.into_iter().enumerate() {
            self.drawn[index] += amount;
            if let Some(bucket) = &mut self.buckets[index] {
                bucket.level -= amount;
            }
        }
        Ok(Some(Draw {
            at: now,
            drawn: self.drawn,
        }))
    }

    fn record(
        &mut self,
        readings: Both<Option<Remaining>>,
        draw: Option<Draw>,
        until: Option<Instant>,
        now: Instant,
    ) {
        for (index, reading) in readings.into_iter().enumerate() {
            let known = self.buckets[index].filter(|_| self.until > Some(now));
            let Some(mut bucket) = reading.and_then(|it| ProviderBucket::read(it, now)) else {
                self.buckets[index] = known;
                continue;
            };
            if let Some(draw) = draw {
                // The reading dates from when its call went out, and others have drawn since.
                bucket.level -= (self.drawn[index] - draw.drawn[index]).max(0.0);
                bucket.at = draw.at;
            } else if let Some(known) = known {
                bucket.level = bucket.level.min(known.level_at(now));
            } else {
                // Nobody counted the calls that went out after this one, so suppose that they took half.
                bucket.level -= reading.map_or(0, |it| it.remaining / 2) as f64;
            }
            self.buckets[index] = Some(bucket);
        }
        self.until = self.until.max(until);
    }
}

impl ProviderBucket {
    fn read(reading: Remaining, now: Instant) -> Option<Self> {
        let reset = reading.reset.filter(|reset| !reset.is_zero())?;
        let remaining = reading.remaining as f64;
        let Some(limit) = reading.limit.filter(|limit| *limit > reading.remaining) else {
            return Some(Self {
                level: remaining,
                at: now,
                refill: Refill::FullAt(saturating_add(now, reset)),
            });
        };
        let limit = limit as f64;
        let per_second = (limit - remaining) / reset.as_secs_f64();
        // Calls overtake each other on the way, so two seconds' worth stays in the bucket as a margin.
        let max_margin = match reading.remaining {
            0 => limit - 1.0,
            _ => limit / 10.0,
        };
        Some(Self {
            level: remaining - (2.0 * per_second).min(max_margin).floor(),
            at: now,
            refill: Refill::PerSecond(per_second),
        })
    }

    fn level_at(&self, now: Instant) -> f64 {
        match self.refill {
            Refill::PerSecond(rate) => self.level + rate * (now - self.at).as_secs_f64(),
            Refill::FullAt(full) if full <= now => f64::INFINITY,
            Refill::FullAt(_) => self.level,
        }
    }

    fn wait_for(&self, amount: f64, now: Instant) -> Duration {
        let missing = amount - self.level_at(now);
        if missing <= 0.0 {
            return Duration::ZERO;
        }
        match self.refill {
            Refill::PerSecond(rate) => {
                Duration::try_from_secs_f64(missing / rate).unwrap_or(Duration::MAX)
            }
            Refill::FullAt(full) => full - now,
        }
    }
}
