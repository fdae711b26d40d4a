//! The simulated providers.

use std::{
    f64::consts::TAU,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use llm_mock::{Mock, Reply};
use llm_stack::{Body, Request};
use tokio::time::Instant;

use crate::scenario::{Questions, World};

/// The 99th percentile of latency, as a multiple of the median.
const P99_FACTOR: f64 = 3.75;
const Z_99: f64 = 2.326_348;
/// How many times as long a long request or a crawling call takes.
const LONG_FACTOR: f64 = 10.0;
const RATE_LIMITED_AFTER: Duration = Duration::from_millis(50);

/// How a provider behaves. Times are in seconds, and the other numbers are shares of its calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Behaviour {
    pub(crate) median: f64,
    /// Requests that are long on every route and every call, which is no fault.
    pub(crate) long_share: f64,
    pub(crate) fails_after: f64,
    pub(crate) fails: f64,
    pub(crate) hangs: f64,
    pub(crate) crawls: f64,
    pub(crate) breaks_schema: f64,
    pub(crate) dies_before_content: f64,
    pub(crate) dies_after_content: f64,
    pub(crate) outage: Option<Outage>,
    pub(crate) bucket: Option<Bucket>,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            median: 0.8,
            long_share: 0.0,
            fails_after: 0.05,
            fails: 0.0,
            hangs: 0.0,
            crawls: 0.0,
            breaks_schema: 0.0,
            dies_before_content: 0.0,
            dies_after_content: 0.0,
            outage: None,
            bucket: None,
        }
    }
}

impl Behaviour {
    pub(crate) fn is_faultless(&self) -> bool {
        let broken = self.breaks_schema + self.dies_before_content + self.dies_after_content;
        let share = self.fails + self.hangs + self.crawls + broken;
        share == 0.0 && self.outage.is_none() && self.bucket.is_none()
    }

    /// The 99th percentile of its latency when nothing is long or wrong.
    pub(crate) fn healthy_p99(&self) -> f64 {
        self.median * P99_FACTOR
    }
}

/// What a provider does during the scenario's outage.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outage {
    /// Every call gets a 503.
    Down,
    Hangs,
    /// Every call gets a 504.
    TimesOut,
    /// This share of calls gets a 503.
    Flaky(f64),
    /// Every call gets a 429 whose `retry-after` is the rest of the outage, up to 20 s.
    RateLimited,
    KeyRevoked,
    /// Answers take three times as long.
    Slow,
}

/// A token bucket with a one-second burst. Past it comes a 429 with `retry-after: 1`, or a 503.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    pub(crate) per_second: f64,
    pub(crate) says_429: bool,
}

/// One request. It travels as an extension, so that providers can count the calls made for it.
#[derive(Clone)]
pub(crate) struct Question {
    pub(crate) number: u64,
    /// Seeds what its calls meet, so that every contender has the same luck on the same call.
    pub(crate) luck: u64,
    pub(crate) streams: bool,
    pub(crate) kind: Questions,
    pub(crate) tally: Arc<Tally>,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) primary: AtomicU32,
    pub(crate) spare: AtomicU32,
    pub(crate) rate_limited: AtomicU32,
}

impl Question {
    pub(crate) fn request(&self) -> http::Request<Body> {
        const SCHEMA: &str = r#","response_format":{"type":"json_schema","json_schema":{"schema":{"required":["answer"],"type":"object"}}}"#;
        let Self {
            number,
            streams,
            kind,
            ..
        } = self;
        let schema = if *kind == Questions::Structured {
            SCHEMA
        } else {
            ""
        };
        let turn = format!(r#"{{"role":"user","content":"question {number}"}}"#);
        let body = format!(r#"{{"model":"mock","messages":[{turn}],"stream":{streams}{schema}}}"#);
        let mut request = llm_mock::post("/v1/chat/completions", body);
        request.extensions_mut().insert(self.clone());
        request
    }

    pub(crate) fn right_answer(&self) -> String {
        format!("{{\"answer\": {}}}", self.number)
    }
}

/// The world's providers behind one service; `route_of` says which of them a request is for.
pub(crate) fn providers(
    world: &World,
    route_of: impl Fn(&Request) -> usize + Send + 'static,
) -> Mock {
    let started = Instant::now();
    let outage = world.scenario.outage.clone().unwrap_or_default();
    let new = |&behaviour| Provider {
        behaviour,
        rng: Rng::with_seed(0),
        tokens: f64::MAX,
        filled_at: 0.0,
    };
    let mut providers: Vec<_> = world.scenario.providers.iter().map(new).collect();
    Mock::from_fn(move |request| {
        let Some(question) = request.extensions().get::<Question>() else {
            return Reply::status(400);
        };
        let route = route_of(request).min(providers.len() - 1);
        let now = started.elapsed().as_secs_f64();
        let calls = if route == 0 {
            &question.tally.primary
        } else {
            &question.tally.spare
        };
        let call = 2 * u64::from(calls.fetch_add(1, Relaxed)) + route as u64;
        providers[route].rng = Rng::with_seed(question.luck ^ Rng::with_seed(call).u64(..));
        providers[route].reply(
            question,
            now,
            outage.contains(&now).then_some(outage.end - now),
        )
    })
}

struct Provider {
    behaviour: Behaviour,
    rng: Rng,
    tokens: f64,
    filled_at: f64,
}

impl Provider {
    fn reply(&mut self, question: &Question, now: f64, outage_left: Option<f64>) -> Reply {
        let behaviour = self.behaviour;
        let fails_after = Duration::from_secs_f64(behaviour.fails_after);
        let fail = |status| Reply::status(status).after(fails_after);
        let rate_limited = |seconds: &str| {
            let reply = Reply::status(429).header("retry-after", seconds);
            reply.after(RATE_LIMITED_AFTER)
        };
        // Drawn first, so that a call takes as long whatever else it meets.
        let mut latency = self.latency(question);
        match behaviour.outage.filter(|_| outage_left.is_some()) {
            Some(Outage::Down) => return fail(503),
            Some(Outage::Hangs) => return Reply::hang(),
            Some(Outage::TimesOut) => return fail(504),
            Some(Outage::Flaky(share)) if self.happens(share) => return fail(503),
            Some(Outage::RateLimited) => {
                let wait = outage_left.unwrap_or_default().ceil().min(20.0);
                return rate_limited(&wait.to_string());
            }
            Some(Outage::KeyRevoked) => return fail(401),
            Some(Outage::Slow) => latency *= 3,
            Some(Outage::Flaky(_)) | None => {}
        }
        match behaviour
            .bucket
            .filter(|bucket| !self.takes_token(bucket.per_second, now))
        {
            Some(Bucket { says_429: true, .. }) => {
                question.tally.rate_limited.fetch_add(1, Relaxed);
                return rate_limited("1");
            }
            Some(_) => return fail(503),
            None if self.happens(behaviour.fails) => return fail(503),
            None if self.happens(behaviour.hangs) => return Reply::hang(),
            None => {}
        }
        let text = if self.happens(behaviour.breaks_schema) {
            "{\"reply\": 0}".into()
        } else {
            question.right_answer()
        };
        let answer = Reply::text(&text).after(latency);
        match self.rng.f64() {
            _ if !question.streams => answer,
            luck if luck < behaviour.dies_before_content => answer.after(fails_after).cut_after(0),
            luck if luck < behaviour.dies_before_content + behaviour.dies_after_content => {
                answer.cut_after(1)
            }
            _ => answer,
        }
    }

    fn happens(&mut self, share: f64) -> bool {
        self.rng.f64() < share
    }

    fn takes_token(&mut self, per_second: f64, now: f64) -> bool {
        self.tokens = (self.tokens + (now - self.filled_at) * per_second).min(per_second);
        self.filled_at = now;
        let has_one = self.tokens >= 1.0;
        self.tokens -= f64::from(has_one);
        has_one
    }

    /// Log-normal, by way of Box and Muller's transform.
    fn latency(&mut self, question: &Question) -> Duration {
        let normal = (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt() * (TAU * self.rng.f64()).cos();
        let mut seconds = self.behaviour.median * P99_FACTOR.powf(normal / Z_99);
        let is_long = Rng::with_seed(question.luck).f64() < self.behaviour.long_share;
        if is_long || self.happens(self.behaviour.crawls) {
            seconds *= LONG_FACTOR;
        }
        Duration::from_secs_f64(seconds)
    }
}
